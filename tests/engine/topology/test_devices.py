import random

import pytest

from corefit.engine import Bind, Preempt, Profile, Wait
from tests.allocator.gpu_nodes import GPU, gpu_node
from tests.engine.making import engine_of, node, pinned, place, pod


def cluster(*names, topology_policy="single-numa-node", profile=None, cached=True, **settings):
    """Each node has two NUMA nodes, with eight CPUs and four GPUs on each. CPU 0 is reserved."""
    engine = engine_of(
        *(node(name, 15, more={GPU: 8}) for name in names), profile=profile, cached=cached
    )
    for name in names:
        engine.set_ledger(name, gpu_node(topology_policy, **settings))
    return engine


def job(key, gpus, cpus="100m", on="", require=None, **spec):
    resources = {"limits": {"cpu": cpus, "memory": "1Gi", GPU: gpus}}
    metadata = {"annotations": {"corefit.dev/require": require} if require else {}}
    return pod(key, on, metadata=metadata, container={"resources": resources}, **spec)


def run(engine, *pods):
    for each in pods:
        engine.put(each)
    return engine


@pytest.mark.parametrize("cpus", ["100m", 2])
def test_a_node_with_enough_gpus_on_no_one_numa_node_is_passed_over(cpus):
    def crowded(**more):
        return run(cluster("a", **more), job("x", 3, on="a"), job("y", 3, on="a"))

    assert "could not align" in crowded().schedule(job("p", 2, cpus)).message
    stock = crowded(profile=Profile(stock=True)).schedule(job("p", 2, cpus))
    assert stock.rejection.reason == "TopologyAffinityError"


@pytest.mark.parametrize("cpus", ["100m", 1])
def test_small_pods_leave_whole_numa_nodes_of_gpus_free(cpus):
    engine = cluster("a", "b")
    assert {place(engine, job(f"small-{n}", 1, cpus)) for n in range(4)} == {"a"}
    assert [place(engine, job(f"large-{n}", 4, cpus)) for n in range(3)] == ["a", "b", "b"]


def test_the_tightest_hole_among_gpus_is_filled_first():
    engine = run(cluster("a", "b"), job("x", 1, 4, on="a"), job("y", 3, 1, on="b"))
    assert place(engine, job("p", 1, 1)) == "b"


def test_cpus_beside_free_gpus_are_used_last():
    # On a, the hole is tighter, but three GPUs would be left with no CPU beside them.
    engine = run(cluster("a", "b"), job("x", 1, 3, on="a"), job("y", 4, 3, on="b"))
    assert place(engine, pinned("p", 4)) == "b"


def test_devices_count_in_the_span():
    # On a, the only free GPUs are on the NUMA node whose CPUs are all taken.
    engine = cluster("a", "b", topology_policy="best-effort")
    run(engine, job("x", 1, 7, on="a"), job("y", 4, 1, on="a"))
    assert place(engine, job("p", 1, 2)) == "b"


@pytest.mark.parametrize("level", ["numa", "socket"])
@pytest.mark.parametrize("policy", ["kubelet", "cachefit"])
def test_a_requirement_takes_in_the_devices(policy, level):
    engine = cluster("a", topology_policy="best-effort", policy=policy)
    assert isinstance(engine.schedule(job("p", 4, 2, require=level)), Bind)
    assert isinstance(engine.schedule(job("p", 5, 2, require=level)), Wait)


def test_preemption_clears_the_numa_node_that_costs_least():
    held = [job(f"low-{n}", 1, on="a", priority=1) for n in range(4)]
    engine = run(cluster("a"), *held, job("one", 3, on="a", priority=2))
    decision = engine.schedule(job("p", 2, priority=9))
    assert isinstance(decision, Preempt)
    assert [victim.priority for victim in decision.candidate.victims] == [1, 1]


def test_no_pod_takes_the_devices_that_a_nominee_waits_for():
    engine = run(cluster("a"), job("x", 3, on="a", priority=1), job("y", 3, on="a", priority=1))
    engine.commit(decision := engine.schedule(job("p", 4, priority=9)))
    engine.evict(*decision.candidate.victims)
    assert "nominated pod" in engine.schedule(job("q", 1, priority=1)).message


def test_capacity_counts_what_every_draw_admits():
    assert cluster("a").headroom(job("p", 3)).copies == 2
    engine = run(cluster("a", topology_policy="restricted"), job("six", 6, on="a"))
    assert (engine.headroom(job("p", 2)).copies, engine.headroom(job("p", 1)).copies) == (0, 2)


def test_a_running_pod_that_the_policy_would_refuse_still_holds_its_devices():
    engine = run(cluster("a"), job("x", 6, on="a"))
    assert engine.ledger("a").free_devices.bit_count() == 2


def test_where_devices_are_only_counted_an_unpinned_pod_goes_by_the_usual_scores():
    engine = engine_of(node("a", more={GPU: 8}), node("b", more={GPU: 8}))
    assert [place(engine, job(name, 1, "1500m")) for name in "pq"] == ["a", "b"]


@pytest.mark.parametrize("policy", ["kubelet", "cachefit"])
@pytest.mark.parametrize("topology_policy", ["none", "best-effort", "restricted"])
def test_answers_are_the_same_without_caches(topology_policy, policy):
    rng, placed = random.Random(1), []
    engines = [
        cluster(*"abc", topology_policy=topology_policy, policy=policy, cached=cached)
        for cached in (True, False)
    ]
    for number in range(40):
        arrival = job(f"p{number}", rng.choice([0, 1, 1, 2, 3, 6]), rng.choice(["100m", 1, 2, 5]))
        decisions = [engine.schedule(arrival) for engine in engines]
        if isinstance(decisions[0], Bind):
            assert len({(each.node, each.offer) for each in decisions}) == 1
            placed.append(arrival.key)
            for engine, decision in zip(engines, decisions, strict=True):
                engine.commit(decision)
        else:
            assert decisions[0].message == decisions[1].message
            gone = placed.pop(rng.randrange(len(placed)))
            for engine in engines:
                engine.delete("Pod", gone)


def test_where_the_kubelet_picks_from_anywhere_the_node_with_fewest_gpus_left_is_filled():
    engine = cluster("a", "b", topology_policy="none")
    run(engine, job("x", 1, 5, on="a"), job("y", 3, 1, on="b"))
    assert place(engine, job("p", 1, 1)) == "b"
