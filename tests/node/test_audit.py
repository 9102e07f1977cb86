"""`audit` and `doctor` beside a real kubelet."""

import json

import pytest

from corefit.hardware import cpuset
from tests.node.pods import container, pod
from tests.node.test_observe import STATIC

pytestmark = pytest.mark.node


def test_audit_finds_what_an_init_container_strands_and_a_changed_cpuset(guest, pods):
    def audit():
        return json.loads(guest.run("corefit audit -o json", check=False))

    guest.configure_kubelet(**STATIC)
    pods.start(pod("db", container("app", 2), inits=[container("setup", 4, "true")]))
    found = audit()
    app, setup = found["containers"]
    assert (app["pod"], app["cpus"]) == ("default/db", pods.cpus("db")["app"])
    assert (app["state"], setup["state"], found["notes"]) == ("running", "ended", [])
    idle = cpuset.show(cpuset.parse(setup["cpus"]) & ~cpuset.parse(app["cpus"]))
    assert [(f["kind"], f["cpus"]) for f in found["faults"]] == [("stranded", idle)]

    guest.run(f"echo 15 >{pods.cgroups('db')['app']}/cpuset.cpus")
    assert ("drift", "15") in [(f["kind"], f["cpus"]) for f in audit()["faults"]]


def test_doctor_finds_only_the_kubelet_in_cachefits_way(guest):
    guest.configure_kubelet(**STATIC)
    report = json.loads(guest.run("corefit doctor -o json"))
    assert (report["cgroup"], report["runtime"]) == ("v2", "containerd")
    (lacking,) = (each for each in report["features"] if each["supported"] != "yes")
    (finding,) = lacking["findings"]
    assert lacking["feature"] == "cachefit"
    assert "cpuManagerPolicy is static" in finding
