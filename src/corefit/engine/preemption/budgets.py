"""Disruption budgets."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from corefit.engine.state.cluster import Cluster
from corefit.engine.state.pod_counts import PodSelector
from corefit.objects.pod import Pod
from corefit.objects.policies import Budget
from corefit.objects.selectors import Selector, matches


class _Allowed(NamedTuple):
    budget: Budget
    selector: Selector
    disruptions: int

    def covers(self, pod: Pod) -> bool:
        counted = pod.name in self.budget.status.disrupted_pods
        return bool(pod.labels) and not counted and matches(self.selector, pod.labels)


class Budgets(dict[str, list[_Allowed]]):
    """What each namespace's budgets allow at one moment, looked up as needed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def __missing__(self, namespace: str) -> list[_Allowed]:
        return self.setdefault(namespace, list(self._allowances(namespace)))

    def _allowances(self, namespace: str) -> Iterator[_Allowed]:
        for budget in self._cluster.store.all(Budget, namespace):
            # To kube-scheduler, unlike the eviction API, an empty selector covers no pod.
            if budget.spec.selector and (selector := budget.spec.selector.requirements):
                allowed = budget.status.disruptions_allowed
                if allowed is None:
                    peers = PodSelector(frozenset([namespace]), selector, terminating=False)
                    allowed = _allowed(
                        budget, self._cluster.pod_index.pod_count(peers).by_row.total()
                    )
                yield _Allowed(budget, selector, allowed)

    def violating(self, pods: Iterable[Pod]) -> set[str]:
        """The keys of those that a budget forbids, were they all evicted in this order."""
        spent: dict[int, int] = {}
        keys = set()
        for pod in pods:
            for allowance in self[pod.namespace]:
                if allowance.covers(pod):
                    spent[id(allowance)] = spent.get(id(allowance), 0) + 1
                    if spent[id(allowance)] > allowance.disruptions:
                        keys.add(pod.key)
        return keys


def spend(cluster: Cluster, victim: Pod) -> None:
    """Charge an eviction to its budgets, as their controller would."""
    for allowance in Budgets(cluster)[victim.namespace]:
        if allowance.covers(victim):
            budget, left = allowance.budget, max(0, allowance.disruptions - 1)
            status = replace(budget.status, disruptions_allowed=left)
            cluster.set_object(budget.kind, budget.key, replace(budget, status=status))


def _allowed(budget: Budget, running: int) -> int:
    """For a budget from a manifest, which has no status: take every running pod as healthy."""

    def count(amount: int | str) -> int:
        return amount if isinstance(amount, int) else math.ceil(int(amount[:-1]) * running / 100)

    if budget.spec.max_unavailable is not None:
        return count(budget.spec.max_unavailable)
    return max(0, running - count(budget.spec.min_available or 0))
