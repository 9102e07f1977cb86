"""Why each node will not take a pod."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from corefit.allocator.offer import Refusal
from corefit.engine.checks import first_failures
from corefit.engine.cluster import Cluster
from corefit.engine.columns import Ints
from corefit.engine.decisions import Opinion, Unplaced
from corefit.engine.facts import NODES, ROOM, TAKEN, Topic
from corefit.engine.host import Host
from corefit.engine.pinning import Pinning
from corefit.engine.shapes import Shape
from corefit.objects.demand import Demand


class Obstacle(NamedTuple):
    reason: str
    rows: Ints
    curable: bool  # whether evictions could remove it
    helped_by: set[Topic]
    refusal: Refusal | None = None  # if it is the node's policy that objects


class Diagnosis(NamedTuple):
    obstacles: list[Obstacle]  # in the order asked; a row meets only its first filter's
    feasible: Ints


def diagnose(
    shape: Shape, demand: Demand | None, pinning: Pinning, opinion: Opinion | None = None
) -> Diagnosis:
    cluster = pinning.cluster
    failures, rows = first_failures(shape.filters, cluster.columns.present.nonzero()[0])
    obstacles = [
        Obstacle(reason, some, check.curable, shape.helped_by(check))
        for check, failing in zip(shape.filters, failures, strict=True)
        if len(failing)
        for reason, some in check.reasons(failing)
        if len(some)
    ]
    left = np.zeros(len(cluster.hosts), bool)
    left[rows] = True
    for refusal, some in pinning.refusals(demand, rows) if demand else ():
        helped_by = _could_sway(cluster.hosts[some[0]], demand)
        obstacles.append(Obstacle(f"node(s) {refusal.cause}", some, True, helped_by, refusal))
        left[some] = False
    for name, reason in opinion.refused.items() if opinion else ():
        if (host := cluster.named.get(name)) and left[host.row]:
            obstacles.append(Obstacle(reason, np.array([host.row]), True, {NODES, ROOM}))
            left[host.row] = False
    return Diagnosis(obstacles, left.nonzero()[0])


def _could_sway(host: Host, demand: Demand | None) -> set[Topic]:
    """A kubelet that would straddle two caches may not, once the odd CPUs are taken."""
    by_kubelet = host.ledger and host.ledger.policy.settings.policy == "kubelet"
    return {NODES, ROOM, TAKEN} if by_kubelet and demand and demand.require else {NODES, ROOM}


def unplaced(cluster: Cluster, obstacles: list[Obstacle]) -> Unplaced:
    counts: Counter[str] = Counter()
    for each in obstacles:
        counts[each.reason] += len(each.rows)
    refusals = [each.refusal for each in obstacles if each.refusal]
    return Unplaced(
        summary(cluster, ", ".join(sorted(f"{n} {reason}" for reason, n in counts.items()))),
        frozenset({NODES}.union(*(each.helped_by for each in obstacles))),
        bool(refusals),
        tuple(sorted({doubt for each in refusals for doubt in each.assumptions})),
    )


def summary(cluster: Cluster, why: str) -> str:
    if nodes := np.count_nonzero(cluster.columns.present):
        return f"0/{nodes} nodes are available: {why}."
    return "no nodes available to schedule pods"
