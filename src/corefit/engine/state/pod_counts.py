"""How many pods of some sort run in each topology domain, kept up as pods come and go."""

import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corefit.engine.state.columns import Ints, Mask
from corefit.engine.state.node_info import NodeInfo, PodSet
from corefit.engine.state.selector_index import Anchor, Label, SelectorIndex
from corefit.objects.pod import Pod
from corefit.objects.selectors import Selector, matches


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

    def among(self, some: PodSet) -> int:
        return sum(map(self.include, some.pods.values()))


NOTHING_SELECTED = PodSelector(frozenset(), ())


class Domains:
    """Rows grouped by the value of a label. Domain 0 is for the rows that do not count."""

    def __init__(self, of_row: Ints, size: int) -> None:
        self.of_row, self.size = of_row, size

    @cached_property
    def occupied(self) -> Ints:
        """The domains that have a row."""
        return np.bincount(self.of_row)[1:].nonzero()[0] + 1

    @cached_property
    def are_single_nodes(self) -> bool:
        return len(self.occupied) == np.count_nonzero(self.of_row)


class DomainCount:
    """A count of pods, summed by domain."""

    def __init__(self, pod_count: "PodCount", domains: Domains) -> None:
        self.pod_count, self.domains = pod_count, domains
        self.counts = np.zeros(domains.size, np.int32)
        if rows := pod_count.by_row:
            np.add.at(self.counts, domains.of_row[list(rows)], list(rows.values()))
            self.counts[0] = 0


class PodCount:
    """How many selected pods each row has. It is a topic, so that a change wakes waiting pods."""

    def __init__(self, rows: Iterable[int] = ()) -> None:
        self.by_row = Counter(rows)
        self._all_sums: dict[Domains, weakref.ref[DomainCount]] = {}

    def by(self, domains: Domains) -> DomainCount:
        """The sums are kept up for as long as somebody holds it."""
        if not (sums := (known := self._all_sums.get(domains)) and known()):
            sums, all_sums = DomainCount(self, domains), self._all_sums
            all_sums[domains] = weakref.ref(sums, lambda _: all_sums.pop(domains, None))
        return sums

    def on(self, size: int) -> Mask:
        """The rows that have any."""
        found = np.zeros(size, bool)
        found[list(self.by_row)] = True
        return found

    def count(self, row: int, sign: int) -> None:
        self.by_row[row] += sign
        if not self.by_row[row]:
            del self.by_row[row]
        for domains, held in tuple(self._all_sums.items()):
            # Sums that are older than this row are about to be dropped with their shape.
            if row < len(domains.of_row) and (domain := domains.of_row[row]) and (sums := held()):
                sums.counts[domain] += sign


class PodIndex:
    """Counts of pods are made on demand from an index of labels, and last while they are held."""

    def __init__(self, located: Mapping[str, NodeInfo]) -> None:
        self._located = located
        self._counts: dict[PodSelector, weakref.ref[PodCount]] = {}
        self._selectors = SelectorIndex[PodSelector](self._pods_at)
        # The keys of pods by label and then namespace. Many clusters never need it made.
        self._keys: dict[Label | None, dict[str, set[str]]] | None = None

    def pod_count(self, selected: PodSelector) -> PodCount:
        if (known := self._counts.get(selected)) and (found := known()):
            return found
        if self._keys is None:
            self._keys = {}
            for key, info in self._located.items():
                self._file(self._keys, info.pods[key], +1)
        self._selectors.add(selected, selected.namespaces, selected.selector)
        found = PodCount([info.row for _, info in self.pods(selected)])
        self._counts[selected] = weakref.ref(found, lambda _: self._forget(selected))
        return found

    def pods(self, selected: PodSelector) -> Iterator[tuple[Pod, NodeInfo]]:
        """Those of a selector whose count is held, each with its node."""
        for anchor in self._selectors.anchors[selected]:
            for keys in self._keys_at(anchor):
                for key in keys:
                    if selected.include(pod := (info := self._located[key]).pods[key]):
                        yield pod, info

    def count(self, pod: Pod, row: int, sign: int) -> list[PodCount]:
        """Note that a pod came or went. Returns the counts that changed."""
        changed: list[PodCount] = []
        if self._keys is not None:
            self._file(self._keys, pod, sign)
            for selected in self._selectors.near(pod):
                if (
                    selected.include(pod)
                    and (held := self._counts.get(selected))
                    and (one := held())
                ):
                    one.count(row, sign)
                    changed.append(one)
        return changed

    @staticmethod
    def _file(index: dict[Label | None, dict[str, set[str]]], pod: Pod, sign: int) -> None:
        for label in (None, *pod.labels.items()):
            if sign > 0:
                index.setdefault(label, {}).setdefault(pod.namespace, set()).add(pod.key)
                continue
            (spaces := index[label])[pod.namespace].remove(pod.key)
            if not spaces[pod.namespace]:
                del spaces[pod.namespace]
            if not spaces:
                del index[label]

    def _keys_at(self, anchor: Anchor) -> Iterable[set[str]]:
        namespace, label = anchor
        spaces = (self._keys or {}).get(label, {})
        return spaces.values() if namespace is None else [spaces.get(namespace, set())]

    def _pods_at(self, anchor: Anchor) -> int:
        return sum(map(len, self._keys_at(anchor)))

    def _forget(self, selected: PodSelector) -> None:
        del self._counts[selected]
        self._selectors.remove(selected)
