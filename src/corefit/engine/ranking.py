"""A shape's total on every node, repaired from the change log instead of computed afresh."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from corefit.engine.checks import Even, Filter, Fixed, LocalScore, Score
from corefit.engine.cluster import Cluster
from corefit.engine.columns import ALL, Ints, Mask, Rows
from corefit.engine.host import NOBODY

INFEASIBLE = -1
# Up to this many rows, plain Python is quicker than NumPy's overhead.
_FEW = 6


@dataclass(slots=True)
class CacheStats:
    hits: int = 0  # lookups of a shape
    misses: int = 0
    kept: int = 0  # results, one to a shape and node
    discarded: int = 0


class Ranking:
    def __init__(
        self,
        cluster: Cluster,
        filters: Sequence[Filter],
        scores: Sequence[tuple[int, Score]],
        stats: CacheStats,
    ) -> None:
        self._cluster, self._stats = cluster, stats
        self._barred = cluster.columns.absent
        self._filters: list[Filter] = []
        self._live_filters: list[Filter] = []
        for each in filters:
            if isinstance(each, Fixed):
                self._barred = self._barred | each.failing
            else:
                (self._filters if each.local else self._live_filters).append(each)
        self._scores = [(w, s) for w, s in scores if isinstance(s, LocalScore)]
        self.live_scores = [(w, s) for w, s in scores if not isinstance(s, LocalScore | Even)]
        self._totals: Ints = np.empty(len(self._barred), np.int32)  # until first asked for
        self._seen: int | None = None

    def __len__(self) -> int:
        return len(self._totals)

    def totals(self, refused: Mask | None = None) -> Ints:
        """Each row's total, less what all get alike, or `INFEASIBLE`. Not to be written to."""
        self._repair()
        if not (self._live_filters or self.live_scores) and refused is None:
            return self._totals
        failing = [each.fails(ALL) for each in self._live_filters]
        if refused is not None:
            failing.append(refused)
        totals = self._totals.copy()
        if failing:
            totals |= -reduce(or_, failing).view(np.int8)  # all ones, INFEASIBLE, with no branch
        if self.live_scores and len(rows := (totals >= 0).nonzero()[0]):
            points = totals.take(rows)
            for weight, each in self.live_scores:
                points += weight * each.points(rows)
            totals[rows] = points
        return totals

    def _repair(self) -> None:
        log, size = self._cluster.log, len(self._totals)
        changed = log.since(self._seen, max(_FEW, size // 2))
        if self._seen is not None:
            stale = size if changed is None else min(size, len(changed))
            self._stats.discarded += stale
            self._stats.kept += size - stale
        self._seen = log.end
        if changed is None and np.count_nonzero(self._barred) <= size // 2:
            self._totals = self._computed(ALL)
        elif changed is None:
            rows = (~self._barred).nonzero()[0]
            self._totals.fill(INFEASIBLE)
            self._totals[rows] = self._computed(rows)
        elif len(changed) > _FEW:
            rows = np.fromiter(changed, np.intp, len(changed))
            self._totals[rows] = self._computed(rows)
        else:
            for row in changed:
                if not self._barred[row]:
                    self._totals[row] = self._total_on(row)

    def _computed(self, rows: Rows) -> Ints:
        failing = self._barred[rows]
        for each in self._filters:
            failing = failing | each.fails(rows)
        totals = np.zeros(len(failing), np.int32)
        for weight, score in self._scores:
            totals += score.points(rows) if weight == 1 else weight * score.points(rows)
        totals[failing] = INFEASIBLE
        return totals

    def _total_on(self, row: int) -> int:
        host, total = self._cluster.hosts[row], 0
        for each in self._filters:
            if each.fails_on(host, NOBODY):
                return INFEASIBLE
        for weight, score in self._scores:
            total += weight * score.points_on(host)
        return total
