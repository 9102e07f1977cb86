"""Which node would pin a pod best.

Free CPUs bound each node's merit from above. Only the node that looks best is asked for an offer;
if the offer is worse than it looked, the node is marked down and the next is asked.
"""

from collections.abc import Iterator

import numpy as np

from corefit.allocator.offer import Offer, Refusal
from corefit.engine import merit
from corefit.engine.bounded import Memo
from corefit.engine.cluster import Cluster
from corefit.engine.columns import Facet, Ints
from corefit.objects.demand import Demand

_OUT = merit.REFUSED << 1


class Pinning:
    def __init__(self, cluster: Cluster, cached: bool) -> None:
        self.cluster = cluster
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
        sizes = tuple(need.cpus for need in demand.containers if need.cpus)
        self._at_best = self._cluster.columns.of_hosts(
            ("merit", sizes), lambda host: merit.at_best(host.ledger, sizes)
        )
        self._merit: Ints = np.zeros(0, np.int64)
        self._seen: int | None = None

    def catch_up(self) -> None:
        log, at_best = self._cluster.log, self._at_best.values
        changed = log.since(self._seen, len(at_best) // 2)
        self._seen = log.end
        if changed is None or len(at_best) != len(self._merit):
            self._merit = at_best.copy()
        elif changed:
            rows = np.array(changed, np.intp)
            self._merit[rows] = at_best[rows]

    def best_pinned(self, preferences: Ints, any_preferences: bool) -> tuple[int, Offer] | None:
        """The best row that pins: least span, then the pod's preferences, then the snuggest."""
        feasible = preferences >= 0
        while True:
            merits = np.where(feasible, self._merit, _OUT)
            if any_preferences:
                span = -merits >> merit.SNUG_BITS
                wishes = np.where(span == span.min(), preferences, -1)
                merits[wishes < wishes.max()] = _OUT
            row = self._cluster.columns.first_highest(merits)
            if merits[row] <= merit.UNPINNED:
                return None
            if offer := self._confirmed(row):
                return row, offer

    def best_admitting(self, totals: Ints) -> tuple[int, Offer | None] | None:
        """The highest total among the rows whose policy, if they have one, admits the pod."""
        while True:
            open_totals = np.where(self._merit > merit.REFUSED, totals, -1)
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
            actual = merit.REFUSED
        elif (actual := merit.of_offer(ledger.policy.machine, answer, looked)) >= looked:
            return answer
        alike = self._pinning.alike.values
        self._merit[alike == alike[row]] = actual
        return None
