"""A transaction that is dropped leaves no trace, and one that is kept is as if there were none."""

import pytest

from corefit.engine import Bind
from tests.engine.churn import Churn
from tests.engine.making import apart, decide, engine_of, node, place, pod, term
from tests.engine.storage_churn import StorageChurn


def seen(churn, engine):
    """All that can be asked of an engine."""
    nodes = {name: (n.node, n.ledger, list(n.pods.items())) for name, n in engine.nodes().items()}
    explanations = (engine.explain(sort) for sort in churn.sorts)
    return nodes, [
        (
            each.scores,
            each.candidates,
            each.decision[:4] if isinstance(each.decision, Bind) else each.decision.message,
        )
        for each in explanations
    ]


@pytest.mark.parametrize("kind", [Churn, StorageChurn])
@pytest.mark.parametrize("seed", range(5))
def test_a_dropped_transaction_changes_no_later_answer(kind, seed):
    churn = kind(seed)
    for _ in range(12):
        for _ in range(6):
            churn.step()
        objects, before = dict(churn.objects), seen(churn, churn.cached)
        churn.cached.news()
        with churn.cached.transaction(), churn.uncached.transaction():
            for _ in range(10):
                churn.step()
        churn.objects = objects
        assert not churn.cached.news()
        assert seen(churn, churn.cached) == seen(churn, churn.uncached) == before


@pytest.mark.parametrize(("inner", "outer", "left"), [(1, 1, "xy"), (0, 1, "x"), (1, 0, "")])
def test_what_an_inner_transaction_keeps_the_outer_may_drop(inner, outer, left):
    engine = engine_of(node("a"))
    with engine.transaction() as first:
        place(engine, pod("x"))
        with engine.transaction() as second:
            place(engine, pod("y"))
            if inner:
                second.keep()
        if outer:
            first.keep()
    assert "".join(each.name for each in engine.pods_on("a")) == left


def test_an_exception_drops_a_transaction_that_was_to_be_kept():
    engine = engine_of(node("a"))
    with pytest.raises(KeyError), engine.transaction() as transaction:
        place(engine, pod("x"))
        transaction.keep()
        raise KeyError
    assert engine.pods_on("a") == []


def test_a_dropped_nomination_keeps_no_room():
    engine = engine_of(node("a", cpu=4), pod("victim", on="a", cpu=2))
    with engine.transaction():
        engine.commit(engine.schedule(pod("urgent", cpu=4, priority=5)))
        assert not isinstance(decide(engine, pod("small", cpu=1)), Bind)
    assert decide(engine, pod("small", cpu=1)).node == "a"


def test_a_waiting_pod_still_hears_of_those_that_repel_it_after_a_trial_without_them():
    guards = [pod(f"guard-{name}", on=name, affinity=apart(term("web"))) for name in "ab"]
    engine = engine_of(*map(node, "ab"), *guards)
    wait = decide(engine, pod("web", labels={"app": "web"}))
    with engine.transaction():
        for each in guards:
            engine.evict(each)
    engine.news()
    engine.evict(guards[0])
    assert engine.news() & wait.helped_by
