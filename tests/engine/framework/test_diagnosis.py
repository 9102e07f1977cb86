import pytest

from corefit.engine import NodeVerdicts
from tests.engine.making import decide, engine_of, ledger, node, pinned, place, pod


def test_an_empty_cluster_says_so():
    assert decide(engine_of(), pod("web")).message == "no nodes available to schedule pods"


def test_an_outside_refusal_is_counted_only_where_no_rule_objects():
    engine = engine_of(node("a"), node("b", unschedulable=True))
    verdicts = NodeVerdicts({"a": "no licence", "b": "no licence", "gone": "no licence"})
    assert decide(engine, pod("web"), verdicts).message == (
        "0/2 nodes are available: 1 no licence, 1 node(s) were unschedulable."
    )


@pytest.mark.parametrize(
    ("policy", "size", "woken"), [("kubelet", 4, True), ("cachefit", 5, False)]
)
def test_taking_cpus_wakes_a_pod_that_a_kubelet_would_have_split(policy, size, woken):
    engine, db = engine_of(node("a")), pinned("db", size, "l3")
    engine.set_ledger("a", ledger(policy))
    helped_by = decide(engine, db).helped_by
    engine.news()
    place(engine, pinned("filler", 3))
    assert bool(engine.news() & helped_by) == woken
    assert hasattr(decide(engine, db), "node") == woken


def test_a_ledger_wakes_a_pod_that_needs_a_known_topology():
    engine = engine_of(node("a"))
    helped_by = decide(engine, pinned("db", 2, "l3")).helped_by
    engine.news()
    engine.set_ledger("a", ledger())
    assert engine.news() & helped_by
