"""From the first release's chart and image to this tree's, on a managed node with pods running."""

import subprocess

import pytest

from lab.node_guest import PROJECT
from tests.node.release import KERNEL_BURST_ONLY, RELEASE, ROLL_BACK, SAVING, UPGRADE, UPGRADE_CRD
from tests.node.test_manage import without
from tests.node.test_observe import pinned, published

pytestmark = pytest.mark.node


def test_an_upgrade_from_the_first_release_and_back(release, tmp_path):
    old = tmp_path / "old"
    archive = ["git", "-C", PROJECT, "archive", "--prefix=old/", RELEASE, "deploy"]
    subprocess.run(
        ["tar", "-x", "-C", tmp_path], input=subprocess.check_output(archive), check=True
    )
    release.guest.configure_kubelet()
    release.follow("mode=manage")
    release.use_chart_of(old)
    # That chart has no quota for the critical classes, so this cluster would start none of them.
    ordinary = "--set agent.priorityClassName= --set scheduler.priorityClassName="
    release.install(
        f"--set image.tag={RELEASE} --set agent.manage=true {KERNEL_BURST_ONLY} {ordinary}"
    )
    release.settles("manage", RELEASE)
    release.start_web()
    db = release.pin("db", 4)
    release.web_reaches(without(db), SAVING)

    before = release.snapshot_of("db")
    release.use_chart_of(PROJECT)
    release.follow(UPGRADE_CRD)
    release.follow(UPGRADE, "--set image.tag=0.1.0")
    release.settles("manage")
    assert release.snapshot_of("db") == before
    assert pinned(published(release.guest)) == {("db", "app"): db}
    release.web_reaches(without(db), SAVING)

    release.follow(ROLL_BACK)
    release.settles("manage", RELEASE)
    assert release.snapshot_of("db") == before
    release.web_reaches(without(db), SAVING)
