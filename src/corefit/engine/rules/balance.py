"""Prefer the node whose resources would be used in the most equal shares."""

from collections.abc import Iterator

import numpy as np

from corefit.engine import amounts
from corefit.engine.amounts import Use
from corefit.engine.checks import MAX_SCORE, Check, LocalScore, Rule
from corefit.engine.columns import Ints, Rows
from corefit.engine.host import Host
from corefit.objects.pod import Pod


class NodeResourcesBalancedAllocation(Rule):
    name = "NodeResourcesBalancedAllocation"
    weight = 1

    def checks(self, pod: Pod) -> Iterator[Check]:
        wanted = {r: pod.spec.requests.get(r, 0) for r in self.profile.balanced_resources}
        if any(wanted.values()):
            scored = [(r, n) for r, n in wanted.items() if amounts.is_scored(r, n)]
            uses = [amounts.use(self.columns, r, n, with_stand_ins=False) for r, n in scored]
            yield _Pair(uses) if len(uses) == 2 else _Balance(uses)


class _Balance(LocalScore):
    """One less the standard deviation of the shares, in the floating point of the original."""

    def __init__(self, uses: list[Use]) -> None:
        self._uses = uses

    def points(self, feasible: Rows) -> Ints:
        used, capacity = np.stack([use.over(feasible) for use in self._uses], axis=1)
        has, shares = capacity > 0, used / np.maximum(capacity, 1)
        count = np.maximum(has.sum(0), 1)
        deviation = np.sqrt((has * (shares - shares.sum(0) / count) ** 2).sum(0) / count)
        half_gap = (shares.max(0) - np.where(has, shares, 1).min(0)) / 2
        imbalance = np.where(count == 2, half_gap, deviation)
        return np.asarray((1 - imbalance) * MAX_SCORE, np.int64)

    def points_on(self, host: Host) -> int:
        return int(self.points(np.array([host.row]))[0])


class _Pair(_Balance):
    """The same for two resources, as is usual: the deviation is half the gap."""

    def points(self, feasible: Rows) -> Ints:
        (a, all_a), (b, all_b) = (use.over(feasible) for use in self._uses)
        gap = np.abs(a / np.maximum(all_a, 1) - b / np.maximum(all_b, 1))
        gap[np.minimum(all_a, all_b) == 0] = 0
        points: Ints = ((1 - gap / 2) * MAX_SCORE).astype(np.int64)
        return points

    def points_on(self, host: Host) -> int:
        (a, all_a), (b, all_b) = self._uses[0].on(host), self._uses[1].on(host)
        gap = abs(float(a) / all_a - float(b) / all_b) if all_a and all_b else 0
        return int((1 - gap / 2) * MAX_SCORE)
