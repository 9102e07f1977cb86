import json

from corefit.allocator.offer import Grant, Offer
from corefit.nrt.write import document
from corefit.objects.pod import read_pod
from tests.allocator.gpu_nodes import gpu_machine, gpu_node
from tests.scheduler.objects import WIDGET, node, pod
from tests.scheduler.simulation import Simulation


def ledger(topology_policy, **settings):
    """There are four widgets on each of two NUMA nodes."""
    return gpu_node(topology_policy, gpu_machine(resources=(WIDGET,)), **settings)


def job(name, widgets, cpus=1, pinned=False):
    return pod(name, cpus, pinned=pinned, limits={WIDGET: str(widgets)})


def test_a_burst_is_held_to_the_devices_of_each_numa_node():
    pods = [job(f"p{n}", count) for n, count in enumerate((3, 3, 2, 1))]
    sim = Simulation(node("a", 15), document("a", ledger("single-numa-node")), *pods)
    assert list(sim.run(confirm=False)) == ["p0", "p1", "p3"]
    assert "could not align" in sim.why("p2")


def test_a_pod_waits_for_the_report_that_settles_a_draw():
    empty = ledger("restricted")
    sim = Simulation(node("a", 15), document("a", empty), job("six", 6), job("two", 2))
    assert list(sim.run()) == ["six"]
    assert "at random" in sim.why("two")

    six = read_pod(json.dumps(sim.objects["Pod", "six"]).encode())
    drawn = Offer(empty.room, (Grant("app", "app", 0, devices=0b111111),))
    sim.put(document("a", empty.commit(six.key, drawn), [six]))
    assert list(sim.run(after=60)) == ["two"]


def test_cpus_are_proposed_only_if_the_devices_numa_node_is_certain():
    def proposal(topology_policy):
        report = document("a", ledger(topology_policy, policy="cachefit"))
        sim = Simulation(node("a", 15), report, job("p", 1, 2, pinned=True))
        sim.run()
        return sim.binds["p"].annotations.get("corefit.dev/cpus")

    assert proposal("single-numa-node")
    assert proposal("none") is None
