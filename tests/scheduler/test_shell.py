"""A long search for victims shares the event loop. This goes by the order of events alone."""

import asyncio
from types import SimpleNamespace

from corefit.kube.errors import OutcomeUnknown
from corefit.scheduler import decider, shell
from corefit.scheduler.settings import SchedulerSettings
from tests.scheduler.objects import node, pod, report
from tests.scheduler.simulation import Simulation


def test_the_lease_is_renewed_and_small_pods_are_bound_while_victims_are_sought(monkeypatch):
    monkeypatch.setattr(decider, "EFFORT", 1)
    monkeypatch.setattr(shell, "_LONGEST_STREAK", float("inf"))
    monkeypatch.setattr(shell, "Watch", lambda *_: SimpleNamespace(synced=True))
    sim, order = Simulation(), []
    for name in map("n{}".format, range(12)):
        sim.put(node(name, 16), report(name, topology_policy="single-numa-node"))
        sizes = enumerate((4, 4, 3, 2, 2))
        sim.put(*(pod(f"{name}-{n}", size, pinned=True, nodeName=name) for n, size in sizes))
    sim.put(pod("urgent", 8, pinned=True, priority=9), pod("early", "100m"))

    class Server:
        async def create(self, path, body, **_):
            order.append(body["metadata"]["name"])

        async def patch(self, *_, **__):
            order.append("eviction")

        delete = patch

    async def run():
        settings = SchedulerSettings(sim.config, None, "default", None)
        scheduler = shell.Scheduler(settings, sim.state, Server(), Server(), [])
        scheduler._caught_up_in = 0
        scheduler._stirred.set()
        deciding = asyncio.create_task(scheduler._decide())
        # The election renews the Lease from a task like this one.
        for _ in range(100):
            await asyncio.sleep(0)
            order.append("renewal")
            if order.count("renewal") == 3:
                sim.put(pod("late", "100m"))
        deciding.cancel()

    asyncio.run(run())
    before = order[: order.index("eviction")]
    assert [each for each in before if each != "renewal"] == ["early", "late"]
    assert before.count("renewal") >= 10


def test_an_errand_of_an_earlier_turn_that_fails_late_does_not_undo_a_bind(monkeypatch):
    monkeypatch.setattr(shell, "Watch", lambda *_: SimpleNamespace(synced=True))
    sim = Simulation(node("a"), pod("p"))

    async def freeing_a_claim():
        assert await sim._decide() == {"p": "a"}
        raise OutcomeUnknown("timed out")

    async def run():
        settings = SchedulerSettings(sim.config, None, "default", None)
        scheduler = shell.Scheduler(settings, sim.state, None, None, [])
        scheduler._send(freeing_a_claim(), sim.queued("p"))
        (outcome,) = await asyncio.gather(*scheduler._errands, return_exceptions=True)
        assert isinstance(outcome, OutcomeUnknown)

    asyncio.run(run())
    assert sim.state.engine.pod("default/p")
