"""Burst in the agent, on a real pod's cgroups (version 2)."""

import pytest

from tests.agent.scrape import samples
from tests.node.pods import container, pod
from tests.node.runtimes import CRUN

pytestmark = pytest.mark.node(CRUN)

BUSY = "trap exit TERM; while :; do :; done"
# An emulated node is never quiet.
AUTO = {"burst": {"clusterStrategy": {"policy": "auto", "sharePoolThresholdPercent": 100}}}


def web(limit):
    return container("app", limit, BUSY, request="10m")


def bandwidths(guest, folders):
    """The quota and burst of each cgroup, in millicores."""
    files = " ".join(f"{folder}/cpu.max {folder}/cpu.max.burst" for folder in folders.values())
    words = guest.run(f"cat {files}").split()
    rows = zip(folders, words[::3], words[2::3], strict=True)
    return {name: (int(quota) // 100, int(burst) // 100) for name, quota, burst in rows}


def test_a_pod_is_raised_resized_down_and_restored(guest, pods):
    def reaches(app, proxy, whole):
        guest.until(lambda: bandwidths(guest, folders) == {"app": app, "proxy": proxy, "": whole})

    guest.configure_kubelet()
    proxy = container("proxy", "500m", request="10m", sidecar=True)
    bad = {"corefit.dev/cpu-burst": '{"policy": "always"}'}
    pods.start(pod("web", web("40m"), inits=[proxy], annotations=bad))
    folders = pods.cgroups("web")
    guest.start_agent()
    assert bandwidths(guest, folders) == {"app": (40, 0), "proxy": (500, 0), "": (540, 0)}

    guest.configure_agent(AUTO)
    reaches(app=(120, 40), proxy=(500, 500), whole=(620, 540))
    metrics = guest.ask_agent("/metrics")
    assert samples(metrics, "corefit_burst_quota_cpus")["app", "default", "web"] == 0.12
    assert samples(metrics, "corefit_burst_throttled_periods_total")["app", "default", "web"] > 0
    (event,) = guest.until(
        lambda: [e for e in guest.cluster.list("Event") if e["reason"] == "InvalidCPUBurst"]
    )
    assert event["regarding"]["name"] == "web"

    # The new limit is below the burst, which the kernel refuses until the burst is cleared.
    pods.resize("web", web("20m"))
    guest.until(lambda: pods.running("web")["app"]["resources"]["limits"]["cpu"] == "20m")
    reaches(app=(60, 20), proxy=(500, 500), whole=(560, 520))
    assert pods.running("web")["app"]["restartCount"] == 0

    base = {"app": (20, 0), "proxy": (500, 0), "": (520, 0)}
    guest.stop_agent()
    assert bandwidths(guest, folders) == base

    guest.start_agent(config=AUTO)
    reaches(app=(60, 20), proxy=(500, 500), whole=(560, 520))
    guest.stop_agent("KILL")
    assert bandwidths(guest, folders) != base
    guest.start_agent()
    guest.until(lambda: bandwidths(guest, folders) == base)
    assert samples(guest.ask_agent("/metrics"), "corefit_burst_failures_total") == {(): 0}
