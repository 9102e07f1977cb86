"""Which node would pin a pod best.

Free CPUs bound each node's fit from above. Only the node that looks best is asked for an offer.
If the offer is worse than it looked, the node is marked down and the next is asked.
"""

from collections.abc import Callable, Iterator

import numpy as np

from corefit.allocator.offer import Offer, Refusal
from corefit.allocator.peak import peak
from corefit.engine.framework.rule import Narrow
from corefit.engine.state.bounded import Memo
from corefit.engine.state.cluster import Cluster
from corefit.engine.state.columns import CodedColumn, Ints, Mask
from corefit.engine.topology import fit
from corefit.objects.demand import Demand


class Topology:
    def __init__(self, cluster: Cluster, cached: bool) -> None:
        self.cluster = cluster
        # Rows that have the same value here get the same offer.
        self.alike = CodedColumn(
            cluster.infos, cluster.log, lambda n: n.ledger and (n.ledger.policy, n.ledger.room)
        )
        self._fits = Memo(128 if cached else 0)

    def fits(self, demand: Demand, narrow: Narrow | None = None) -> "Fits":
        fits = self._fits.recall((demand, narrow), lambda: Fits(self, demand, narrow))
        fits.catch_up()
        return fits

    def decides(self, demand: Demand) -> bool:
        """Whether the pod's node is chosen by its fit, and not by kube-scheduler's totals."""
        return demand.pinned or (demand.has_devices and self.fits(demand).any_aligns)

    def refusals(self, demand: Demand, rows: Ints) -> Iterator[tuple[Refusal, Ints]]:
        """Ask about every one of the rows, and yield each refusal with the rows that give it."""
        for group in grouped(self.alike.values[rows]):
            ledger = self.cluster.infos[rows[group[0]]].ledger
            if ledger and isinstance(answer := ledger.offer(demand), Refusal):
                yield answer, rows[group]


def grouped(values: Ints) -> list[Ints]:
    """The positions of each distinct value."""
    order = values.argsort(kind="stable")
    return np.split(order, np.diff(values[order]).nonzero()[0] + 1) if len(values) else []


class Fits:
    """How well each row suits one demand: at best, until the row has been asked."""

    def __init__(self, topology: Topology, demand: Demand, narrow: Narrow | None) -> None:
        self._narrow = narrow
        self._topology, self._cluster, self._demand = topology, topology.cluster, demand
        sizes = tuple(need.cpus for need in demand.containers if need.cpus)
        self._devices = devices = peak(demand.containers).devices
        self._at_best = self._cluster.columns.of_node_infos(
            ("fit", sizes, devices), lambda info: fit.at_best(info.ledger, sizes, devices)
        )
        self._fits: Ints = np.zeros(0, np.int64)
        self._seen: int | None = None

    def catch_up(self) -> None:
        log, at_best = self._cluster.log, self._at_best.values
        changed = log.since(self._seen, len(at_best) // 2)
        self._seen = log.end
        if changed is None or len(at_best) != len(self._fits):
            self._fits = at_best.copy()
        elif changed:
            rows = np.array(changed, np.intp)
            self._fits[rows] = at_best[rows]

    @property
    def any_aligns(self) -> bool:
        """Whether some node knows where the pod's devices would be."""
        return bool((self._at_best.values > fit.UNPINNED).any())

    def best_pinned(
        self, feasible: Mask, stated: Ints | None, default: Ints | None, totals: Callable[[], Ints]
    ) -> tuple[int, Offer | None] | None:
        """By the pod's stated preferences, then its span, default spreading, and the snuggest.

        Where none of the nodes that it prefers would pin it, the usual totals choose among them.
        """
        while True:
            fits = np.where(feasible, self._fits, fit.REFUSED)
            if stated is not None:
                _keep_best(fits, stated, among=fits > fit.REFUSED)
            row = self._cluster.columns.first_highest(fits)
            if fits[row] == fit.REFUSED:
                return None
            if fits[row] == fit.UNPINNED:
                if found := self.best_admitting(np.where(fits == fit.UNPINNED, totals(), -1)):
                    return found
                continue
            if default is not None:
                spans = -fits >> fit.BELOW_SPAN
                _keep_best(fits, default, among=spans == spans[row])
                row = self._cluster.columns.first_highest(fits)
            if offer := self._confirmed(row):
                return row, offer

    def best_admitting(self, totals: Ints) -> tuple[int, Offer | None] | None:
        """The highest total among the rows whose policy, if they have one, admits the pod."""
        while True:
            open_totals = np.where(self._fits > fit.REFUSED, totals, -1)
            row = self._cluster.columns.first_highest(open_totals)
            if open_totals[row] < 0:
                return None
            if self._cluster.infos[row].ledger is None:
                return row, None
            if offer := self._confirmed(row):
                return row, offer

    def _confirmed(self, row: int) -> Offer | None:
        """The row's offer, if it is as good as it looked. If not, rows like it are marked down."""
        ledger = self._cluster.infos[row].ledger
        assert ledger is not None
        narrow = self._narrow
        demand, far = narrow.on(self._cluster.infos[row]) if narrow else (self._demand, 0)
        answer, looked = ledger.offer(demand), int(self._fits[row])
        if isinstance(answer, Refusal):
            actual = fit.REFUSED
        elif (actual := fit.of_offer(ledger, answer, self._devices, looked, far)) >= looked:
            return answer
        alike = self._topology.alike.values
        # Nodes whose ledgers are alike may differ in what a rule would reserve there.
        self._fits[row if narrow else alike == alike[row]] = actual
        return None


def _keep_best(fits: Ints, points: Ints, among: Mask) -> None:
    """Rule out all rows but those with the most points among some."""
    points = np.where(among, points, -1 << 62)
    fits[points < points[points.argmax()]] = fit.REFUSED
