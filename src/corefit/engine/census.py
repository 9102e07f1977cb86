"""How many pods of some sort run in each topology domain, kept up as pods come and go."""

import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from corefit.engine.columns import Ints
from corefit.engine.host import Host, Load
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


class Peers(NamedTuple):
    """A sort of pod."""

    namespaces: frozenset[str] | None  # none for all of them
    selector: Selector
    terminating: bool = True  # whether pods on their way out count

    def include(self, pod: Pod) -> bool:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.terminating or not pod.terminating)
            and matches(self.selector, pod.labels)
        )

    def among(self, load: Load) -> int:
        return sum(map(self.include, load.pods.values()))


NO_PEERS = Peers(frozenset(), ())


class Domains:
    """Rows grouped by the value of a label. Domain 0 is for the rows that do not count."""

    def __init__(self, of_row: Ints, size: int) -> None:
        self.of_row, self.size = of_row, size


class Tally:
    """One headcount, by domain."""

    def __init__(self, headcount: "Headcount", domains: Domains) -> None:
        self.headcount, self.domains = headcount, domains
        self.counts = np.zeros(domains.size, np.int32)
        rows = headcount.by_row
        np.add.at(self.counts, domains.of_row[list(rows)], list(rows.values()))
        self.counts[0] = 0


class Headcount:
    """It is also a topic: a waiting pod wakes when one that kept it out changes."""

    def __init__(self, rows: Iterable[int] = ()) -> None:
        self.by_row = Counter(rows)
        self._tallies: dict[Domains, weakref.ref[Tally]] = {}

    def by(self, domains: Domains) -> Tally:
        """The tally is kept up for as long as somebody holds it."""
        if not (tally := (known := self._tallies.get(domains)) and known()):
            tally, tallies = Tally(self, domains), self._tallies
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


class Census:
    """Headcounts are made on demand from an index of labels, and last while they are held."""

    def __init__(self, located: Mapping[str, Host]) -> None:
        self._located = located
        self._watched: dict[Anchor, dict[Peers, weakref.ref[Headcount]]] = {}
        self._labelled: defaultdict[Anchor, set[str]] | None = None  # made when first needed

    def headcount(self, peers: Peers) -> Headcount:
        anchors = anchors_of(peers.selector)
        for anchor in anchors[:1]:
            if (known := self._watched.get(anchor, {}).get(peers)) and (headcount := known()):
                return headcount
        hosts = ((key, self._located[key]) for a in anchors for key in self._keys_with(a))
        headcount = Headcount(host.row for key, host in hosts if peers.include(host.pods[key]))
        held = weakref.ref(headcount, lambda _: self._forget(peers))
        for anchor in anchors:
            self._watched.setdefault(anchor, {})[peers] = held
        return headcount

    def count(self, pod: Pod, row: int, sign: int) -> list[Headcount]:
        """Note that a pod came or went. Returns the headcounts that changed."""
        changed: list[Headcount] = []
        if self._labelled is not None:
            for label in pod.labels.items():
                keys = self._labelled[label]
                (keys.add if sign > 0 else keys.remove)(pod.key)
                if not keys:
                    del self._labelled[label]
        for anchor in anchors_for(pod.labels) if self._watched else ():
            for peers, held in tuple(self._watched.get(anchor, {}).items()):
                if peers.include(pod) and (headcount := held()):
                    headcount.count(row, sign)
                    changed.append(headcount)
        return changed

    def _keys_with(self, anchor: Anchor) -> Iterable[str]:
        if anchor is None:
            return self._located
        if self._labelled is None:
            self._labelled = defaultdict(set)
            for key, host in self._located.items():
                for label in host.pods[key].labels.items():
                    self._labelled[label].add(key)
        return self._labelled.get(anchor, ())

    def _forget(self, peers: Peers) -> None:
        for anchor in anchors_of(peers.selector):
            del self._watched[anchor][peers]
            if not self._watched[anchor]:
                del self._watched[anchor]
