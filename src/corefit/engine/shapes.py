"""The shape cache. Pods that are alike to every rule share their checks and their ranking."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any

from corefit.engine.checks import Filter, Fixed, Rule, Score, Veto
from corefit.engine.cluster import Cluster
from corefit.engine.facts import NODES, Reads, Topic
from corefit.engine.profile import Profile
from corefit.engine.ranking import CacheStats, Ranking
from corefit.objects.pod import Pod

_MOST_SHAPES = 1 << 11
_MOST_RESULTS = 1 << 24  # over all shapes, one to a node


def shape_key(pod: Pod) -> Hashable:
    spec = pod.spec
    # An ephemeral volume's claim is named after its pod, and owned by it.
    own_claims = spec.volumes and any(volume.ephemeral is not None for volume in spec.volumes)
    return spec, pod.namespace, pod.owner, own_claims and (pod.key, pod.uid), *pod.labels.items()


class Shape:
    def __init__(
        self, pod: Pod, cluster: Cluster, rules: Sequence[Rule], profile: Profile, stats: CacheStats
    ) -> None:
        self.veto: Veto | None = None
        self.filters: list[Filter] = []  # in the order that decides which reason a node gives
        self.scores: list[tuple[Rule, int, Score]] = []  # with their weights
        self.behind: dict[Filter | Veto, Reads] = {}  # what the rule of each had read
        self.scratch: dict[Hashable, Any] = {}  # for work that is as good as the shape is
        self._cluster, self._stats = cluster, stats
        self._rankings: dict[bool, Ranking] = {}
        facts = cluster.facts
        self.checked_at = facts.clock
        self.reads = facts.reads = {}
        facts.read(NODES)
        for rule in rules:
            facts.reads = {}
            for check in rule.checks(pod):
                if isinstance(check, Score):
                    if weight := profile.weights.get(rule.name, rule.weight):
                        self.scores.append((rule, weight, check))
                elif rule.name not in profile.unfiltered:
                    self._add(check, facts.reads)
            if facts.reads:
                self.reads |= facts.reads
        facts.reads = {}

    def _add(self, check: Filter | Veto, reads: Reads) -> None:
        self.behind[check] = reads
        if isinstance(check, Veto):
            self.veto = self.veto or check
        elif isinstance(check, Fixed) and check.first:
            self.filters.insert(0, check)
        else:
            self.filters.append(check)

    def ranking(self, preferences_only: bool = False) -> Ranking:
        if preferences_only not in self._rankings:
            scores = [(w, s) for rule, w, s in self.scores if rule.preference >= preferences_only]
            ranking = Ranking(self._cluster, self.filters, scores, self._stats)
            self._rankings[preferences_only] = ranking
        return self._rankings[preferences_only]

    def helped_by(self, check: Filter | Veto) -> set[Topic]:
        return {NODES, *self.behind[check], *(() if isinstance(check, Veto) else check.helped_by)}

    @property
    def results(self) -> int:
        return sum(map(len, self._rankings.values()))


class Shapes:
    def __init__(
        self, cluster: Cluster, rules: Sequence[Rule], profile: Profile, enabled: bool
    ) -> None:
        self.stats = CacheStats()
        self._cluster, self._rules, self._profile = cluster, rules, profile
        self._enabled = enabled
        self._cached: OrderedDict[Hashable, Shape] = OrderedDict()
        self._nodes_versions = 0, 0  # the last but one that a shape was built on, and the last

    def of(self, pod: Pod) -> Shape:
        key, facts = shape_key(pod), self._cluster.facts
        old = self._cached.get(key)
        if old and (old.checked_at == facts.clock or facts.hold(old.reads)):
            old.checked_at = facts.clock
            self._cached.move_to_end(key)
            self.stats.hits += 1
            return old
        # The old shape outlives the making of the new one, which so inherits its headcounts.
        shape = Shape(pod, self._cluster, self._rules, self._profile, self.stats)
        self.stats.misses += 1
        self.stats.discarded += old.results if old else 0
        if self._enabled:
            self._cached[key] = shape
            self._cached.move_to_end(key)
            self._shed(shape.reads[NODES])
        return shape

    def _shed(self, nodes_version: int) -> None:
        """Drop the least used: those past the bounds, and those two node changes old."""
        if nodes_version != self._nodes_versions[1]:
            self._nodes_versions = self._nodes_versions[1], nodes_version
        room = min(_MOST_SHAPES, _MOST_RESULTS // max(1, len(self._cluster.hosts)))
        while (
            len(self._cached) > room
            or next(iter(self._cached.values())).reads[NODES] < self._nodes_versions[0]
        ):
            self.stats.discarded += self._cached.popitem(last=False)[1].results
