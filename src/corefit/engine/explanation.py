"""Everything that went into one decision."""

from typing import NamedTuple

from corefit.engine.core import Engine
from corefit.engine.decisions import Placement, Preemption, Unplaced
from corefit.engine.diagnosis import Obstacle
from corefit.objects.pod import Pod


class Explanation(NamedTuple):
    decision: Placement | Unplaced
    scores: dict[str, dict[str, int]]  # by feasible node, then by rule; weighted
    obstacles: list[Obstacle]
    preemptions: list[Preemption]


def explain(engine: Engine, pod: Pod) -> Explanation:
    decision, shape = engine.decide(pod), engine.shapes.of(pod)
    if shape.veto:
        return Explanation(decision, {}, [], [])
    obstacles, rows = engine.diagnose(pod)
    if isinstance(decision, Unplaced):
        return Explanation(decision, {}, obstacles, engine.preemptions(pod))
    points = {
        rule.name: (weight * score.points(rows)).tolist()
        for rule, weight, score in shape.scores
        if not score.skipped
    }
    scores = {
        engine.cluster.hosts[row].name: {rule: each[index] for rule, each in points.items()}
        for index, row in enumerate(rows)
    }
    return Explanation(decision, scores, obstacles, [])
