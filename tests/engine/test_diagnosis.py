import pytest

from corefit.engine.decisions import Opinion
from tests.engine.making import engine_of, ledger, node, pinned, place, pod


def test_an_empty_cluster_says_so():
    assert engine_of().decide(pod("web")).message == "no nodes available to schedule pods"


def test_an_outside_refusal_is_counted_only_where_no_rule_objects():
    engine = engine_of(node("a"), node("b", unschedulable=True))
    opinion = Opinion({"a": "no licence", "b": "no licence", "gone": "no licence"})
    assert engine.decide(pod("web"), opinion).message == (
        "0/2 nodes are available: 1 no licence, 1 node(s) were unschedulable."
    )


@pytest.mark.parametrize(
    ("policy", "size", "woken"), [("kubelet", 4, True), ("cachefit", 5, False)]
)
def test_taking_cpus_wakes_a_pod_that_a_kubelet_would_have_split(policy, size, woken):
    engine, db = engine_of(node("a")), pinned("db", size, "l3")
    engine.set_ledger("a", ledger(policy))
    helped_by = engine.decide(db).helped_by
    engine.news()
    place(engine, pinned("filler", 3))
    assert bool(engine.news() & helped_by) == woken
    assert hasattr(engine.decide(db), "node") == woken


def test_a_ledger_wakes_a_pod_that_needs_a_known_topology():
    engine = engine_of(node("a"))
    helped_by = engine.decide(pinned("db", 2, "l3")).helped_by
    engine.news()
    engine.set_ledger("a", ledger())
    assert engine.news() & helped_by
