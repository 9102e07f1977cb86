"""Which node would pin a pod best.

Columns of free CPUs bound each node's span from below. Only the node that looks best is asked for
an offer; if the offer is worse than it looked, the node is marked down and the next is asked.
"""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Offer, Refusal
from corefit.engine.bounded import Memo
from corefit.engine.cluster import Cluster
from corefit.engine.columns import ALL, Facet, Ints, Rows
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine
from corefit.objects.demand import Demand

# A node's merit is minus its cost. The cost packs these fields, the weightiest first:
#   NUMA nodes, sockets, caches | is empty, the hole left, free CPUs
_SPAN_BITS = 10
_SNUG_BITS = 29
_CPU_BITS = 14
_UNPINNED = -1 << 60  # the node would run the pod, but on shared CPUs or who knows where
_REFUSED = -1 << 61
_OUT = -1 << 62


def pins(ledger: Ledger) -> bool:
    settings = ledger.policy.settings
    return settings.policy == "cachefit" or settings.cpu_policy == "static"


class _Space:
    """For each row and level, the free CPUs in its roomiest group, its roomiest two, and so on."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._seen: int | None = None
        self.reach = [np.zeros((1, 0), np.int16) for _ in range(3)]
        self.state = np.zeros(0, np.int8)  # 0 if it does not pin, 1 if in use, 2 if empty

    def catch_up(self) -> None:
        hosts, log = self._cluster.hosts, self._cluster.log
        changed = log.since(self._seen, len(hosts))
        self._seen = log.end
        if more := len(hosts) - len(self.state):
            self.state = np.pad(self.state, (0, more))
            self.reach = [np.pad(level, ((0, 0), (0, more))) for level in self.reach]
        for row in range(len(hosts)) if changed is None else set(changed):
            ledger = hosts[row].ledger
            if ledger is None or not pins(ledger):
                self.state[row] = 0
                continue
            machine, free = ledger.policy.machine, ledger.free
            self.state[row] = 1 + (free | ledger.policy.reserved == machine.online)
            for index, reach in enumerate(_reach(machine.levels, free)):
                if (spare := len(self.reach[index]) - len(reach)) < 0:
                    self.reach[index] = np.pad(self.reach[index], ((0, -spare), (0, 0)), "edge")
                self.reach[index][:, row] = reach + reach[-1:] * spare


def _reach(levels: tuple[tuple[CpuSet, ...], ...], free: CpuSet) -> list[list[int]]:
    counts = (sorted([(group & free).bit_count() for group in level]) for level in levels)
    return [list(accumulate(reversed(level))) for level in counts]


class Pinning:
    def __init__(self, cluster: Cluster, cached: bool) -> None:
        self.cluster = cluster
        self.space = _Space(cluster)
        # Rows with the same value here get the same offer.
        self.alike = Facet(
            cluster.hosts, cluster.log, lambda h: h.ledger and (h.ledger.policy, h.ledger.room)
        )
        self._fits = Memo(128 if cached else 0)

    def fits(self, demand: Demand) -> "Fits":
        fits = self._fits.recall(demand, lambda: Fits(self, demand))
        fits.catch_up()
        return fits

    def refusals(self, demand: Demand, rows: Ints) -> Iterator[tuple[Refusal, Ints]]:
        """Ask about every one of the rows, and yield each refusal with the rows that give it."""
        alike = self.alike.values[rows]
        order = alike.argsort(kind="stable")
        for group in np.split(rows[order], np.diff(alike[order]).nonzero()[0] + 1):
            ledger = self.cluster.hosts[group[0]].ledger if len(group) else None
            if ledger and isinstance(answer := ledger.offer(demand), Refusal):
                yield answer, group


class Fits:
    """How well each row suits one demand: at best, until it has been asked."""

    def __init__(self, pinning: Pinning, demand: Demand) -> None:
        self._pinning, self._cluster, self._demand = pinning, pinning.cluster, demand
        self._sizes = [need.cpus for need in demand.containers if need.cpus]
        self._merit: NDArray[np.int64] = np.zeros(0, np.int64)
        self._seen: int | None = None

    def catch_up(self) -> None:
        log, size = self._cluster.log, len(self._cluster.hosts)
        changed = log.since(self._seen, size // 2)
        self._seen = log.end
        if changed is None or size != len(self._merit):
            self._merit = self._at_best(ALL)
        elif changed:
            rows = np.array(changed, np.intp)
            self._merit[rows] = self._at_best(rows)

    def _at_best(self, rows: Rows) -> NDArray[np.int64]:
        space = self._pinning.space
        space.catch_up()
        state = space.state[rows]
        if not self._sizes:
            return np.full(len(state), _UNPINNED, np.int64)
        cost = np.zeros(len(state), np.int64)
        for level in space.reach:
            reach = level[:, rows]
            groups = sum((reach < min(size, 1 << _CPU_BITS)).sum(0) + 1 for size in self._sizes)
            cost = cost << _SPAN_BITS | np.minimum(groups, (1 << _SPAN_BITS) - 1)
        size, free = min(max(self._sizes), 1 << _CPU_BITS), reach[-1]
        cost = ((cost << 1 | (state == 2)) << _CPU_BITS | _hole(reach, size)) << _CPU_BITS | free
        return np.where(state == 0, _UNPINNED, np.where(free < size, _REFUSED, -cost))

    def best_pinned(self, preferences: Ints, any_preferences: bool) -> tuple[int, Offer] | None:
        """The best row that pins: least span, then the pod's preferences, then the snuggest."""
        feasible = preferences >= 0
        while True:
            merit = np.where(feasible, self._merit, _OUT)
            if any_preferences:
                span = -merit >> _SNUG_BITS
                wishes = np.where(span == span.min(), preferences, -1)
                merit[wishes < wishes.max()] = _OUT
            row = self._cluster.columns.first_highest(merit)
            if merit[row] <= _UNPINNED:
                return None
            if offer := self._confirmed(row):
                return row, offer

    def best_admitting(self, totals: Ints) -> tuple[int, Offer | None] | None:
        """The highest total among the rows whose policy, if they have one, admits the pod."""
        while True:
            open_totals = np.where(self._merit > _REFUSED, totals, -1)
            row = self._cluster.columns.first_highest(open_totals)
            if open_totals[row] < 0:
                return None
            if self._cluster.hosts[row].ledger is None:
                return row, None
            if offer := self._confirmed(row):
                return row, offer

    def _confirmed(self, row: int) -> Offer | None:
        """The row's offer, if it is as good as it looked. If not, rows like it are marked down."""
        ledger = self._cluster.hosts[row].ledger
        assert ledger is not None
        answer, looked = ledger.offer(self._demand), int(self._merit[row])
        if isinstance(answer, Refusal):
            merit = _REFUSED
        else:
            snug = -looked & ((1 << _SNUG_BITS) - 1)
            merit = -(_packed_span(ledger.policy.machine, answer) << _SNUG_BITS | snug)
            if merit >= looked:
                return answer
        alike = self._pinning.alike.values
        self._merit[alike == alike[row]] = merit
        return None


def _hole(reach: Ints, size: int) -> Ints:
    """CPUs left over after taking the roomiest caches whole, and the rest from the tightest."""
    whole = reach < size
    rest = size - (reach * whole).max(0)
    free = reach.copy()
    free[1:] -= reach[:-1]
    left: Ints = np.where(whole | (free < rest), (1 << _CPU_BITS) - 1, free - rest).min(0)
    return left


def _packed_span(machine: Machine, offer: Offer) -> int:
    """The spans of a pod's containers, added up."""
    packed = 0
    spans = [machine.span(grant.cpus) for grant in offer.grants]
    for level in zip(*spans, strict=True):
        packed = packed << _SPAN_BITS | min(sum(level), (1 << _SPAN_BITS) - 1)
    return packed
