"""Prefer the node whose resources would be used in the most equal shares."""

from collections.abc import Iterator

import numpy as np

from corefit.engine import amounts
from corefit.engine.amounts import REQUESTED, Usage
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
            usage = amounts.usages(self.columns)
            parts = [
                (usage(resource), amount)
                for resource, amount in wanted.items()
                if amounts.is_scored(resource, amount)
            ]
            usual = len(parts) == 2 and parts[0][0].has is parts[1][0].has is None
            yield _Pair(parts) if usual else _Balance(parts)


class _Balance(LocalScore):
    """One less the standard deviation of the shares, in the floating point of the original."""

    def __init__(self, parts: list[tuple[Usage, int]]) -> None:
        self._parts = parts

    def points(self, feasible: Rows) -> Ints:
        has = np.stack([usage.held(feasible) for usage, _ in self._parts])
        shares = has * np.stack(
            [usage.share(REQUESTED, wanted, feasible) for usage, wanted in self._parts]
        )
        count = np.maximum(has.sum(0), 1)
        deviation = np.sqrt((has * (shares - shares.sum(0) / count) ** 2).sum(0) / count)
        half_gap = (shares.max(0) - np.where(has, shares, 1).min(0)) / 2
        imbalance = np.where(count == 2, half_gap, deviation)
        return np.asarray((1 - imbalance) * MAX_SCORE, np.int32)

    def points_on(self, host: Host) -> int:
        return int(self.points(np.array([host.row]))[0])


class _Pair(_Balance):
    """The same for two resources that every node has: the deviation is half the gap."""

    def points(self, feasible: Rows) -> Ints:
        (one, of_one), (other, of_other) = self._parts
        gap = one.share(REQUESTED, of_one, feasible)
        gap -= other.share(REQUESTED, of_other, feasible)
        np.abs(gap, out=gap)
        # Halving is exact, so this is (1 - gap / 2) * 100 to the last bit, in place.
        gap -= 2.0
        gap *= -MAX_SCORE / 2
        return gap.astype(np.int32)

    def points_on(self, host: Host) -> int:
        (one, of_one), (other, of_other) = self._parts
        gap = abs(
            (one.share_on(REQUESTED, of_one, host) or 0)
            - (other.share_on(REQUESTED, of_other, host) or 0)
        )
        return int((1 - gap / 2) * MAX_SCORE)
