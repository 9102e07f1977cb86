"""Binds against a scripted client."""

import asyncio
import json

import pytest

from corefit.kube.errors import NotSent, OutcomeUnknown, Refused
from corefit.scheduler import binder, volumes
from tests.scheduler.objects import (
    agent_lease,
    node,
    pod,
    pod_and_claim,
    rejection,
    report,
    storage_class,
)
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
        if lands == "and is seen":
            self.sim.update(name)
        if error:
            raise error

    async def get(self, path, timeout, only_if):
        if not only_if():
            raise NotSent("withdrawn")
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
        ([("and is seen", LOST)], 1, "Scheduled"),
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
    assert bool(sim.state.engine.pod("default/p")) == (event == "Scheduled")


def test_a_pod_that_requires_alignment_and_cannot_be_pinned_is_warned():
    web = pod("p", metadata={"annotations": {"corefit.dev/require": "l3"}})
    _, warning = Server(Simulation(node("a"), report("a"), agent_lease("a"), web)).bind_all().events
    assert warning.reason == "NotPinned"
    assert warning.note.startswith(
        "It is not pinned, so corefit.dev/require does nothing: container"
    )


def test_a_leader_whose_term_has_ended_sends_nothing_and_forgets_its_decisions():
    sim = Simulation(node("a"), pod("p"), pod("q"))
    server = Server(sim)
    server.leading = False
    server.bind_all()
    assert (server.sent, server.events, sim.state.engine.pods_on("a")) == ([], [], [])
    assert sim.run() == {"p": "a", "q": "a"}


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda sim: sim.delete("a", "Node"), "the node has gone"),
        (lambda sim: sim.put(report("a", topology_policy="single-numa-node")), "no room"),
        (lambda sim: sim.update("twin", status=rejection()), "just rejected"),
    ],
)
def test_a_bind_is_not_sent_if_the_node_can_no_longer_take_the_pod(change, why):
    sim = Simulation(node("a", 30), report("a"), pod("p", 12, pinned=True))
    sim.run(confirm=False)
    sim.put(pod("twin", 12, pinned=True, nodeName="a"))
    change(sim)
    assert Server(sim).bind_all().sent == []
    assert why in sim.why("p")


def replace_by_a_smaller(sim):
    sim.delete("a", "Node")
    sim.put(node("a", 20))


@pytest.mark.parametrize(
    ("change", "bound"),
    [
        (replace_by_a_smaller, 22),
        (lambda sim: sim.put(node("a", 20)), 22),
        (lambda sim: sim.put(pod("foreign", 80, nodeName="a", schedulerName="other")), 22),
        (lambda sim: sim.put(node("a", 100, unschedulable=True)), 0),
        (lambda sim: sim.put(node("a", 100, taints=[{"key": "k", "effect": "NoSchedule"}])), 0),
        (lambda sim: sim.update("a", "Node", metadata={"labels": {"new": "label"}}), 100),
    ],
)
def test_queued_binds_are_judged_again_when_their_node_changes(change, bound):
    sim = Simulation(node("a", 100), *(pod(f"p{n}", "900m") for n in range(100)))
    sim.run(confirm=False)
    change(sim)
    assert len(Server(sim).bind_all().sent) == bound


def test_a_burst_of_pods_with_claims_makes_few_requests_at_once():
    class Counting(Server):
        async def get(self, path):
            self.flying.append(path)
            self.most = max(self.most, len(self.flying))
            await asyncio.sleep(0)
            self.flying.remove(path)
            raise FORBIDDEN

    sim = Simulation(node("a", 50), storage_class("disk.example.com"))
    for n in range(40):
        sim.put(*pod_and_claim(f"p{n}"))
    assert Counting(sim).bind_all().most == volumes.IN_FLIGHT
