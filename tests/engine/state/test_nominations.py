"""Room is kept for a nominee for as long as it may yet come, and so is its company."""

from tests.engine.making import apart, engine_of, ledger, near, node, pinned, pod, term


def test_a_pod_that_is_being_deleted_keeps_no_room():
    ending = pod("ending", cpu=4, metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})
    engine = engine_of(node("a", 4), ending.replace(nominated="a"))
    assert engine.feasible(pod("p", cpu=4)) == ["a"]


def test_a_pod_that_seeks_others_still_avoids_a_nominee():
    caches = (pod(f"cache-{name}", on=name, labels={"app": "cache"}) for name in "ab")
    nominee = pod("db", labels={"app": "db"}).replace(nominated="a")
    engine = engine_of(*map(node, "ab"), *caches, nominee)
    assert engine.feasible(pod("p", affinity=near(term("cache")) | apart(term("db")))) == ["b"]
    assert engine.feasible(pod("q", affinity=near(term("db")))) == []


def test_a_pinned_nominee_closes_its_node_to_pinned_pods_only_where_cpus_are_predicted():
    engine = engine_of(node("a"), pinned("nominee", 2).replace(nominated="a"))
    assert engine.feasible(pinned("p", 2)) == ["a"]
    engine.set_ledger("a", ledger())
    assert engine.feasible(pinned("p", 2)) == []
