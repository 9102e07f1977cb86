"""Every node's answer to some claims. Pods whose claims are alike share them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from corefit.engine.framework.decisions import Reason
from corefit.engine.framework.rule import MAX_SCORE, Filter, Score
from corefit.engine.rules.claims.holdings import DEVICES, Holdings
from corefit.engine.rules.claims.pools import NodeDevices
from corefit.engine.rules.claims.search import MOST_STEPS, Stock
from corefit.engine.rules.claims.shortfalls import shortfall
from corefit.engine.rules.claims.wishes import GAVE_UP, NO_DEVICES, Answer, Unserved, Wishes
from corefit.engine.state.cluster import Cluster
from corefit.engine.state.columns import Column, Ints, Mask, Rows
from corefit.engine.state.node_info import NodeInfo, PodSet

# Once the search has given up on this many nodes, it spends only a few steps on each of the others.
_MOST_GIVEN_UP, _FEW_STEPS = 16, 200


class Asked(NamedTuple):
    """One node's part."""

    wishes: Wishes
    devices: NodeDevices
    stock: Stock
    answer: Answer


class Allocatable(Filter):
    curable = False  # Nothing is preempted for a device.
    helped_by = (DEVICES,)
    reserved = True

    def __init__(
        self, cluster: Cluster, holdings: Holdings, wishes_on: Callable[[NodeInfo], Wishes]
    ) -> None:
        self._holdings, self._wishes_on, self._infos = holdings, wishes_on, cluster.infos
        self._asked: dict[int, Asked] = {}  # by row
        self._given_up: set[int] = set()
        self._fatal: set[int] = set()
        # A row that passes has the points for its alternatives, and one that fails has -1.
        self.verdicts = Column(cluster.infos, cluster.log, self._judge, np.int16)

    def on(self, info: NodeInfo) -> Asked:
        _ = self.verdicts.values  # This brings every row up to date.
        return self._asked[info.row]

    def fatal(self) -> set[int]:
        """The rows on which an error fails the whole pod."""
        _ = self.verdicts.values
        return self._fatal

    def fails(self, rows: Rows) -> Mask:
        return self.verdicts.values[rows] < 0

    def fails_on(self, info: NodeInfo, gone: PodSet) -> bool:
        return bool(self.verdicts.values[info.row] < 0)

    def reasons(self, failing: Ints) -> Iterator[tuple[Reason, Ints]]:
        rows: dict[str, list[int]] = {}
        for row in failing.tolist():
            if isinstance(answer := self._asked[row].answer, Unserved):
                rows.setdefault(NO_DEVICES if answer.fatal else answer.text, []).append(row)
        return ((Reason(text), np.array(some)) for text, some in rows.items())

    def explain(self, reason: Reason, info: NodeInfo) -> Reason:
        wishes, devices, stock, answer = self.on(info)
        assert isinstance(answer, Unserved)
        detail, objects = shortfall(wishes, answer, devices, stock, self._holdings)
        return reason._replace(detail=detail, objects=objects)

    def _judge(self, info: NodeInfo) -> int:
        wishes, devices = self._wishes_on(info), self._holdings.devices_of(info)
        stock, known = self._holdings.stock_of(info), self._asked.get(info.row)
        if known and known[:3] == (wishes, devices, stock):
            answer = known.answer
        else:
            self._given_up.discard(info.row)
            self._fatal.discard(info.row)
            steps = MOST_STEPS if len(self._given_up) < _MOST_GIVEN_UP else _FEW_STEPS
            answer = wishes.answer(devices, stock, steps)
            self._asked[info.row] = Asked(wishes, devices, stock, answer)
        if not isinstance(answer, Unserved):
            return wishes.rank(answer)
        if answer.text == GAVE_UP:
            self._given_up.add(info.row)
        if answer.fatal:
            self._fatal.add(info.row)
        return -1


class EarlierAlternatives(Score):
    def __init__(self, allocatable: Allocatable, settled: int) -> None:
        """`settled` is the points of the pod's claims that are allocated already."""
        self._verdicts, self._settled = allocatable.verdicts, settled

    def points(self, feasible: Ints) -> Ints:
        raw = self._verdicts.values[feasible].astype(np.int64) + self._settled
        return MAX_SCORE * raw // max(1, int(raw.max()))
