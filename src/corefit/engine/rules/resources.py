"""A pod's requests must fit what a node has left. Of those that do, a strategy prefers some."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from corefit.engine import amounts
from corefit.engine.amounts import Use
from corefit.engine.checks import MAX_SCORE, Check, Filter, LocalScore, Rule
from corefit.engine.columns import Columns, Ints, Mask, Rows
from corefit.engine.host import Host, Load
from corefit.objects.containers import is_extended
from corefit.objects.pod import Pod

_Numbers = TypeVar("_Numbers", int, Ints)


class NodeResourcesFit(Rule):
    name = "NodeResourcesFit"
    weight = 1

    def checks(self, pod: Pod) -> Iterator[Check]:
        wanted = {r: n for r, n in pod.spec.requests.items() if n and not self._ignores(r)}
        yield _Fits(self.columns, wanted)
        scored = pod.spec.scored_requests
        uses = [
            (weight, amounts.use(self.columns, resource, scored.get(resource, 0), True))
            for resource, weight in self.profile.scored_resources
            if amounts.is_scored(resource, scored.get(resource, 0))
        ]
        if self.profile.strategy == "RequestedToCapacityRatio":
            yield _OnCurve(uses, len(self.cluster.hosts), self._curve)
        else:
            least = self.profile.strategy == "LeastAllocated"
            yield _Allocated(uses, len(self.cluster.hosts), least)

    def _ignores(self, resource: str) -> bool:
        names = (resource, resource.partition("/")[0])
        return is_extended(resource) and not self.profile.ignored_resources.isdisjoint(names)

    @cached_property
    def _curve(self) -> Ints:
        """The points for each whole percentage of use."""
        corners = [(use, score * MAX_SCORE // 10) for use, score in self.profile.curve]
        points = [corners[0][1]] * (corners[0][0] + 1)
        for (x0, y0), (x1, y1) in pairwise(corners):
            points += [y0 + int((y1 - y0) * step / (x1 - x0)) for step in range(1, x1 - x0 + 1)]
        return np.array(points + points[-1:] * (101 - len(points)))


class _Fits(Filter):
    def __init__(self, columns: Columns, wanted: dict[str, int]) -> None:
        self._wanted = wanted
        self._needs = [
            (resource, min(amount, amounts.HUGE + 1), amounts.spare(columns, resource))
            for resource, amount in (wanted | {"pods": 1}).items()
        ]

    def fails(self, rows: Rows) -> Mask:
        first, *rest = (spare.values[rows] < amount for _, amount, spare in self._needs)
        for lacking in rest:
            first |= lacking
        return first

    def fails_on(self, host: Host, gone: Load) -> bool:
        size, used, freed = host.node.allocatable, host.requested, gone.requested
        for resource, amount in self._wanted.items():
            if amount > min(amounts.HUGE, size.get(resource, 0) - used[resource] + freed[resource]):
                return True
        return len(host.pods) - len(gone.pods) >= size.get("pods", 0)

    def reasons(self, failing: Ints) -> Iterator[tuple[str, Ints]]:
        for resource, amount, spare in self._needs:
            reason = "Too many pods" if resource == "pods" else f"Insufficient {resource}"
            yield reason, failing[spare.values[failing] < amount]


class _Allocated(LocalScore):
    """The weighted mean of the shares left free, or of those in use, over what a node has."""

    def __init__(self, uses: list[tuple[int, Use]], size: int, least: bool) -> None:
        self._uses, self._size, self._least = uses, size, least

    def _share(self, used: _Numbers, capacity: _Numbers) -> _Numbers:
        return (capacity - used if self._least else used) * MAX_SCORE

    def points(self, feasible: Rows) -> Ints:
        total = weights = np.zeros(self._size, np.int8)[feasible]
        for weight, use in self._uses:
            used, capacity = use.over(feasible)
            total = total + weight * (self._share(used, capacity) // np.maximum(capacity, 1))
            weights = weights + weight * (capacity > 0)
        return total // np.maximum(weights, 1)

    def points_on(self, host: Host) -> int:
        total = weights = 0
        for weight, use in self._uses:
            used, capacity = use.on(host)
            if capacity:
                total += weight * (self._share(used, capacity) // capacity)
                weights += weight
        return total // (weights or 1)


class _OnCurve(LocalScore):
    """The weighted mean of a curve's points, rounded. A resource that scores 0 is left out."""

    def __init__(self, uses: list[tuple[int, Use]], size: int, curve: Ints) -> None:
        self._uses, self._size, self._curve = uses, size, curve

    def points(self, feasible: Rows) -> Ints:
        total = weights = np.zeros(self._size, np.int64)[feasible]
        for weight, use in self._uses:
            used, capacity = use.over(feasible)
            points = self._curve[used * 100 // np.maximum(capacity, 1)] * (capacity > 0)
            total, weights = total + weight * points, weights + weight * (points > 0)
        rounded: Ints = (2 * total + weights) // np.maximum(2 * weights, 1)
        return rounded

    def points_on(self, host: Host) -> int:
        return int(self.points(np.array([host.row]))[0])
