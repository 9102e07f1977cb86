"""Disruption budgets."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from corefit.engine.state.bounded import Log
from corefit.engine.state.cluster import Cluster
from corefit.engine.state.node_info import NodeInfo
from corefit.engine.state.pod_counts import PodCount, PodSelector
from corefit.engine.state.selector_index import SelectorIndex
from corefit.objects.meta import ApiObject
from corefit.objects.pod import Pod
from corefit.objects.policies import Budget


@dataclass(slots=True, eq=False)
class Allowance:
    """What one budget allows at present."""

    budget: Budget
    selected: PodSelector
    covered: PodCount
    running: PodCount | None  # only for a budget from a manifest, which has no status
    disruptions: int = 0

    def covers(self, pod: Pod) -> bool:
        counted = pod.name in self.budget.status.disrupted_pods
        return bool(pod.labels) and not counted and self.selected.include(pod)


class Budgets:
    """It is idle until a preemption first asks, so that other clusters do not pay for it."""

    def __init__(self, cluster: Cluster) -> None:
        self.log = Log()  # the rows whose pods have come to be more protected, or less
        self._cluster = cluster
        self._namespaces: set[str] = set()  # those whose budgets are being followed
        self._allowances: dict[str, Allowance] = {}
        self._index = SelectorIndex[Allowance]()
        cluster.on_object.append(self._object_changed)
        cluster.on_pod.append(self._pod_moved)

    def covering(self, pod: Pod) -> list[Allowance]:
        if pod.namespace not in self._namespaces:
            if not (budgets := self._cluster.store.all(Budget, pod.namespace)):
                return []
            self._namespaces.add(pod.namespace)
            for budget in budgets:
                self._follow(budget)
        return [each for each in self._index.near(pod) if each.covers(pod)]

    def violating(self, pods: Iterable[Pod]) -> set[str]:
        """The keys of those that a budget forbids, were they all evicted in this order."""
        spent: Counter[Allowance] = Counter()
        keys = set()
        for pod in pods:
            for allowance in self.covering(pod):
                spent[allowance] += 1
                if spent[allowance] > allowance.disruptions:
                    keys.add(pod.key)
        return keys

    def spend(self, victim: Pod) -> None:
        """Charge an eviction to its budgets, as their controller would."""
        for allowance in self.covering(victim):
            budget, left = allowance.budget, max(0, allowance.disruptions - 1)
            status = replace(budget.status, disruptions_allowed=left)
            self._cluster.set_object(budget.kind, budget.key, replace(budget, status=status))

    def _follow(self, budget: Budget) -> Allowance | None:
        # To kube-scheduler, unlike the eviction API, an empty selector covers no pod.
        if not (budget.spec.selector and (selector := budget.spec.selector.requirements)):
            return None
        selected, count = (
            PodSelector(frozenset([budget.namespace]), selector),
            self._cluster.pod_index.pod_count,
        )
        stated = budget.status.disruptions_allowed is not None
        running = None if stated else count(selected._replace(terminating=False))
        allowance = self._allowances[budget.key] = Allowance(
            budget, selected, count(selected), running
        )
        allowance.disruptions = _disruptions(allowance)
        self._index.add(allowance, selected.namespaces, selector)
        return allowance

    def _object_changed(self, old: ApiObject | None, new: ApiObject | None) -> None:
        if not isinstance(budget := new or old, Budget):
            return
        if was := self._allowances.pop(budget.key, None):
            self._index.remove(was)
            self._log_rows(was)
        budgets = self._cluster.store.all(Budget, budget.namespace)
        if not budgets:
            self._namespaces.discard(budget.namespace)
        elif budget.namespace in self._namespaces:
            if new and (now := self._follow(budget)):
                self._log_rows(now)
        elif not old and len(budgets) == 1:
            self.log.forget()  # Any pod in the namespace may have been seen unprotected.

    def _pod_moved(self, pod: Pod, info: NodeInfo, sign: int) -> None:
        for each in self._index.near(pod) if self._allowances else ():
            if each.running and (disruptions := _disruptions(each)) != each.disruptions:
                each.disruptions = disruptions
                self._log_rows(each)

    def _log_rows(self, allowance: Allowance) -> None:
        for row in allowance.covered.by_row:
            self.log.append(row)


def _disruptions(allowance: Allowance) -> int:
    return allowance.budget.allows(allowance.running.by_row.total() if allowance.running else 0)
