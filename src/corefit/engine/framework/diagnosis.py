"""Why each node will not take a pod."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from corefit.engine.framework.decisions import NodeVerdicts, Reason, Wait
from corefit.engine.framework.rule import Filter, first_failures
from corefit.engine.framework.shapes import Shape
from corefit.engine.state.cluster import Cluster
from corefit.engine.state.columns import Ints
from corefit.engine.state.store import NODES, ROOM, TAKEN, Topic
from corefit.engine.topology.pinning import Topology
from corefit.objects.demand import Demand
from corefit.objects.pod import Pod


class Obstacle(NamedTuple):
    reason: Reason
    rows: Ints
    helped_by: set[Topic]
    check: Filter | None = None  # none if a node's policy, or somebody outside, objects

    @property
    def curable(self) -> bool:
        return self.check is None or self.check.curable


class Diagnosis(NamedTuple):
    obstacles: list[Obstacle]  # in the order asked; a row meets only those of its first filter
    feasible: Ints


def diagnose(
    shape: Shape, demand: Demand | None, topology: Topology, verdicts: NodeVerdicts | None
) -> Diagnosis:
    cluster, obstacles = topology.cluster, []
    failures, rows = first_failures(shape.filters, cluster.columns.present.nonzero()[0])
    for check, failing in zip(shape.filters, failures, strict=True):
        if len(failing):
            rule, helped_by = shape.origin(check)
            obstacles += [
                Obstacle(reason._replace(rule=rule), some, helped_by, check)
                for reason, some in check.reasons(failing)
                if len(some)
            ]
    left = np.zeros(len(cluster.infos), bool)
    left[rows] = True
    for refusal, some in topology.refusals(demand, rows) if demand else ():
        ledger, helped_by = cluster.infos[some[0]].ledger, {NODES, ROOM}
        # A kubelet that would straddle two caches may not, once the odd CPUs are taken.
        if demand and demand.require and ledger and not ledger.policy.optimal:
            helped_by.add(TAKEN)
        reason = Reason(f"node(s) {refusal.cause}", rule="Topology", refusal=refusal)
        obstacles.append(Obstacle(reason, some, helped_by))
        left[some] = False
    for name, text in verdicts.refused.items() if verdicts else ():
        if (info := cluster.named.get(name)) and left[info.row]:
            obstacles.append(Obstacle(Reason(text), np.array([info.row]), {NODES, ROOM}))
            left[info.row] = False
    return Diagnosis(obstacles, left.nonzero()[0])


def aborted(pod: Pod, shape: Shape, cluster: Cluster) -> Wait | None:
    """Of several nodes' errors, that of the first by name is given."""
    for check, erring, message in shape.aborts:
        if rows := [row for row in erring() if cluster.columns.present[row]]:
            earlier = shape.filters[: shape.filters.index(check)]
            if reached := first_failures(earlier, np.array(sorted(rows)))[1].tolist():
                info = min((cluster.infos[row] for row in reached), key=lambda each: each.name)
                rule, helped_by = shape.origin(check)
                error = Reason(message(info), rule=rule, severity="error")
                return Wait(pod, cluster.size, {}, frozenset({*helped_by, TAKEN}), error)
    return None


def waiting(pod: Pod, nodes: int, obstacles: list[Obstacle]) -> Wait:
    reasons: Counter[Reason] = Counter()
    helped_by: set[Topic] = {NODES}
    for each in obstacles:
        reasons[each.reason] += len(each.rows)
        helped_by |= each.helped_by
    remedies = (each.check.remedy(each.rows) for each in obstacles if each.check)
    return Wait(
        pod, nodes, reasons, frozenset(helped_by), remedy=next(filter(None, remedies), None)
    )
