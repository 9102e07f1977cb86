"""How many copies of a pod each node has room for, by arithmetic and by asking its policy."""

from collections import Counter
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from corefit import limits
from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Policy, Refusal, Room
from corefit.engine import amounts
from corefit.engine.checks import Fixed
from corefit.engine.columns import Facet, Ints
from corefit.engine.core import Engine
from corefit.engine.replay import past_init
from corefit.objects.containers import is_extended
from corefit.objects.demand import Demand
from corefit.objects.pod import Pod
from corefit.planner.results import is_ideal


class Filled(NamedTuple):
    """Some nodes, once each has all the copies that it can take."""

    copies: Ints  # on each
    ideal: list[int]  # of the copies that are pinned, how many are not ideal and how many are
    limits: Counter[str]  # how many nodes each thing stops
    scattered: int  # CPUs left where only their number or their layout stops one more


class Headroom:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._cluster = engine, engine.cluster
        self._alike = Facet(
            self._cluster.hosts,
            self._cluster.log,
            lambda host: host.ledger and (host.ledger.policy, host.ledger.room),
        )

    def eligible(self, pod: Pod) -> Ints:
        """The rows that no placing of other pods could bring the pod beyond."""
        shape = self._engine.shapes.of(pod)
        possible = self._cluster.columns.present & (shape.veto is None)
        for each in shape.filters:
            if isinstance(each, Fixed):
                possible &= ~each.failing
        return possible.nonzero()[0]

    def requests(self, pod: Pod) -> dict[str, int]:
        ignored = self._engine.profile.ignored_resources
        return {
            name: min(amount, amounts.HUGE + 1)
            for name, amount in (pod.spec.requests | {"pods": 1}).items()
            if amount and not (is_extended(name) and ignored & {name, name.partition("/")[0]})
        }

    def spare(self, resource: str, rows: Ints) -> Ints:
        return amounts.spare(self._cluster.columns, resource)[rows].clip(0)

    def fill(self, pod: Pod, rows: Ints, demand: Demand | None) -> Filled:
        """Rules that weigh one pod against another are not asked."""
        wanted = self.requests(pod)
        room = np.array([self.spare(name, rows) // amount for name, amount in wanted.items()])
        names, copies = list(wanted), room.min(0).clip(max=limits.PODS)
        cause, ideal = room.argmin(0), [0, 0]
        scattered = np.zeros(len(rows), bool)
        if "cpu" in wanted:
            scattered = room[names.index("cpu")] == copies
        for group in self._like_rows(rows, copies) if demand else ():
            if demand and (ledger := self._cluster.hosts[rows[group[0]]].ledger):
                taken = _take(ledger.policy, ledger.room, demand, int(copies[group[0]]))
                copies[group] = taken.copies
                ideal = [n + len(group) * taken.ideal.count(was) for was, n in enumerate(ideal)]
                if taken.refusal:
                    cause[group] = len(names)
                    names.append(f"node(s) {taken.refusal.cause}")
                    scattered[group] = taken.by_layout
        # Where something else has run out as well, gathering the CPUs would not help.
        for name, each in zip(wanted, room, strict=True):
            scattered &= (each > copies) | (name == "cpu")
        left = (self.spare("cpu", rows) - copies * wanted.get("cpu", 0))[scattered].sum()
        stopped: Counter[str] = Counter()
        for name, nodes in zip(names, np.bincount(cause).tolist(), strict=False):
            stopped[name] += nodes
        enough = left >= wanted.get("cpu", 0)
        return Filled(copies, ideal, +stopped, int(left) // 1000 if enough else 0)

    def _like_rows(self, rows: Ints, copies: Ints) -> list[Ints]:
        """Positions in `rows`, in groups that would all get the same answers."""
        kinds = self._alike.values[rows] * (limits.PODS + 1) + copies
        order = kinds.argsort()
        return np.split(order, np.diff(kinds[order]).nonzero()[0] + 1) if len(rows) else []


class _Taken(NamedTuple):
    copies: int
    ideal: tuple[bool | None, ...]
    refusal: Refusal | None = None
    by_layout: bool = False  # the CPUs were there, and an empty node would have taken the pod


@lru_cache(maxsize=1 << 14)
def _take(policy: Policy, room: Room, demand: Demand, most: int) -> _Taken:
    ledger, ideal = Ledger(policy, room, {}), list[bool | None]()
    for copies in range(most):
        if isinstance(ledger.offer(demand), Refusal):  # as in a plan, it waits for init containers
            ledger = Ledger(policy, reduce(past_init, ledger.held, ledger).room, {})
        if isinstance(offer := ledger.offer(demand), Refusal):
            welcome = not isinstance(Ledger.empty(policy).offer(demand), Refusal)
            return _Taken(copies, tuple(ideal), offer, welcome and demand.pinned)
        if not offer.grants:
            break
        ideal.append(is_ideal(ledger, offer))
        ledger = ledger.commit(str(copies), offer)
    return _Taken(most, tuple(ideal))
