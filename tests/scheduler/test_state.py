import gc
import random
from collections import Counter

from corefit.nrt.schema import KIND
from corefit.scheduler import attempts
from corefit.scheduler.rejections import LONGEST_PAUSE
from tests.scheduler.objects import agent_lease, node, pod, rejection, replica_of, report
from tests.scheduler.simulation import Simulation


def churn(sim, chance, number):
    """One step of everything that leaves a mark in the state."""
    name = f"n{number}"
    sim.put(node(name, 15), report(name, topology_policy="single-numa-node"), agent_lease(name))
    for index in range(8):
        size, owner = chance.choice((1, 4, 7, 9, "lots")), replica_of(f"app-{number // 4}")
        priority = chance.choice((0, 0, 5))
        sim.put(pod(f"p{number}-{index}", size, pinned=True, metadata=owner, priority=priority))
    for placed, host in sim.run(after=5, confirm=False).items():
        if chance.random() < 0.2:
            attempts.fail(sim.state, sim.queued(placed), "refused", sim.now)
        else:
            status = rejection() if chance.random() < 0.1 else {}
            sim.update(placed, spec={"nodeName": host}, status=status)
    for kind, most in (("Pod", 30), ("Node", 3), (KIND, 3), ("Lease", 3)):
        names = [name for each, name in sim.objects if each == kind]
        for name in names[:-most]:
            sim.delete(name, kind)


def held(state):
    """The entries in each container that the state leads to, outside the engine and metrics."""
    seen, todo, sizes = {id(state.engine), id(state.metrics)}, [state], Counter()
    while todo:
        each = todo.pop()
        if id(each) not in seen and not callable(each):
            seen.add(id(each))
            todo += gc.get_referents(each)
            if isinstance(each, set | list) or type(each).__name__.endswith("dict"):
                sizes[type(each).__name__] += len(each)
    return sizes


def test_nothing_is_kept_of_what_has_gone():
    sim, chance = Simulation(), random.Random(1)
    sim.intake.reports_expected = True
    sim.run()
    before = held(sim.state)
    for number in range(40):
        churn(sim, chance, number)
    assert sim.evicted
    assert sim.metric("corefit_kubelet_rejections_total", reason="TopologyAffinityError")
    assert held(sim.state) != before
    for kind, name in list(sim.objects):
        sim.delete(name, kind)
    sim.run(after=3 * LONGEST_PAUSE)
    assert held(sim.state) == before
    assert (sim.state.engine._cluster.named, sim.state.engine._cluster.located) == ({}, {})
