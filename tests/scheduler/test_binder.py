"""Binds against a scripted client."""

import asyncio
import json

import pytest

from corefit.kube.errors import NotSent, OutcomeUnknown, Refused
from corefit.scheduler import binder
from tests.scheduler.objects import node, pod
from tests.scheduler.simulation import Simulation

LOST, FORBIDDEN = OutcomeUnknown("lost"), Refused("forbidden", 403)


class Server:
    """Each scripted bind is (whether it lands, what it raises). Later ones succeed."""

    def __init__(self, sim, *script):
        self.sim, self.script = sim, list(script)
        self.sent, self.flying, self.most, self.leading, self.events = [], [], 0, True, []

    async def create(self, path, body, timeout, only_if):
        if not only_if():
            raise NotSent("withdrawn")
        name, target = body["metadata"]["name"], body["target"]["name"]
        assert target not in self.flying
        self.sent.append(name)
        self.flying.append(target)
        self.most = max(self.most, len(self.flying))
        await asyncio.sleep(0)
        self.flying.remove(target)
        lands, error = self.script.pop(0) if self.script else (True, None)
        if lands:
            self.sim.objects["Pod", name]["spec"]["nodeName"] = target
        if error:
            raise error

    async def get(self, path, timeout, only_if):
        return json.dumps(self.sim.objects["Pod", path.rpartition("/")[2]]).encode()

    def bind_all(self):
        async def run():
            carrier = binder.Binder(self.sim.state, self, [], self.events.append)
            binds = self.sim.binds.values()
            await asyncio.gather(*(carrier.carry_out(b, lambda: self.leading) for b in binds))

        self.sim.run(confirm=False)
        asyncio.run(run())
        return self


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(binder, "backoff", lambda failures: 0)


def test_binds_overlap_up_to_a_limit_but_keep_their_order_on_a_node():
    sim = Simulation(*(node(f"n{n}") for n in range(40)), *(pod(f"p{n}") for n in range(120)))
    server = Server(sim).bind_all()
    assert server.most == binder.IN_FLIGHT

    def by_node(names):
        return sorted(names, key=lambda name: sim.binds[name].pod.node)

    assert by_node(server.sent) == by_node(sim.binds)


@pytest.mark.parametrize(
    ("script", "sent", "event"),
    [
        ([(True, LOST)], 1, "Scheduled"),
        ([(False, LOST)], 2, "Scheduled"),
        ([(False, LOST), (True, Refused("the first landed", 409))], 2, "Scheduled"),
        ([(False, LOST)] * 4, 4, "FailedScheduling"),
        ([(False, FORBIDDEN)], 1, "FailedScheduling"),
        ([(False, NotSent("no route"))], 1, "FailedScheduling"),
    ],
)
def test_a_pod_stays_counted_unless_its_bind_is_known_to_have_failed(script, sent, event):
    sim = Simulation(node("a"), pod("p"))
    server = Server(sim, *script).bind_all()
    assert (len(server.sent), [each.reason for each in server.events]) == (sent, [event])
    assert ("default/p" in sim.state.engine.cluster.located) == (event == "Scheduled")


def test_a_leader_whose_term_has_ended_sends_nothing_and_forgets_its_decisions():
    sim = Simulation(node("a"), pod("p"), pod("q"))
    server = Server(sim)
    server.leading = False
    server.bind_all()
    assert (server.sent, server.events, sim.state.engine.cluster.located) == ([], [], {})
    assert sim.run() == {"p": "a", "q": "a"}
