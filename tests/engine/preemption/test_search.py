"""Bounds skip nodes, but never the best one."""

import random

import pytest

from corefit.engine import Preempt, Unfinished
from corefit.engine.preemption import search
from tests.engine.making import apart, engine_of, ledger, node, pinned, pod, read, term


def full_cluster(chance, nodes, **settings):
    engine = engine_of(*(node(f"n{index:02}", cpu=15) for index in range(nodes)))
    for name in engine.nodes():
        engine.set_ledger(name, ledger("kubelet", **settings))
        left = 15
        while left:
            left -= (size := chance.randint(1, min(left, 5)))
            labels, priority = {"app": chance.choice("xyz")}, chance.choice([0, 0, 1, 2])
            made = pinned(f"{name}-{left}", size, on=name, labels=labels, priority=priority)
            engine.put(made.replace(started=f"2025-01-0{chance.randint(1, 4)}T00:00:00Z"))
    return engine


@pytest.mark.parametrize("alignment", ["none", "single-numa-node"])
@pytest.mark.parametrize("seed", range(6))
def test_the_chosen_node_is_the_best_of_them_all(seed, alignment):
    chance = random.Random(seed)
    engine = full_cluster(chance, 8, topology_policy=alignment)
    for turn in range(12):
        if chance.random() < 0.4:
            app = chance.choice("xyz")
            spec = {
                "selector": {"matchLabels": {"app": app}},
                "maxUnavailable": chance.randint(0, 2),
            }
            engine.put(read("PodDisruptionBudget", f"default/{app}", spec=spec))
        more = {"priority": chance.randint(1, 3)} | chance.choice(
            [{}, {"affinity": apart(term("x"))}]
        )
        size = chance.randint(2, 7)
        urgent = chance.choice([pinned("u", size, **more), pod("u", cpu=size, **more)]).replace(
            key=f"default/u{turn}"
        )
        if isinstance(decision := engine.schedule(urgent), Preempt):
            pods = [each for info in engine.nodes().values() for each in info.pods.values()]
            assert decision.candidate == engine.candidates(urgent)[0]
            assert all(victim in pods for victim in decision.candidate.victims)
            for victim in decision.candidate.victims:
                engine.evict(victim)
            engine.commit(engine.schedule(urgent))


def test_where_counts_suffice_one_node_is_tried(monkeypatch):
    engine, tried = full_cluster(random.Random(0), 30), []

    class Counted(search.DryRun):
        def best(self, by_count):
            tried.append(self)
            return super().best(by_count)

    monkeypatch.setattr(search, "DryRun", Counted)
    assert isinstance(engine.schedule(pinned("urgent", 7, priority=9)), Preempt)
    assert len(tried) == 1


def test_a_search_that_is_taken_up_again_ends_as_a_whole_one_does():
    engine, whole = (
        full_cluster(random.Random(1), 20, topology_policy="single-numa-node") for _ in "ab"
    )
    urgent, pauses = pinned("urgent", 8, priority=9), 0
    while True:
        try:
            assert engine.schedule(urgent, effort=1).candidate == whole.schedule(urgent).candidate
            break
        except Unfinished:
            pauses += 1
    assert 0 < pauses < 20


def test_a_node_is_not_skipped_where_sparing_a_gang_leads_to_fewer_victims():
    """kube-scheduler's choice on b is three small pods, which would hide its one large pod."""
    gang = {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}
    objects = [
        read("PodGroup.scheduling.x-k8s.io", "default/g", spec={"minMember": 1}),
        node("a", 3),
        node("b", 6),
        *(pod(f"a{n}", on="a", cpu="1500m") for n in range(2)),
        pod("large", on="b", cpu=3),
        *(pod(f"small{n}", on="b", cpu=1) for n in range(2)),
        pod("small2", on="b", cpu=1, metadata=gang),
    ]
    preempt = engine_of(*objects).schedule(pod("p", cpu=3, priority=1))
    assert [each.name for each in preempt.candidate.victims] == ["large"]
