import random

import pytest

from corefit.engine import Bind, Profile, Wait
from corefit.objects.node import ZONE
from tests.engine.making import (
    apart,
    decide,
    engine_of,
    ledger,
    node,
    pinned,
    place,
    pod,
    read,
    term,
)


def victims(engine, urgent):
    assert isinstance(decide(engine, urgent), Wait)
    return [(node, [each.name for each in pods]) for node, pods, _ in engine.candidates(urgent)]


def filled(*pods, policy="cachefit", **settings):
    """One node with two caches, CPUs 0-3 and 4-7, of which the first CPU is reserved."""
    engine = engine_of(node("a", cpu=7))
    engine.set_ledger("a", ledger(policy, "package:1 numa:2 l3:1 core:4 pu:1", **settings))
    for each in pods:
        place(engine, each)
    return engine


def ones(*priorities):
    return [pinned(f"one-{index}", 1, priority=each) for index, each in enumerate(priorities)]


def cpus(engine, name):
    return engine.nodes()["a"].ledger.holders[f"default/{name}"]


@pytest.mark.parametrize(
    ("policy", "settings", "require"),
    [("cachefit", {}, "l3"), ("kubelet", {"topology_policy": "single-numa-node"}, None)],
)
def test_victims_free_cpus_of_the_right_shape(policy, settings, require):
    # The two least important lie in different caches, so they would free two CPUs to no purpose.
    engine = filled(*ones(1, 5, 5, 2, 3, 5, 5), policy=policy, **settings)
    assert cpus(engine, "one-0") & 0x0F and cpus(engine, "one-3") & 0xF0
    assert victims(engine, pinned("urgent", 2, require, priority=9)) == [("a", ["one-4", "one-3"])]


def test_a_pod_that_takes_any_shape_evicts_the_least_important():
    engine = filled(*ones(1, 5, 5, 2, 3, 5, 5))
    assert victims(engine, pinned("urgent", 2, priority=9)) == [("a", ["one-3", "one-0"])]


def test_enough_cpus_of_the_wrong_shape_still_need_a_victim():
    engine = filled(*ones(9, 9, 9, 1, 9, 9, 9))
    engine.delete("Pod", "default/one-0")
    engine.delete("Pod", "default/one-6")
    urgent = pinned("urgent", 2, "l3", priority=5)
    assert decide(engine, urgent).refusals
    assert victims(engine, urgent) == [("a", ["one-3"])]


def test_nobody_is_evicted_if_the_shape_cannot_be_had():
    engine = filled(*ones(1, 9, 9, 1, 9, 9, 9))
    assert victims(engine, pinned("urgent", 2, "l3", priority=5)) == []


def test_the_cache_that_is_cheapest_to_clear_is_chosen():
    # Sparing by importance alone would keep the one large pod, and evict three small ones.
    large = pinned("large", 2, priority=1).replace(started="2024")
    engine = filled(large, *(each.replace(started="2025") for each in ones(1, 1, 1, 1, 1)))
    engine.delete("Pod", "default/one-0")
    assert victims(engine, pinned("urgent", 3, "l3", priority=9)) == [("a", ["large"])]


@pytest.mark.parametrize("policy", ["cachefit", "kubelet"])
def test_the_victims_are_enough_and_each_is_needed(policy):
    def fits_without(pods):
        trial = engine_of(node("a", cpu=15), *(p for p in host.pods.values() if p not in pods))
        freed = host.ledger
        for each in pods:
            freed = freed.release(each.key)
        trial.set_ledger("a", freed)
        return isinstance(decide(trial, urgent), Bind)

    plans = 0
    for seed in range(40):
        chance, engine = random.Random(seed), engine_of(node("a", cpu=15))
        engine.set_ledger("a", ledger(policy))
        host = engine.nodes()["a"]
        for index in range(12):
            low = pinned(f"low-{index}", chance.randint(1, 3), priority=chance.choice([1, 2, 3, 9]))
            if isinstance(decide(engine, low), Bind):
                place(engine, low)
        size, level = chance.choice([(2, "l3"), (3, "l3"), (4, "l3"), (5, "numa"), (4, None)])
        urgent = pinned("urgent", size, level, priority=5)
        for _, pods, _ in engine.candidates(urgent):
            plans += 1
            assert all(each.priority < urgent.priority for each in pods)
            assert fits_without(pods)
            assert not any(fits_without([p for p in pods if p is not spared]) for spared in pods)
    assert plans > 20


def two_full_nodes(profile=None):
    return engine_of(
        node("a", cpu=1),
        node("b", cpu=1),
        pod("web", on="a", cpu=1, labels={"app": "web"}, priority=1),
        pod("db", on="b", cpu=1, labels={"app": "db"}, priority=2),
        profile=profile,
    )


def budget(**spec):
    selector = {"matchLabels": {"app": "web"}}
    return read("PodDisruptionBudget", "web", spec={"selector": selector, **spec})


URGENT = pod("urgent", cpu=1, priority=5)


@pytest.mark.parametrize(
    ("spec", "first"),
    [
        ({"minAvailable": 1}, "b"),
        ({"minAvailable": "1%"}, "b"),
        ({"minAvailable": 0}, "a"),
        ({"maxUnavailable": 0}, "b"),
        ({"maxUnavailable": "1%"}, "a"),
    ],
)
def test_a_budget_without_a_status_is_worked_out_from_the_running_pods(spec, first):
    engine = two_full_nodes()
    engine.put(budget(**spec))
    assert victims(engine, URGENT)[0][0] == first


def test_an_eviction_is_charged_to_its_budget():
    engine = two_full_nodes()
    engine.put(budget(maxUnavailable=1))
    best, _ = engine.candidates(URGENT)
    engine.evict(*best.victims)
    engine.put(*best.victims)  # It is made again.
    assert [(plan.node, plan.violations) for plan in engine.candidates(URGENT)] == [
        ("b", 0),
        ("a", 1),
    ]


def test_some_pods_and_profiles_never_preempt():
    assert len(victims(two_full_nodes(), URGENT)) == 2
    assert not victims(two_full_nodes(), pod("polite", cpu=1, priority=5, preemptionPolicy="Never"))
    assert not victims(two_full_nodes(), pod("equal", cpu=1, priority=1))
    assert not victims(two_full_nodes(Profile(preempts=False)), URGENT)


def test_a_pod_is_evicted_for_repelling_though_there_is_room():
    loner = pod("loner", on="a", affinity=apart(term("web")))
    engine = engine_of(node("a"), loner, pod("other", on="a"))
    assert victims(engine, pod("web", labels={"app": "web"}, priority=5)) == [("a", ["loner"])]


def test_a_kept_plan_follows_a_victims_start_time():
    old, young = (pod(name, on="a", cpu=1).replace(started=name) for name in ("2024", "2025"))
    engine = engine_of(node("a", cpu=2), old, young)
    assert victims(engine, URGENT) == [("a", ["2025"])]
    engine.put(old.replace(started="2026"))
    assert victims(engine, URGENT) == [("a", ["2024"])]


def test_a_kept_plan_follows_pods_elsewhere_in_its_zone():
    engine = engine_of(node("a", cpu=1, zone="z"), node("b", cpu=0, zone="z"), pod("low", on="a"))
    loner = pod("loner", cpu=1, priority=5, affinity=apart(term("web", ZONE)))
    assert victims(engine, loner) == [("a", ["low"])]
    engine.put(pod("web", on="b", labels={"app": "web"}))
    assert victims(engine, loner) == []
