"""How many pods of some sort run in each topology domain, kept up as pods come and go."""

import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from corefit.engine.state.columns import Ints
from corefit.engine.state.node_info import NodeInfo, PodSet
from corefit.objects.pod import Pod
from corefit.objects.selectors import Labels, Selector, matches

# A label that a pod must have to match some selector. Indexes are keyed by these.
Anchor: TypeAlias = tuple[str, str] | None


def anchors_of(selector: Selector) -> list[Anchor]:
    for requirement in selector:
        if requirement.operator == "In":
            return [(requirement.key, value) for value in dict.fromkeys(requirement.values)]
    return [None]


def anchors_for(labels: Labels) -> list[Anchor]:
    """Where to look for the selectors that could match these labels."""
    return [None, *labels.items()]


class PodSelector(NamedTuple):
    """Which pods to count."""

    namespaces: frozenset[str] | None  # none for all of them
    selector: Selector
    terminating: bool = True  # whether pods on their way out count

    def include(self, pod: Pod) -> bool:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.terminating or not pod.terminating)
            and matches(self.selector, pod.labels)
        )

    def among(self, load: PodSet) -> int:
        return sum(map(self.include, load.pods.values()))


NOTHING_SELECTED = PodSelector(frozenset(), ())


class Domains:
    """Rows grouped by the value of a label. Domain 0 is for the rows that do not count."""

    def __init__(self, of_row: Ints, size: int) -> None:
        self.of_row, self.size = of_row, size

    @cached_property
    def occupied(self) -> Ints:
        """The domains that have a row."""
        return np.bincount(self.of_row)[1:].nonzero()[0] + 1

    @property
    def are_single_nodes(self) -> bool:
        return len(self.occupied) == np.count_nonzero(self.of_row)


class DomainCount:
    """A count of pods, summed by domain."""

    def __init__(self, pod_count: "PodCount", domains: Domains) -> None:
        self.pod_count, self.domains = pod_count, domains
        self.counts = np.zeros(domains.size, np.int32)
        rows = pod_count.by_row
        np.add.at(self.counts, domains.of_row[list(rows)], list(rows.values()))
        self.counts[0] = 0


class PodCount:
    """How many selected pods each row has. It is a topic, so that a change wakes waiting pods."""

    def __init__(self, rows: Iterable[int] = ()) -> None:
        self.by_row = Counter(rows)
        self._tallies: dict[Domains, weakref.ref[DomainCount]] = {}

    def by(self, domains: Domains) -> DomainCount:
        """The sums are kept up for as long as somebody holds it."""
        if not (tally := (known := self._tallies.get(domains)) and known()):
            tally, tallies = DomainCount(self, domains), self._tallies
            tallies[domains] = weakref.ref(tally, lambda _: tallies.pop(domains, None))
        return tally

    def count(self, row: int, sign: int) -> None:
        self.by_row[row] += sign
        if not self.by_row[row]:
            del self.by_row[row]
        for domains, held in tuple(self._tallies.items()):
            # A tally older than this row is about to be dropped with its shape.
            if row < len(domains.of_row) and (domain := domains.of_row[row]) and (tally := held()):
                tally.counts[domain] += sign


class PodIndex:
    """Pod counts are made on demand from an index of labels, and last while they are held."""

    def __init__(self, located: Mapping[str, NodeInfo]) -> None:
        self._located = located
        self._watched: dict[Anchor, dict[PodSelector, weakref.ref[PodCount]]] = {}
        self._labelled: defaultdict[Anchor, set[str]] | None = None  # made when first needed

    def pod_count(self, peers: PodSelector) -> PodCount:
        anchors = anchors_of(peers.selector)
        for anchor in anchors[:1]:
            if (known := self._watched.get(anchor, {}).get(peers)) and (pod_count := known()):
                return pod_count
        infos = ((key, self._located[key]) for a in anchors for key in self._keys_with(a))
        pod_count = PodCount(info.row for key, info in infos if peers.include(info.pods[key]))
        held = weakref.ref(pod_count, lambda _: self._forget(peers))
        for anchor in anchors:
            self._watched.setdefault(anchor, {})[peers] = held
        return pod_count

    def count(self, pod: Pod, row: int, sign: int) -> list[PodCount]:
        """Note that a pod came or went. Returns the pod counts that changed."""
        changed: list[PodCount] = []
        if self._labelled is not None:
            for label in pod.labels.items():
                keys = self._labelled[label]
                (keys.add if sign > 0 else keys.remove)(pod.key)
                if not keys:
                    del self._labelled[label]
        for anchor in anchors_for(pod.labels) if self._watched else ():
            for peers, held in tuple(self._watched.get(anchor, {}).items()):
                if peers.include(pod) and (pod_count := held()):
                    pod_count.count(row, sign)
                    changed.append(pod_count)
        return changed

    def _keys_with(self, anchor: Anchor) -> Iterable[str]:
        if anchor is None:
            return self._located
        if self._labelled is None:
            self._labelled = defaultdict(set)
            for key, info in self._located.items():
                for label in info.pods[key].labels.items():
                    self._labelled[label].add(key)
        return self._labelled.get(anchor, ())

    def _forget(self, peers: PodSelector) -> None:
        for anchor in anchors_of(peers.selector):
            del self._watched[anchor][peers]
            if not self._watched[anchor]:
                del self._watched[anchor]
