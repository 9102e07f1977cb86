"""Everything that went into one decision."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from corefit.allocator.offer import Offer
from corefit.engine import amounts
from corefit.engine.core import Engine
from corefit.engine.decisions import Opinion, Placement, Preemption, Unplaced
from corefit.engine.diagnosis import Obstacle
from corefit.engine.host import Host
from corefit.engine.rules.taints import UNTOLERATED
from corefit.objects.constraints import untolerated
from corefit.objects.pod import Pod


class Explanation(NamedTuple):
    decision: Placement | Unplaced
    scores: dict[str, dict[str, int]]  # by feasible node, then by rule; weighted
    obstacles: list[Obstacle]
    preemptions: list[Preemption]


class Miss(NamedTuple):
    """All that stands between a pod and one node."""

    node: str
    reasons: list[str]
    lacking: dict[str, tuple[int, int]]  # by resource: wanted, and free
    advice: str = ""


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
    return Explanation(decision, dict(sorted(scores.items())), obstacles, [])


def is_pinned(placement: Placement) -> bool:
    return placement.offer is not None and any(grant.cpus for grant in placement.offer.grants)


def placement_on(host: Host, pod: Pod) -> Placement:
    """For a node that is known to be feasible."""
    answer = host.ledger and pod.spec.demand and host.ledger.offer(pod.spec.demand)
    return Placement(host.name, host.ledger, answer if isinstance(answer, Offer) else None)


def ranked(engine: Engine, pod: Pod, explanation: Explanation) -> Iterator[Placement]:
    """The feasible nodes, the best first."""
    decision, scores, _, _ = explanation
    passed: dict[str, str] = {}
    # Totals do not order the nodes that pin, so ask where the pod would go without each in turn.
    while isinstance(decision, Placement) and (not passed or is_pinned(decision)):
        yield decision
        passed[decision.node] = ""
        decision = engine.decide(pod, Opinion(passed))
    for name in sorted(scores, key=lambda name: -sum(scores[name].values())):
        if name not in passed:
            yield placement_on(engine.cluster.named[name], pod)


def nearest_miss(engine: Engine, pod: Pod, obstacles: list[Obstacle]) -> Miss | None:
    """The node that breaks the fewest lasting rules, then the fewest in all, then lacks least."""
    hosts, columns = engine.cluster.hosts, engine.cluster.columns
    if not obstacles:
        return None
    refused = [
        (-_free_cpus(hosts[row]), hosts[row].name, each.reason, each.refusal.advice)
        for each in obstacles
        if each.refusal
        for row in each.rows
    ]
    if refused:  # these passed every filter
        _, name, reason, advice = min(refused)
        return Miss(name, [reason], {}, advice)
    rows = np.array(sorted(columns.present.nonzero()[0], key=lambda row: hosts[row].name))
    failing = {each: each.fails(rows) for each in engine.shapes.of(pod).filters}
    wanted = {
        name: min(amount, amounts.HUGE) for name, amount in pod.spec.requests.items() if amount
    }
    free = {name: amounts.spare(columns, name)[rows].clip(0) for name in wanted}
    none = np.zeros(len(rows))
    lasting = sum((mask for each, mask in failing.items() if not each.curable), none)
    short = sum(((1 - free[name] / wanted[name]).clip(0) for name in wanted), none)
    best = np.lexsort((short, sum(failing.values(), none), lasting))[0]
    reasons = {
        reason: True
        for each, mask in failing.items()
        if mask[best]
        for reason, some in each.reasons(rows[[best]])
        if len(some)
    }
    lacking = {
        name: (pod.spec.requests[name], int(free[name][best]))
        for name in wanted
        if reasons.pop(f"Insufficient {name}", False)
    }
    host, advice = hosts[rows[best]], ""
    if reasons.get(UNTOLERATED):  # kube-scheduler does not say which
        taints = untolerated(host.node.taints, pod.spec.tolerations)
        written = (f"{t.key}={t.value}".removesuffix("=") + f":{t.effect}" for t in taints)
        advice = f"to go there, tolerate {', '.join(written)}"
    return Miss(host.name, list(reasons), lacking, advice)


def _free_cpus(host: Host) -> int:
    return host.ledger.free.bit_count() if host.ledger else 0
