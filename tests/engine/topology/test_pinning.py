"""The order of nodes for a pinned pod."""

import random

import pytest

from corefit.allocator.offer import Offer
from corefit.engine import Bind, NodeVerdicts, Wait
from corefit.objects.node import HOSTNAME
from tests.engine.making import (
    MACHINE,
    PREFERRED,
    decide,
    engine_of,
    ledger,
    node,
    pinned,
    place,
    read,
    spread,
    term,
)

SMALL_CACHES = "package:2 numa:1 l3:4 core:2 pu:1"


def fleet(policy="cachefit", **machines):
    """A node for each machine. None stands for an unknown one."""
    engine = engine_of(*(node(name, cpu=15, labels={"name": name}) for name in machines))
    for name, machine in machines.items():
        engine.set_ledger(name, machine and ledger(policy, machine))
    return engine


def hold(engine, name, *sizes):
    for index, size in enumerate(sizes):
        engine.put(pinned(f"{name}-{index}", size, on=name))


def prefers(name):
    wish = {"matchExpressions": [{"key": "name", "operator": "In", "values": [name]}]}
    return {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": wish}]}}


def test_a_known_topology_comes_first_and_an_unknown_one_when_it_is_full():
    engine = fleet(a=None, b=SMALL_CACHES)
    assert [place(engine, pinned(f"p{index}", 8)) for index in range(2)] == ["b", "a"]


def test_a_preference_beats_a_smaller_span_and_a_known_topology():
    engine = fleet(a=SMALL_CACHES, b=MACHINE, c=None)
    assert decide(engine, pinned("web", 4)).node == "b"
    for name in "ac":
        assert decide(engine, pinned("web", 4, affinity=prefers(name))).node == name


def test_a_requirement_beats_a_preference():
    engine = fleet(a=SMALL_CACHES, b=MACHINE)
    assert decide(engine, pinned("web", 4, "l3", affinity=prefers("a"))).node == "b"


@pytest.mark.parametrize(
    "wish",
    [
        {
            "affinity": {
                "podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term("log")}]}
            }
        },
        {"topologySpreadConstraints": [spread("log", HOSTNAME, "ScheduleAnyway")]},
    ],
)
def test_replicas_that_wish_to_be_apart_are_not_gathered_on_the_best_caches(wish):
    engine = fleet(a=SMALL_CACHES, b=MACHINE, c=SMALL_CACHES)
    replicas = [pinned(f"log-{n}", 4, labels={"app": "log"}, **wish) for n in range(3)]
    assert [place(engine, each) for each in replicas] == ["b", "a", "c"]


def test_an_extenders_points_beat_a_smaller_span():
    engine = fleet(a=SMALL_CACHES, b=MACHINE)
    assert decide(engine, pinned("web", 4), NodeVerdicts(bonus={"a": 1})).node == "a"


def test_default_spreading_comes_after_the_span_and_before_a_node_in_use():
    engine = fleet(a=SMALL_CACHES, b=MACHINE, c=MACHINE)
    engine.put(read("Service", "default/log", spec={"selector": {"app": "log"}}))
    replicas = [pinned(f"log-{n}", 4, labels={"app": "log"}) for n in range(3)]
    assert [place(engine, each) for each in replicas] == ["b", "c", "b"]


def test_a_preference_beats_a_node_in_use():
    engine = fleet(a=MACHINE, b=MACHINE, c=MACHINE)
    hold(engine, "b", 2)
    assert decide(engine, pinned("web", 4)).node == "b"
    assert decide(engine, pinned("web", 4, affinity=prefers("c"))).node == "c"


def test_the_tightest_hole_beats_the_fullest_node():
    engine = fleet(a=MACHINE, b=MACHINE, c=MACHINE)
    hold(engine, "b", 4, 4)  # holes of 3 and 4 are left
    hold(engine, "c", 1)  # and here 2, 4, 4 and 4
    assert decide(engine, pinned("web", 2)).node == "c"
    assert decide(engine, pinned("web", 4)).node == "b"


def test_a_requirement_passes_over_a_node_that_is_unknown_or_cannot_keep_it():
    decision = decide(fleet(a=None, b=SMALL_CACHES), pinned("web", 4, require="l3"))
    assert isinstance(decision, Wait)
    assert decision.refusals
    assert "1 node(s) had no known topology" in decision.message


@pytest.mark.parametrize("policy", ["cachefit", "kubelet"])
@pytest.mark.parametrize("seed", range(3))
def test_no_node_would_have_given_a_smaller_span(policy, seed):
    rng = random.Random(seed)
    engine = fleet(policy, **{f"n{i}": rng.choice([MACHINE, SMALL_CACHES]) for i in range(8)})
    spans = set()
    for index in range(200):
        pod = pinned(f"p{index}", rng.randint(1, 7))
        ledgers = [info.ledger for info in engine.nodes().values()]
        offers = [(each.policy.machine, each.offer(pod.spec.demand)) for each in ledgers]
        possible = [m.span(o.grants[0].cpus) for m, o in offers if isinstance(o, Offer)]
        decision = decide(engine, pod)
        assert isinstance(decision, Bind) == bool(possible)
        if possible:
            spans.add(span := decision.ledger.policy.machine.span(decision.offer.grants[0].cpus))
            assert span == min(possible)
            engine.commit(decision)
        if len(running := [k for info in engine.nodes().values() for k in info.pods]) > 26:
            engine.delete(pod.kind, rng.choice(sorted(running)))
    assert len(spans) > 2
