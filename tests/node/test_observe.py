"""`observe` beside a real kubelet with the static policies."""

import json

import pytest

from corefit.hardware import cpuset
from corefit.nrt.read import ledger_of
from lab.node_guest import NODE
from tests.agent.scrape import samples
from tests.node.pods import container, pod

pytestmark = pytest.mark.node

STATIC = {
    "cpuManagerPolicy": "static",
    "cpuManagerReconcilePeriod": "2s",
    "reservedSystemCPUs": "0-1",
    "topologyManagerPolicy": "single-numa-node",
    "memoryManagerPolicy": "Static",
    "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}],
}


def published(guest):
    """Just as the agent wrote it: the reader is given no pods to correct it by."""
    return ledger_of(json.dumps(guest.cluster.get("NodeResourceTopology", NODE)).encode(), None)


def pinned(ledger):
    return {
        (key.removeprefix("default/"), grant.container): cpuset.show(grant.cpus)
        for key, grants in ledger.held.items()
        for grant in grants
        if grant.cpus and grant.role != "init"
    }


def real(pods, *names):
    return {(name, each): cpus for name in names for each, cpus in pods.cpus(name).items()}


def test_the_ledger_equals_the_containers_cpusets_as_pods_come_and_go(guest, pods):
    def agrees(*names):
        expected = real(pods, *names)
        guest.until(lambda: pinned(published(guest)) == expected)
        assert published(guest).assumptions == ()

    def shares():
        guest.until(lambda: pods.cpus("web") == {"app": cpuset.show(published(guest).room.shared)})

    guest.configure_kubelet(**STATIC)
    guest.start_agent()
    assert cpuset.show(published(guest).free) == "2-15"
    assert len(published(guest).policy.machine.l3) == 4

    inits = [container("setup", 4, "true"), container("proxy", 1, sidecar=True)]
    pods.start(pod("web", container("app")), pod("a", container("app", 2)))
    pods.start(pod("b", container("app", 2), inits=inits))
    agrees("a", "b")
    shares()

    # The kubelet leaves a gone pod in its checkpoint until it next admits one.
    pods.delete("a")
    agrees("b")
    pods.start(pod("c", container("app", 6)))
    agrees("b", "c")
    shares()

    guest.cluster.create(pod("wide", container("app", 5)))
    guest.until(lambda: pods.status("wide").get("reason") == "TopologyAffinityError")
    guest.cluster.create(pod("job", container("app", 1, "true"), restartPolicy="Never"))
    guest.until(lambda: pods.status("job")["phase"] == "Succeeded")
    agrees("b", "c")

    predictions = samples(guest.ask_agent("/metrics"), "corefit_agent_predictions_total")
    assert predictions == {("hit",): 5, ("miss",): 0, ("unchecked",): 0}

    guest.stop_agent("KILL")
    pods.delete("b")
    guest.start_agent()
    agrees("c")


def test_the_settings_are_those_of_the_running_kubelet(guest):
    guest.configure_kubelet(**STATIC)
    guest.start_agent()
    guest.configure_kubelet()
    guest.until(lambda: published(guest).policy.settings.cpu_policy == "none")
    guest.until(lambda: not published(guest).assumptions)
    assert not published(guest).policy.settings.static_memory


def test_a_cpu_goes_offline_and_returns(guest):
    guest.configure_kubelet(**STATIC)
    guest.start_agent()
    try:
        guest.run("echo 0 >/sys/devices/system/cpu/cpu15/online")
        guest.until(lambda: cpuset.show(published(guest).free) == "2-14")
        assert "15 are offline" in published(guest).assumptions[0]
    finally:
        guest.run("echo 1 >/sys/devices/system/cpu/cpu15/online")
    guest.until(lambda: not published(guest).assumptions)
    assert cpuset.show(published(guest).free) == "2-15"
