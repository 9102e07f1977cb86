import pytest

from corefit.engine.decisions import Placement
from corefit.engine.explanation import Miss, explain, is_pinned, nearest_miss, placement_on, ranked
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
        decision, scores, obstacles, _ = explanation = explain(engine, sort)
        if not isinstance(decision, Placement):
            assert engine.shapes.of(sort).veto or not len(engine.diagnose(sort).feasible)
            miss = nearest_miss(engine, sort, obstacles)
            assert not obstacles or miss.reasons or miss.lacking
            continue
        assert sorted(each.node for each in ranked(engine, sort, explanation)) == list(scores)
        offers = (placement_on(engine.cluster.named[name], sort) for name in scores)
        if pinning := list(filter(is_pinned, offers)):
            assert span(decision) == min(map(span, pinning))
        else:
            assert decision.node == max(scores, key=lambda name: sum(scores[name].values()))


def test_the_nearest_miss_is_one_that_room_could_mend_and_lacks_least():
    engine = engine_of(node("a", unschedulable=True), node("b", cpu=1), node("c", cpu=3))
    web = pod("web", cpu=4)
    assert nearest_miss(engine, web, explain(engine, web).obstacles) == Miss(
        "c", [], {"cpu": (4000, 3000)}
    )


def test_the_nearest_miss_names_every_fault_and_not_only_the_first():
    engine, web = engine_of(node("a", cpu=1, unschedulable=True)), pod("web", cpu=4)
    miss = nearest_miss(engine, web, explain(engine, web).obstacles)
    assert (miss.reasons, list(miss.lacking)) == (["node(s) were unschedulable"], ["cpu"])
