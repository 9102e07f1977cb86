"""Everything that went into one decision."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corefit.allocator import remedies
from corefit.engine.framework.cycle import Cycle
from corefit.engine.framework.decisions import Bind, Candidate, NodeVerdicts, Preempt, Reason, Wait
from corefit.engine.framework.rule import Divisible, Filter
from corefit.engine.state import amounts
from corefit.engine.state.node_info import NodeInfo
from corefit.objects.pod import Pod
from corefit.objects.wording import why_so_much


class Miss(NamedTuple):
    """All that stands between a pod and one node."""

    node: str
    reasons: list[Reason]  # Each names what is at fault there.


class Explanation:
    """Its parts are worked out as they are read, so read them before the engine is used again."""

    def __init__(self, cycle: Cycle, pod: Pod) -> None:
        self._cycle, self._pod, self._infos = cycle, pod, cycle.cluster.infos
        decision = cycle.schedule(pod)
        self.decision: Bind | Wait = decision.wait if isinstance(decision, Preempt) else decision
        self.profile, self.nodes = cycle.profile, cycle.cluster.size
        self._shape = cycle.prepare(pod)
        self._obstacles, self._feasible = cycle.diagnose(pod)

    @cached_property
    def scores(self) -> dict[str, dict[str, int]]:
        """The weighted points of each feasible node, by rule."""
        rows = self._feasible
        points = {
            rule.name: (weight * score.points(rows)).tolist()
            for rule, weight, score in self._shape.scores
            if len(rows) and not score.skipped
        }
        by_node = {
            self._infos[row].name: {rule: each[index] for rule, each in points.items()}
            for index, row in enumerate(rows)
        }
        return dict(sorted(by_node.items()))

    @property
    def by_span(self) -> bool:
        """Whether the node was chosen in the order for pinned pods, and not by its total."""
        offer = self.decision.offer if isinstance(self.decision, Bind) else None
        pinned = offer is not None and any(each.cpus or each.devices for each in offer.grants)
        return pinned and not self.profile.stock

    @property
    def heeded(self) -> set[str]:
        """The rules whose points counted."""
        scores = self._shape.scores
        return {rule.name for rule, _, _ in scores if rule.preference or not self.by_span}

    @property
    def ruled_out(self) -> list[tuple[Reason, list[str]]]:
        """Each reason, with the nodes that give it."""
        return [(o.reason, [self._infos[row].name for row in o.rows]) for o in self._obstacles]

    def causes(self) -> list[tuple[Reason, list[str]]]:
        """Each reason with its nodes, the commonest first. It is explained for the first node."""
        alike: dict[str, list[tuple[str, int]]] = {}
        for index, each in enumerate(self._obstacles):
            names = (self._infos[row].name for row in each.rows.tolist())
            alike.setdefault(each.reason.text, []).extend((name, index) for name in names)
        found = []
        for nodes in sorted(map(sorted, alike.values()), key=len, reverse=True):
            first, obstacle = self._cycle.cluster.named[nodes[0][0]], self._obstacles[nodes[0][1]]
            reason = self._explained(obstacle.reason, obstacle.check, first)
            found.append((reason, [name for name, _ in nodes]))
        return found

    @cached_property
    def candidates(self) -> list[Candidate]:
        return self._cycle.candidates(self._pod) if isinstance(self.decision, Wait) else []

    def on(self, node: str) -> Bind:
        """What the pod would get on one of the feasible nodes."""
        return self._cycle.bind_to(self._cycle.cluster.named[node], self._pod, self._shape)

    def ranked(self) -> Iterator[Bind]:
        """The feasible nodes, the best first."""
        passed: dict[str, str] = {}
        decision: object = self.decision
        # Totals do not order a pinned pod's nodes, so ask where it would go without each in turn.
        while isinstance(decision, Bind) and (not passed or self.by_span):
            yield decision
            passed[decision.node] = ""
            decision = self._cycle.schedule(self._pod, NodeVerdicts(passed))
        by_total = sorted(self.scores, key=lambda name: -sum(self.scores[name].values()))
        yield from (self.on(name) for name in by_total if name not in passed)

    def nearest_miss(self) -> Miss | None:
        """The node that breaks the fewest lasting rules, then fewest in all, then lacks least."""
        past_filters = [
            (self._infos[row], each.reason)
            for each in self._obstacles
            if not each.check
            for row in each.rows
        ]
        if past_filters:
            info, reason = min(past_filters, key=lambda each: (-_free_cpus(each[0]), each[0].name))
            return Miss(info.name, [self._explained(reason, None, info)])
        if not self._obstacles:
            return None
        columns = self._cycle.cluster.columns
        rows = np.array(sorted(columns.present.nonzero()[0], key=lambda row: self._infos[row].name))
        lasting, broken, short = np.zeros((3, len(rows)))
        for check in self._shape.filters:
            failing = check.fails(rows)
            broken += failing
            lasting += failing * (not check.curable)
            for name, amount in check.requests.items() if isinstance(check, Divisible) else ():
                short += (1 - amounts.spare(columns, name)[rows] / min(amount, amounts.HUGE)).clip(
                    0
                )
        return self.miss(self._infos[rows[np.lexsort((short, broken, lasting))[0]]].name)

    def miss(self, node: str) -> Miss:
        """Every filter that a node fails, not only the first."""
        info = self._cycle.cluster.named[node]
        row = np.array([info.row])
        reasons = [
            self._explained(reason._replace(rule=self._shape.origin(check)[0]), check, info)
            for check in self._shape.filters
            if check.fails(row)[0]
            for reason, some in check.reasons(row)
            if len(some)
        ]
        return Miss(node, list(dict.fromkeys(reasons)))

    def _explained(self, reason: Reason, check: Filter | None, info: NodeInfo) -> Reason:
        spec = self._pod.spec
        if check:
            reason = check.explain(reason, info)
            # Pods share a check by what they request, so it cannot tell how that came about.
            more = reason.resource and reason.detail and why_so_much(spec, reason.resource)
            return (
                reason._replace(detail=f"{reason.detail}; the pod's need is {more}")
                if more
                else reason
            )
        if not (reason.refusal and info.ledger and spec.demand):
            return reason
        spare = (
            info.node.allocatable.get("cpu", 0)
            - info.requested["cpu"]
            - spec.requests.get("cpu", 0)
        )
        advice = remedies.advice(info.ledger, spec.demand, reason.refusal, spare // 1000)
        return reason._replace(
            detail=advice, objects=tuple(f"Pod {key}" for key in info.ledger.holders)
        )


def _free_cpus(info: NodeInfo) -> int:
    return info.ledger.free.bit_count() if info.ledger else 0
