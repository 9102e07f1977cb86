"""What a rule is made of.

A rule looks at a pod once and yields checks: filters, scores, or a veto. The checks are kept with
the pod's shape, and judge rows for every later pod of that shape. They are sorted by
`isinstance`, which an ABC would slow, so only mypy holds them to their abstract methods.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from corefit.engine.cluster import Cluster
from corefit.engine.columns import Ints, Mask, Rows
from corefit.engine.facts import ROOM, Topic
from corefit.engine.host import Host, Load
from corefit.engine.profile import Profile
from corefit.objects.pod import Pod

MAX_SCORE = 100


class Veto(NamedTuple):
    """The pod can go nowhere, for a reason that is no node's."""

    message: str


class Filter:
    reason: str
    # Whether a row's verdict changes only when that row does. If so, it is cached.
    local = True
    # Whether evicting pods from a node that fails could help.
    curable = True
    # What could turn a failure into a pass, besides a node or an object that the rule read.
    helped_by: Collection[Topic] = (ROOM,)

    @abstractmethod
    def fails(self, rows: Rows) -> Mask: ...

    @abstractmethod
    def fails_on(self, host: Host, gone: Load) -> bool:
        """The same for one host, were some of its pods gone."""

    def reasons(self, failing: Ints) -> Iterable[tuple[str, Ints]]:
        """Each reason, with the rows that it applies to."""
        return [(self.reason, failing)]


class Fixed(Filter):
    """A verdict that pods' comings and goings cannot change."""

    curable = False
    helped_by = ()

    def __init__(self, faults: Ints | Mask, *reasons: str, first: bool = False) -> None:
        """A row's fault is 0 if it passes, and otherwise counts through `reasons` from 1."""
        self.faults, self._reasons = faults, reasons
        self.failing = faults.astype(bool, copy=False)
        self.first = first  # whether it is asked before every other filter

    def fails(self, rows: Rows) -> Mask:
        return self.failing[rows]

    def fails_on(self, host: Host, gone: Load) -> bool:
        return bool(self.failing[host.row])

    def reasons(self, failing: Ints) -> Iterator[tuple[str, Ints]]:
        for fault in np.unique(self.faults[failing]).tolist():
            yield self._reasons[fault - 1], failing[self.faults[failing] == fault]


class Score:
    """Points that depend on which other rows are in the running, so they are never cached."""

    # Whether kube-scheduler would leave this plugin out, as things stand.
    @property
    def skipped(self) -> bool:
        return False

    @abstractmethod
    def points(self, feasible: Ints) -> Ints: ...


class LocalScore(Score):
    """Points that change only when the row does."""

    @abstractmethod
    def points(self, feasible: Rows) -> Ints: ...

    @abstractmethod
    def points_on(self, host: Host) -> int: ...


class Even(Score):
    """The same points for every node. They appear in explanations, and decide nothing."""

    def __init__(self, points: int) -> None:
        self._points = points

    def points(self, feasible: Ints) -> Ints:
        return np.full(len(feasible), self._points)


class ShareOfBest(Score):
    """Raw points as a share of the highest among the feasible rows."""

    def __init__(self, raw: Ints, reverse: bool = False) -> None:
        self._raw, self._reverse = raw, reverse

    def points(self, feasible: Ints) -> Ints:
        raw = self._raw[feasible]
        share = MAX_SCORE * raw // max(1, int(raw.max()))
        return MAX_SCORE - share if self._reverse else share


Check: TypeAlias = Veto | Filter | Score


class Rule:
    name: ClassVar[str]  # kube-scheduler's, where it has the rule
    weight: ClassVar[int] = 0
    # Whether its score is a wish of the pod's own. Only those count for a pinned pod.
    preference: ClassVar[bool] = False

    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        self.cluster, self.profile = cluster, profile
        self.columns, self.facts = cluster.columns, cluster.facts

    @abstractmethod
    def checks(self, pod: Pod) -> Iterable[Check]:
        """May use the pod's shape, the nodes, and whatever it reads through `self.facts`."""


def first_failures(filters: Sequence[Filter], rows: Ints) -> tuple[list[Ints], Ints]:
    """The rows that each filter is the first to fail, and those that pass them all."""
    failures = []
    for each in filters:
        failing = each.fails(rows)
        failures.append(rows[failing])
        rows = rows[~failing]
    return failures, rows
