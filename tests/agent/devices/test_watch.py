import asyncio
import json
import shutil

import pytest

from corefit.agent.devices import watch
from corefit.agent.source import PodChange, Report
from corefit.allocator.ledger import Ledger
from corefit.allocator.policies import policy_for
from corefit.allocator.settings import Settings
from corefit.hardware import sysfs
from corefit.objects.pod import read_pod
from lab.managed_node import container, pod
from tests.agent.devices.kubelet import GPU, allocatable, serving, with_gpus, write_checkpoint
from tests.agent.node_files import Node

ALL = "0a 0b 1a 1b"


class Watched(Node):
    """A node with four devices, whose source accounts for every pod that has not finished."""

    def __init__(self, root):
        super().__init__(root)
        self.pods, self.changes, self.policy = {}, 0, "single-numa-node"
        self.socket = root / "var/lib/kubelet" / watch.SOCKET
        self.watch = watch.DeviceWatch(root, "/", self._changed)
        self.count(4)
        write_checkpoint(root)

    def _changed(self):
        self.changes += 1

    def count(self, capacity):
        node = {"metadata": {"name": "n"}, "status": {"capacity": {"cpu": 8, GPU: str(capacity)}}}
        self.watch.update_node(json.dumps(node).encode())

    def offer(self, ids=ALL):
        with serving(self.socket, lambda _: allocatable(ids)):
            asyncio.run(self.watch.ask())

    def put(self, made, **status):
        read = read_pod(json.dumps(made | {"status": status}).encode())
        self.pods[read.uid] = read
        self.watch.update_pods([PodChange(read.uid, read, None)])

    @property
    def report(self):
        settings = Settings(reserved_cpus=1, topology_policy=self.policy)
        ledger = Ledger.empty(policy_for(sysfs.read_folder(self.root), settings))
        pods = tuple(each for each in self.pods.values() if not each.finished)
        return self.watch.added_to(Report(ledger, pods))

    def ids(self, which):
        ledger = self.report.ledger
        mask = {
            "free": ledger.free_devices,
            "held": ledger.room.devices,
            "all": (1 << len(ledger.devices)) - 1,
        }[which]
        return " ".join(sorted(ledger.named(mask).get(GPU, ())))

    @property
    def doubts(self):
        return "; ".join(self.report.ledger.assumptions)


@pytest.fixture
def node(root):
    return Watched(root)


def job(name):
    return pod(name, with_gpus(container("app"), 1), inits=[with_gpus(container("setup"), 2)])


def test_nothing_is_reported_until_the_socket_has_been_asked(node):
    assert node.report is None
    node.offer()
    assert (node.ids("free"), node.doubts) == (ALL, "")


def test_a_pod_is_reported_once_it_has_all_its_devices_and_until_it_finishes(node):
    node.offer()
    node.put(job("a"))
    write_checkpoint(node.root, a={"setup": "1a 1b"})
    assert (node.report.pods, node.ids("held")) == ((), "")
    write_checkpoint(node.root, a={"setup": "1a 1b", "app": "1b"})
    assert (len(node.report.pods), node.ids("held")) == (1, "1a 1b")
    roles = {grant.container: grant.role for grant in node.report.ledger.held["default/a"]}
    assert roles == {"setup": "init", "app": "app"}
    node.report.ledger.validate()
    node.put(job("a"), phase="Succeeded")
    assert node.ids("free") == ALL


def test_a_holder_that_the_cluster_does_not_know_counts_while_it_runs(node):
    node.offer()
    write_checkpoint(node.root, static={"app": "0a"}, gone={"app": "0b"})
    node.run("static", app="")
    assert node.ids("held") == "0a"
    shutil.rmtree(node.root / "sys/fs/cgroup/kubepods.slice")
    assert node.ids("held") == ""


def test_unhealthy_devices_stay_until_the_node_stops_counting_them(node):
    node.offer()
    node.offer("")  # The plugin has stopped.
    assert (node.ids("all"), node.ids("free")) == (ALL, "")
    node.offer("0a 1a 1b")
    assert (node.ids("all"), node.ids("free"), node.doubts) == (ALL, "0a 1a 1b", "")
    node.count(3)
    assert node.ids("all") == "0a 1a 1b"


def test_devices_that_were_replaced_are_forgotten(node):
    node.offer()
    node.offer("0c 0d 1c 1d")
    node.offer("0c 0d 1c")
    assert node.ids("all") == "0c 0d 1c 1d"


def test_a_device_that_was_never_seen_healthy_is_a_doubt_where_it_sways_hints(node):
    node.offer("0a 0b 1a")
    assert node.doubts == ""
    node.policy = "restricted"
    assert node.doubts == f"the NUMA nodes of 1 unhealthy {GPU} are unknown"
    node.put(pod("a", with_gpus(container("app"), 1)))
    write_checkpoint(node.root, a={"app": "1b"})
    assert (node.ids("held"), node.ids("free"), node.doubts) == ("1b", "0a 0b 1a", "")


def test_without_a_socket_devices_are_unknown_or_the_last_that_were_read(node):
    asyncio.run(node.watch.ask())
    assert (node.ids("all"), node.doubts) == ("", "")
    node.offer()
    asyncio.run(node.watch.ask())
    assert node.ids("free") == ALL
    assert "the last that could be read" in node.doubts
    node.offer()
    assert node.doubts == ""


def test_devices_on_a_node_that_the_machine_lacks_are_left_out_aloud(node):
    node.offer("0a 7a")
    assert node.ids("all") == ""
    assert "7a: is on NUMA node 7" in node.doubts


def test_a_plugin_that_stops_is_noticed_though_no_file_changes(node, monkeypatch):
    monkeypatch.setattr(watch, "POLL", 0.001)
    monkeypatch.setattr(watch, "ASK", 0.01)
    offered = [ALL]

    async def after_a_change():
        before = node.changes
        async with asyncio.timeout(30):
            while node.changes == before:
                await asyncio.sleep(0.001)
        return node.ids("free")

    async def play():
        task = asyncio.create_task(node.watch.run())
        assert await after_a_change() == ALL
        offered[0] = ""
        assert await after_a_change() == ""
        task.cancel()

    with serving(node.socket, lambda _: allocatable(offered[0])):
        asyncio.run(play())
