"""A made-up plugin's devices, on both NUMA nodes of a real kubelet."""

import json

import pytest

from corefit.hardware import cpuset
from lab.node_guest import PROJECT
from tests.agent.scrape import samples
from tests.node.pods import IDLE, container, pod
from tests.node.test_manage import manage
from tests.node.test_observe import STATIC, published
from tests.scheduler.replica import Replica

pytestmark = pytest.mark.node

GPU = "example.com/gpu"
FOLDER = "/var/lib/kubelet/device-plugins"
# An id's first digit is its device's NUMA node.
CPUS_BESIDE = {"0": cpuset.parse("0-7"), "1": cpuset.parse("8-15")}
# A container's first act, so that its log shows where it began.
REPORT = "echo $DEVICES $(grep Cpus_allowed_list /proc/self/status)"


class Plugin:
    def __init__(self, guest):
        self.guest = guest
        script = PROJECT / "lab/node_guest/device_plugin.py"
        guest.write("/opt/corefit/device_plugin.py", script.read_text())

    def start(self, *ids, unhealthy=()):
        """Returns once the Node counts the healthy ones."""
        words = (f"{id_}:{id_[0]}:{'Unhealthy' if id_ in unhealthy else 'Healthy'}" for id_ in ids)
        self.guest.run(
            "systemd-run --collect --unit=device-plugin --setenv=PYTHONPATH=/opt/corefit/packages "
            # It fails until a kubelet that has just restarted is listening.
            "--property=Restart=on-failure --property=RestartSec=5 "
            f"python3 /opt/corefit/device_plugin.py {FOLDER} {GPU} {' '.join(words)}"
        )
        self.guest.until(lambda: self._allocatable() == str(len(ids) - len(unhealthy)))

    def stop(self):
        print(self.guest.log("device-plugin"))
        self.guest.run("systemctl stop device-plugin", check=False)

    def _allocatable(self):
        (node,) = self.guest.cluster.list("Node")
        return node["status"]["allocatable"].get(GPU)


@pytest.fixture
def plugin(guest, pods):
    """The kubelet is left knowing of no devices, for the tests that follow."""
    yield (made := Plugin(guest))
    pods.delete_all()
    made.stop()
    guest.run(f"systemctl stop kubelet && rm -f {FOLDER}/kubelet_internal_checkpoint")
    guest.run("systemctl start kubelet")


@pytest.fixture
def scheduler(guest, tmp_path):
    replica = Replica(tmp_path, guest.cluster.kubeconfig)
    yield replica
    replica.kill()
    print(replica.log)


def job(name, cpus, gpus, scheduler="corefit"):
    app = container("app", cpus, f"{REPORT}; {IDLE}")
    app["resources"]["limits"][GPU] = str(gpus)
    return pod(name, app, schedulerName=scheduler)


def began_with(pods, name):
    """The ids of its devices, and its CPUs."""
    ids, _, cpus = pods.guest.until(lambda: pods.log(name, "app")).split()
    return ids.split(","), cpuset.parse(cpus)


def holders(guest):
    ledger = published(guest)
    return {
        key.removeprefix("default/"): sorted(ledger.named(grant.devices)[GPU])
        for key, grants in ledger.held.items()
        for grant in grants
        if grant.devices
    }


def healthy(guest):
    return {device.id: device.healthy for device in published(guest).devices}


def is_unschedulable(pods, name):
    conditions = pods.status(name).get("conditions", ())
    return any(each.get("reason") == "Unschedulable" for each in conditions)


def test_kube_schedulers_pod_is_rejected_and_ours_waits_for_room(guest, pods, plugin, scheduler):
    ids = "0a", "0b", "1a", "1b"
    guest.configure_kubelet(**STATIC)
    plugin.start(*ids)
    guest.start_agent()
    assert {each.id: each.numa for each in published(guest).devices} == {
        id_: 1 << int(id_[0]) for id_ in ids
    }

    # The first takes all of node 0's CPUs, so each node is left with one free device.
    pods.start(job("a", 6, 1))
    pods.start(job("b", 2, 1))
    given = {name: began_with(pods, name)[0] for name in "ab"}
    assert [given[name][0][0] for name in "ab"] == ["0", "1"]
    guest.until(lambda: holders(guest) == given)

    guest.cluster.create(job("theirs", 2, 2, "default-scheduler"))
    guest.until(lambda: pods.status("theirs")["phase"] == "Failed")
    assert pods.status("theirs")["reason"] == "TopologyAffinityError"
    pods.delete("theirs")

    guest.cluster.create(job("ours", 2, 2))
    guest.until(lambda: is_unschedulable(pods, "ours") or pods.status("ours")["phase"] != "Pending")
    assert "nodeName" not in guest.cluster.get("Pod", "ours")["spec"]
    pods.delete("b")
    guest.until(lambda: pods.is_ready("ours"))
    devices, cpus = began_with(pods, "ours")
    assert (devices, cpus & ~CPUS_BESIDE["1"]) == (["1a", "1b"], 0)
    held = {"a": given["a"], "ours": devices}
    guest.until(lambda: holders(guest) == held)

    # The plugin stops, and comes back with the only free device broken.
    (spare,) = {"0a", "0b"}.difference(given["a"])
    plugin.stop()
    guest.until(lambda: healthy(guest) == dict.fromkeys(ids, False))
    plugin.start(*ids, unhealthy=[spare])
    guest.until(lambda: healthy(guest) == {id_: id_ != spare for id_ in ids})
    assert (holders(guest), published(guest).assumptions) == (held, ())
    assert samples(guest.ask_agent("/metrics"), "corefit_agent_predictions_total")["miss",] == 0


def test_under_manage_a_container_begins_beside_its_device(guest, pods, plugin, scheduler):
    def faults():
        found = json.loads(guest.run("corefit audit -o json", check=False))
        return [(each["kind"], each["cpus"]) for each in found["faults"]]

    guest.configure_kubelet()
    plugin.start("0a", "1a")
    manage(guest)

    # The kubelet picks at random. But for their devices, both would be put on node 0.
    pods.start(job("a", 2, 1), job("b", 2, 1))
    began = {name: began_with(pods, name) for name in "ab"}
    assert sorted(ids for ids, _ in began.values()) == [["0a"], ["1a"]]
    for name, ((id_,), cpus) in began.items():
        assert (cpus.bit_count(), cpus & ~CPUS_BESIDE[id_[0]]) == (2, 0)
        assert pods.cpus(name) == {"app": cpuset.show(cpus)}
    guest.until(lambda: holders(guest) == {name: ids for name, (ids, _) in began.items()})
    assert faults() == []
    assert samples(guest.ask_agent("/metrics"), "process_resident_memory_bytes")[()] < 70 << 20

    guest.stop_agent()
    (far,) = (name for name, (ids, _) in began.items() if ids == ["1a"])
    guest.run(f"echo 0-1 >{pods.cgroups(far)['app']}/cpuset.cpus")
    assert ("far", "0-1") in faults()
