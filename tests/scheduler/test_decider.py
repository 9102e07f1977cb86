"""A long search for victims shares the event loop."""

import asyncio

from corefit.scheduler import attempts, decider
from tests.scheduler.objects import node, pod, report
from tests.scheduler.simulation import Simulation


def test_small_pods_are_bound_while_victims_are_sought(monkeypatch):
    monkeypatch.setattr(decider, "EFFORT", 1)
    sim, order = Simulation(), []
    for name in map("n{}".format, range(12)):
        sim.put(node(name, 16), report(name, topology_policy="single-numa-node"))
        sizes = enumerate((4, 4, 3, 2, 2))
        sim.put(*(pod(f"{name}-{n}", size, pinned=True, nodeName=name) for n, size in sizes))
    sim.put(pod("urgent", 8, pinned=True, priority=9), pod("early", "100m"))
    while queued := attempts.next_pod(sim.state, sim.now):
        decision = asyncio.run(decider.decide(sim.state, [], queued, lambda: sim.now))
        order.append((queued.pod.name, type(decision)))
        if len(order) == 3:
            sim.put(pod("late", "100m"))
    paused = "urgent", type(None)
    assert order[:4] == [paused, ("early", attempts.Binding), paused, ("late", attempts.Binding)]
    assert order[-1] == ("urgent", decider.Eviction)
