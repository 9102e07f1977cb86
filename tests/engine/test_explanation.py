import pytest

from corefit.engine import Bind, Miss, Reason
from tests.engine.churn import Churn
from tests.engine.making import engine_of, node, pod


def span(placement):
    (grant,) = placement.offer.grants
    return placement.ledger.policy.machine.span(grant.cpus)


@pytest.mark.parametrize("seed", range(60))
def test_the_decision_is_the_best_of_the_nodes_that_the_explanation_lists(seed):
    """An explanation asks every node, where a decision asks as few as it can."""
    churn = Churn(seed)
    engine = churn.cached
    for _ in range(60):
        churn.step()
        sort = churn.choice(churn.sorts)
        explanation = engine.explain(sort)
        decision, scores = explanation.decision, explanation.scores
        if not isinstance(decision, Bind):
            assert not scores
            assert not explanation.ruled_out or explanation.nearest_miss().reasons
            continue
        assert sorted(each.node for each in explanation.ranked()) == list(scores)
        if not (sort.spec.demand and sort.spec.demand.pinned):
            assert decision.node == max(scores, key=lambda name: sum(scores[name].values()))
        # Where the pod prefers no node to another, the span alone decides.
        elif len({tuple(map(each.get, explanation.heeded)) for each in scores.values()}) == 1:
            pinning = [each for each in map(explanation.on, scores) if each.is_pinned]
            assert not pinning or span(decision) == min(map(span, pinning))


def test_the_nearest_miss_is_one_that_room_could_mend_and_lacks_least():
    engine = engine_of(node("a", unschedulable=True), node("b", cpu=1), node("c", cpu=3))
    lack = Reason(
        "Insufficient cpu",
        "cpu",
        "NodeResourcesFit",
        detail="cpu: needs 4, has 3 free; even empty it has 3",
    )
    assert engine.explain(pod("web", cpu=4)).nearest_miss() == Miss("c", [lack])


def test_the_nearest_miss_names_every_fault_and_not_only_the_first():
    miss = engine_of(node("a", cpu=1, unschedulable=True)).explain(pod("web", cpu=4)).nearest_miss()
    assert [each.rule for each in miss.reasons] == ["NodeUnschedulable", "NodeResourcesFit"]
