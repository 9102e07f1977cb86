"""Whom to evict so that a pod fits, chosen as kube-scheduler chooses."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from corefit.allocator import locality
from corefit.allocator.offer import Refusal
from corefit.engine.framework.decisions import Candidate
from corefit.engine.framework.rule import Filter, Fixed, first_failures
from corefit.engine.framework.shapes import Shape
from corefit.engine.preemption.budgets import Budgets
from corefit.engine.state.cluster import Cluster
from corefit.engine.state.node_info import NodeInfo, PodSet
from corefit.engine.topology.replay import start_order
from corefit.hardware import cpuset
from corefit.objects.demand import Demand
from corefit.objects.pod import Pod

_LATEST_FIRST = str.maketrans("0123456789n", "9876543210 ")  # also turns `start_order` round
_Harm = tuple[int, int, int, int, str, str]


def harm(plan: Candidate) -> _Harm:
    """Least is best: budgets broken, top priority, summed priority, count, the longest run."""
    top = min(plan.victims, key=_importance)
    return (
        plan.violations,
        top.priority,
        sum(victim.priority + (1 << 31) for victim in plan.victims),
        len(plan.victims),
        start_order(top).translate(_LATEST_FIRST),
        plan.node,
    )


def _importance(pod: Pod) -> tuple[int, str, str]:
    return -pod.priority, start_order(pod), pod.key


class _Earlier(NamedTuple):
    """Plans made earlier for a shape. Each holds until its row or a budget changes."""

    seen: int
    budgets: Budgets
    plans: dict[int, tuple[_Harm, Candidate]]


class Preemption:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._priorities: Counter[int] = Counter()  # of the pods on nodes
        cluster.on_pod.append(self._count)

    def candidates(self, pod: Pod, shape: Shape, demand: Demand | None) -> list[Candidate]:
        """One for each node where evictions would make room, the least harmful first."""
        if pod.priority <= min(self._priorities, default=pod.priority):
            return []
        return _candidates(pod, shape, demand, self._cluster)

    def _count(self, pod: Pod, info: NodeInfo, sign: int) -> None:
        self._priorities[pod.priority] += sign
        if not self._priorities[pod.priority]:
            del self._priorities[pod.priority]


def _candidates(pod: Pod, shape: Shape, demand: Demand | None, cluster: Cluster) -> list[Candidate]:
    filters = [each for each in shape.filters if not isinstance(each, Fixed)]
    budgets, known = Budgets(cluster), shape.scratch.get((pod.priority, demand))
    hopeful = cluster.columns.present.copy()
    failures, _ = first_failures(shape.filters, hopeful.nonzero()[0])
    for check, rows in zip(shape.filters, failures, strict=True):
        hopeful[rows] = check.curable
        if isinstance(check, Fixed):
            hopeful &= ~check.failing
    plans, changed = {}, None
    if known and all(each.local for each in filters):
        changed = cluster.log.since(known.seen, len(cluster.infos))
    if known and changed is not None and all(budgets[n] == was for n, was in known.budgets.items()):
        plans = known.plans
    else:
        changed = hopeful.nonzero()[0].tolist()
    for row in set(changed):
        plans.pop(row, None)
        if hopeful[row] and (
            plan := _Trial(pod, demand, filters, cluster.infos[row], budgets).best()
        ):
            plans[row] = harm(plan), plan
    shape.scratch[pod.priority, demand] = _Earlier(cluster.log.end, budgets, plans)
    return [plan for _, plan in sorted(plans.values())]


class _Trial:
    """One pod against one node."""

    def __init__(
        self,
        pod: Pod,
        demand: Demand | None,
        filters: list[Filter],
        info: NodeInfo,
        budgets: Budgets,
    ) -> None:
        self._demand, self._filters, self._host = demand, filters, info
        lower = [each for each in info.pods.values() if each.priority < pod.priority]
        self._lower = sorted(lower, key=_importance)
        self._violating = budgets.violating(self._lower)
        self._budgets = budgets
        self._shape_mattered = False

    def best(self) -> Candidate | None:
        plan = self._spare_most(self._lower) if self._lower else None
        if not self._shape_mattered:
            return plan
        # Sparing pods in order of importance can settle on a cache or NUMA node that is dear to
        # clear, so try each of them by itself as well.
        plans = [plan, *map(self._spare_most, self._confined())]
        return min(filter(None, plans), key=harm, default=None)

    def _spare_most(self, evictable: list[Pod]) -> Candidate | None:
        """Take all of them away, then put back each that can be, the protected ones first."""
        gone = PodSet(evictable)
        if not self._fits(gone):
            return None
        violating = self._violating
        if violating and evictable is not self._lower:
            violating = self._budgets.violating(evictable)
        doomed = sorted(evictable, key=lambda each: each.key not in violating)
        # With fewer CPUs free a kubelet may choose better, so sparing one pod can spare another.
        while (still := [pod for pod in doomed if not self._spare(pod, gone)]) != doomed:
            if not self._shape_mattered:
                break
            doomed = still
        victims = tuple(pod for pod in evictable if pod.key in gone.pods)
        violations = len(violating.intersection(gone.pods))
        return Candidate(self._host.name, victims, violations) if victims else None

    def _spare(self, pod: Pod, gone: PodSet) -> bool:
        gone.count(pod, -1)
        if not (spared := self._fits(gone)):
            gone.count(pod, +1)
        return spared

    def _fits(self, gone: PodSet) -> bool:
        for each in self._filters:
            if each.fails_on(self._host, gone):
                return False
        if self._demand and (ledger := self._host.ledger):
            for key in gone.pods:
                ledger = ledger.release(key)
            if isinstance(ledger.offer(self._demand), Refusal):
                self._shape_mattered = True
                return False
        return True

    def _confined(self) -> Iterator[list[Pod]]:
        """For each group of CPUs, the pods that hold some of it or a device by it, or nothing."""
        ledger, demand = self._host.ledger, self._demand
        assert ledger and demand
        size = max(need.cpus for need in demand.containers)
        machine, held = ledger.policy.machine, dict[str, int]()
        for key, grants in ledger.held.items():
            near = locality.nodes_of(machine, cpuset.union(grant.devices for grant in grants))
            held[key] = cpuset.union([*(g.cpus for g in grants), *locality.homes(machine, near)])
        for group in dict.fromkeys(g for level in machine.levels for g in level):
            if group.bit_count() >= size:
                yield [pod for pod in self._lower if (held.get(pod.key) or group) & group]
