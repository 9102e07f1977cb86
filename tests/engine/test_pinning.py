"""The order of nodes for a pinned pod."""

import random

import pytest

from corefit.allocator.offer import Offer
from corefit.engine.decisions import Placement, Unplaced
from tests.engine.making import MACHINE, PREFERRED, engine_of, ledger, node, pinned, place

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


def test_the_smallest_span_beats_a_preference():
    engine = fleet(a=SMALL_CACHES, b=MACHINE)
    assert engine.decide(pinned("web", 4, affinity=prefers("a"))).node == "b"


def test_a_preference_beats_a_node_in_use():
    engine = fleet(a=MACHINE, b=MACHINE, c=MACHINE)
    hold(engine, "b", 2)
    assert engine.decide(pinned("web", 4)).node == "b"
    assert engine.decide(pinned("web", 4, affinity=prefers("c"))).node == "c"


def test_the_tightest_hole_beats_the_fullest_node():
    engine = fleet(a=MACHINE, b=MACHINE, c=MACHINE)
    hold(engine, "b", 4, 4)  # holes of 3 and 4 are left
    hold(engine, "c", 1)  # and here 2, 4, 4 and 4
    assert engine.decide(pinned("web", 2)).node == "c"
    assert engine.decide(pinned("web", 4)).node == "b"


def test_a_requirement_passes_over_a_node_that_is_unknown_or_cannot_keep_it():
    decision = fleet(a=None, b=SMALL_CACHES).decide(pinned("web", 4, require="l3"))
    assert isinstance(decision, Unplaced)
    assert decision.misaligned
    assert "1 node(s) had no known topology" in decision.message


@pytest.mark.parametrize("policy", ["cachefit", "kubelet"])
@pytest.mark.parametrize("seed", range(3))
def test_no_node_would_have_given_a_smaller_span(policy, seed):
    rng = random.Random(seed)
    engine = fleet(policy, **{f"n{i}": rng.choice([MACHINE, SMALL_CACHES]) for i in range(8)})
    spans = set()
    for index in range(200):
        pod = pinned(f"p{index}", rng.randint(1, 7))
        ledgers = [host.ledger for host in engine.cluster.hosts]
        offers = [(each.policy.machine, each.offer(pod.spec.demand)) for each in ledgers]
        possible = [m.span(o.grants[0].cpus) for m, o in offers if isinstance(o, Offer)]
        decision = engine.decide(pod)
        assert isinstance(decision, Placement) == bool(possible)
        if possible:
            spans.add(span := decision.ledger.policy.machine.span(decision.offer.grants[0].cpus))
            assert span == min(possible)
            engine.commit(pod, decision)
        if len(engine.cluster.located) > 26:
            engine.delete(pod.kind, rng.choice(sorted(engine.cluster.located)))
    assert len(spans) > 2
