"""The total of some local checks on every node, repaired from the change log."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corefit.engine.framework.rule import Filter, LocalScore
from corefit.engine.state.cluster import Cluster
from corefit.engine.state.columns import ALL, Ints, Rows
from corefit.engine.state.node_info import NO_PODS

# No score lifts this to 0, and two of them still add up within 32 bits.
INFEASIBLE = -1 << 30
# Up to this many rows, plain Python is quicker than NumPy's overhead.
_FEW = 6


@dataclass(slots=True)
class CacheStats:
    hits: int = 0  # lookups of a shape
    misses: int = 0
    kept: int = 0  # results, one to a ranking and node
    discarded: int = 0


class Ranking:
    def __init__(
        self,
        cluster: Cluster,
        filters: Sequence[Filter],
        scores: Sequence[tuple[int, LocalScore]],
        stats: CacheStats,
    ) -> None:
        self._cluster, self._filters, self._scores, self._stats = cluster, filters, scores, stats
        self._totals: Ints = np.zeros(0, np.int32)
        self._seen: int | None = None

    def totals(self) -> Ints:
        """Each row's total, or `INFEASIBLE`. The array must not be written to."""
        log, size = self._cluster.log, len(self._cluster.infos)
        changed = log.since(self._seen, max(_FEW, size // 4))
        if self._seen is not None:
            stale = size if changed is None else min(size, len(changed))
            self._stats.discarded += stale
            self._stats.kept += size - stale
        self._seen = log.end
        if changed is None or size != len(self._totals):
            self._totals = self._computed(ALL, size)
        elif len(changed) > _FEW:
            rows = np.fromiter(changed, np.intp, len(changed))
            self._totals[rows] = self._computed(rows, len(rows))
        else:
            for row in changed:
                self._totals[row] = self._total_on(row)
        return self._totals

    def _computed(self, rows: Rows, size: int) -> Ints:
        totals = np.zeros(size, np.int32)
        for weight, score in self._scores:
            totals += score.points(rows) if weight == 1 else weight * score.points(rows)
        for each in self._filters:
            if len(failing := each.fails(rows).nonzero()[0]):
                totals[failing] = INFEASIBLE
        return totals

    def _total_on(self, row: int) -> int:
        info, total = self._cluster.infos[row], 0
        for each in self._filters:
            if each.fails_on(info, NO_PODS):
                return INFEASIBLE
        for weight, score in self._scores:
            total += weight * score.points_on(info)
        return total
