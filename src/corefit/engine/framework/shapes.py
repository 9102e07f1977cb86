"""The shape cache. Pods share each rule's checks, and each ranking, that they have in common.

Only the most recently used shapes are held. Checks and rankings last while some shape uses them.
"""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from propcache.api import cached_property

from corefit.engine.framework.decisions import Reason
from corefit.engine.framework.ranking import INFEASIBLE, CacheStats, Ranking
from corefit.engine.framework.rule import (
    Assumption,
    Coupling,
    Even,
    Filter,
    Fixed,
    FixedScore,
    LocalScore,
    Reserve,
    Rule,
    Score,
    Veto,
    shape_key,
)
from corefit.engine.state.cluster import Cluster
from corefit.engine.state.columns import ALL, Ints, Mask
from corefit.engine.state.store import NODES, ROWS, Topic, Tracked
from corefit.objects.pod import Pod

_MOST_SHAPES = 1 << 11
_MOST_RESULTS = 1 << 23  # over all shapes, one to a node


class RuleChecks(NamedTuple):
    """What one rule yielded for a pod, less what the profile turns off."""

    rule: Rule
    weight: int
    filters: list[Filter]
    scores: list[Score]
    others: list[Veto | Assumption | Reserve | Coupling]


class Shape:
    """The checks of every rule for some pods."""

    def __init__(self, parts: Sequence[Tracked[RuleChecks]], shapes: "Shapes") -> None:
        self.parts, self._shapes = parts, shapes
        self.filters: list[Filter] = []  # in the order that decides which reason a node gives
        self.scores: list[tuple[Rule, int, Score]] = []  # with their weights
        self.veto: Reason | None = None
        self.remarks: tuple[str, ...] = ()
        self.reserving: tuple[Reserve, ...] = ()
        self.coupled = False
        self.scratch: dict[Hashable, Any] = {}  # for work that holds for as long as the shape does
        for part in parts:
            rule, weight, filters, scores, others = part.value
            for each in filters:
                first = isinstance(each, Fixed) and each.first
                self.filters.insert(0 if first else len(self.filters), each)
            for score in scores:
                self.scores.append((rule, weight, score))
            for other in others:
                match other:
                    case Veto(message):
                        self.veto = self.veto or Reason(message, rule=rule.name)
                    case Assumption(text):
                        self.remarks += (text,)
                    case Reserve():
                        self.reserving += (other,)
                    case Coupling():
                        self.coupled = True
        self._live_filters = [each for each in self.filters if not each.local]

    def totals(self, refused: Mask | None = None) -> Ints:
        """Each row's total, less what all get alike. It is negative if the row fails a filter."""
        totals = self._filtered(self._scored.totals(), refused)
        if self._live_scores and len(rows := (totals >= 0).nonzero()[0]):
            points = totals.take(rows)
            for weight, each in self._live_scores:
                points += each.points(rows) if weight == 1 else weight * each.points(rows)
            totals = totals.copy()
            totals[rows] = points
        return totals

    def feasible(self, refused: Mask | None = None) -> Mask:
        return self._filtered(self._unscored.totals(), refused) >= 0

    def preferences(self, feasible: Mask, by_default: bool) -> Ints | None:
        """Each row's points for the stated preferences, or the default ones, if there are any."""
        scores = self._preferences[by_default]
        if not scores or not len(rows := feasible.nonzero()[0]):
            return None
        points = np.zeros(len(feasible), np.int64)
        points[rows] = sum(weight * each.points(rows) for weight, each in scores)
        return points

    def origin(self, check: Filter) -> tuple[str, set[Topic]]:
        """The rule that yielded the filter, and all that could turn its failure into a pass."""
        part = next(each for each in self.parts if check in each.value.filters)
        return part.value.rule.name, {NODES, *part.reads, *check.helped_by}

    @property
    def lifts_veto(self) -> frozenset[Topic]:
        part = next(p for p in self.parts if any(isinstance(c, Veto) for c in p.value.others))
        return frozenset({NODES, *part.reads})

    def _filtered(self, totals: Ints, refused: Mask | None) -> Ints:
        if self._offsets is not None:
            totals = totals + self._offsets
        for each in self._live_filters:
            refused = each.fails(ALL) if refused is None else refused | each.fails(ALL)
        # All ones is -1, so this marks the refused rows with no branch for each.
        return totals if refused is None else totals | -refused.view(np.int8)

    @cached_property
    def _scored(self) -> Ranking:
        local = [(weight, each) for _, weight, each in self.scores if isinstance(each, LocalScore)]
        return self._shapes.ranking(self.filters, tuple(local))

    @cached_property
    def _unscored(self) -> Ranking:
        return self._shapes.ranking(self.filters, ())

    @cached_property
    def _offsets(self) -> Ints | None:
        fixed = [(weight, each) for _, weight, each in self.scores if isinstance(each, FixedScore)]
        barring = [each for each in self.filters if isinstance(each, Fixed)]
        return self._shapes.offsets(tuple(barring), tuple(fixed))

    @cached_property
    def _live_scores(self) -> list[tuple[int, Score]]:
        cached = (LocalScore, FixedScore, Even)
        return [(weight, each) for _, weight, each in self.scores if not isinstance(each, cached)]

    @cached_property
    def _preferences(self) -> tuple[list[tuple[int, Score]], ...]:
        found: tuple[list[tuple[int, Score]], ...] = [], []
        for rule, weight, each in self.scores:
            if rule.preference and not isinstance(each, Even):
                found[each.by_default].append((weight, each))
        return found


class Shapes:
    def __init__(
        self, cluster: Cluster, rules: Sequence[Rule], stats: CacheStats, enabled: bool
    ) -> None:
        self._cluster, self._store, self._rules = cluster, cluster.store, rules
        self._stats, self._enabled = stats, enabled
        self._recent: OrderedDict[Hashable, Tracked[Shape]] = OrderedDict()
        self._outdated: object = None
        self._rows = self._store.track(self._store.read, ROWS)
        self._shared: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def of(self, pod: Pod) -> Shape:
        key, recent = shape_key(pod), self._recent
        if (found := recent.get(key)) and self._store.holds(found):
            recent.move_to_end(key)
            self._stats.hits += 1
            return found.value
        if not self._store.holds(self._rows):
            # Every shape is out of date. They are kept a while longer all the same, so that the
            # new ones inherit their counts of pods.
            self._rows = self._store.track(self._store.read, ROWS)
            self._outdated, self._recent = recent, OrderedDict()
        found = self._store.track(self._assemble, pod)
        if self._enabled:
            self._recent[key] = found
            self._recent.move_to_end(key)
            room = min(_MOST_SHAPES, _MOST_RESULTS // max(1, len(self._cluster.infos)))
            while len(self._recent) > room:
                self._recent.popitem(last=False)
        return found.value

    def ranking(self, filters: list[Filter], scores: tuple[tuple[int, LocalScore], ...]) -> Ranking:
        local = tuple([each for each in filters if each.local and not isinstance(each, Fixed)])
        found: Ranking | None = self._shared.get(key := (local, scores))
        return found or self._share(key, Ranking(self._cluster, local, scores, self._stats))

    def offsets(
        self, filters: tuple[Fixed, ...], scores: tuple[tuple[int, FixedScore], ...]
    ) -> Ints | None:
        """What fixed checks add to each row's total, if anything."""
        absent = self._cluster.columns.absent
        if not (filters or scores or absent is not None):
            return None
        found: Ints | None = self._shared.get(key := (self._rows, filters, scores))
        if found is None:
            found = self._share(key, np.zeros(len(self._cluster.infos), np.int32))
            for weight, score in scores:
                found += weight * score.by_row
            for failing in (absent, *(each.failing for each in filters)):
                if failing is not None:
                    found[failing] = INFEASIBLE
        return found

    def _assemble(self, pod: Pod) -> Shape:
        store, parts = self._store, []
        store.read(ROWS)
        for rule in self._rules:
            if (key := rule.key(pod)) is not None:
                part = self._shared.get(key := (rule, key))
                if not (part and store.holds(part)):
                    part = self._share(key, store.track(self._ask, rule, pod))
                store.use(part)
                parts.append(part)
        found: Shape | None = self._shared.get(key := tuple(parts))
        self._stats.hits += found is not None
        self._stats.misses += found is None
        return found or self._share(key, Shape(parts, self))

    def _ask(self, rule: Rule, pod: Pod) -> RuleChecks:
        self._store.read(ROWS)
        weight = rule.profile.weights.get(rule.name, rule.weight)
        found = RuleChecks(rule, weight, [], [], [])
        for check in rule.checks(pod):
            if isinstance(check, Score):
                if weight:
                    found.scores.append(check)
            elif rule.name not in rule.profile.unfiltered:
                if isinstance(check, Filter):
                    found.filters.append(check)
                else:
                    found.others.append(check)
        return found

    def _share(self, key: Hashable, value: Any) -> Any:
        if self._enabled:
            self._shared[key] = value
        return value
