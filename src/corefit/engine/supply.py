"""Where an unbound claim could get a volume: one kept for it, a free one, or a new one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from corefit.engine.claims import Promise
from corefit.engine.cluster import Cluster
from corefit.engine.columns import Ints, Mask
from corefit.engine.host import ABSENT, Host
from corefit.engine.stock import NOTHING, Stock, within_reach
from corefit.objects.node import Node
from corefit.objects.storage import (
    ClaimTerms,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageCapacity,
)

_KEPT = "volumes kept for a claim"


class Match(NamedTuple):
    """The existing volume that a claim would take on each row."""

    claim: PersistentVolumeClaim
    found: Mask
    kept: PersistentVolume | None = None
    answers: Ints | None = None  # otherwise, those of its class's stock


@dataclass(frozen=True)
class _Suits:
    """Equal for equal terms, so that like claims share a stock's verdicts."""

    terms: ClaimTerms

    def __call__(self, volume: PersistentVolume) -> bool:
        return self.terms.met_by(volume)


class Supply:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._facts = cluster, cluster.facts
        self._stocks: dict[tuple[str, str], Stock[Any]] = {}  # by kind and class; each is a topic
        self._kept: dict[str, dict[str, PersistentVolume]] = {}  # by claim
        # A claim can be seen bound before its volume is, so its word counts too.
        self._taken: Counter[str] = Counter()
        cluster.on_object.append(self._object_changed)
        cluster.on_node.append(self._node_changed)

    def matches(self, claims: Sequence[PersistentVolumeClaim]) -> Iterator[Match]:
        """The smallest claim picks first, and takes the smallest volume that will do."""
        taken: dict[str | None, list[Ints]] = {}
        for claim in sorted(claims, key=lambda each: each.size):
            if kept := self._kept_for(claim):
                yield Match(claim, within_reach(self._cluster.columns, kept.reach), kept)
            elif stock := self._stock(PersistentVolume.kind, claim):
                earlier = taken.setdefault(claim.storage_class, [])
                earlier.append(stock.smallest(claim.size, _Suits(claim.terms), earlier))
                yield Match(claim, earlier[-1] != NOTHING, answers=earlier[-1])
            else:
                yield Match(claim, np.zeros(len(self._cluster.hosts), bool))

    def volume(self, match: Match, row: int) -> str | None:
        stock = self._stock(PersistentVolume.kind, match.claim)
        if stock and match.answers is not None and match.found[row]:
            return str(stock.item(match.answers[row]).key)
        return match.kept.key if match.kept and match.found[row] else None

    def has_capacity(self, claim: PersistentVolumeClaim) -> Mask:
        if stock := self._stock(StorageCapacity.kind, claim):
            return np.not_equal(stock.smallest(claim.size), NOTHING)
        return np.zeros(len(self._cluster.hosts), bool)

    def _stock(self, kind: str, claim: PersistentVolumeClaim) -> Stock[Any] | None:
        shelf = kind, claim.storage_class or ""
        self._facts.read((Stock, *shelf))
        return self._stocks.get(shelf)

    def _kept_for(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        self._facts.read((_KEPT, claim.key))
        for _, volume in sorted(self._kept.get(claim.key, {}).items()):
            if volume.storage_class == claim.storage_class and claim.is_awaited_by(volume):
                return volume
        return None

    def _node_changed(self, host: Host, old: Node) -> None:
        if host.node.labels != old.labels or ABSENT in (host.node, old):
            for stock in self._stocks.values():
                stock.reset()

    def _object_changed(self, old: Any, new: Any) -> None:
        match old or new:
            case PersistentVolume():
                self._keep(old, new)
                self._restock(self._if_free(old), self._if_free(new))
            case StorageCapacity():
                self._restock(old, new)
            case PersistentVolumeClaim() | Promise():
                self._take(_volume_of(new), +1)
                self._take(_volume_of(old), -1)

    def _if_free(self, volume: PersistentVolume | None) -> PersistentVolume | None:
        return volume if volume and volume.free and volume.key not in self._taken else None

    def _take(self, name: str | None, sign: int) -> None:
        if not name:
            return
        volume = self._facts.peek(PersistentVolume, name)
        before = self._if_free(volume)
        self._taken[name] += sign
        if not self._taken[name]:
            del self._taken[name]
        self._restock(before, self._if_free(volume))

    def _keep(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if old and old.claim:
            del self._kept[old.claim][old.key]
            if gone := not self._kept[old.claim]:
                del self._kept[old.claim]
            self._facts.change((_KEPT, old.claim), gone=gone)
        if new and new.claim:
            self._kept.setdefault(new.claim, {})[new.key] = new
            self._facts.change((_KEPT, new.claim))

    def _restock(self, old: Any, new: Any) -> None:
        if old:
            shelf = old.kind, old.storage_class
            self._stocks[shelf].discard(old.key)
            if gone := not self._stocks[shelf].items:
                del self._stocks[shelf]
            self._facts.change((Stock, *shelf), gone=gone, helpful=False)
        if new:
            shelf = new.kind, new.storage_class
            if shelf not in self._stocks:
                self._stocks[shelf] = Stock(self._cluster)
            self._stocks[shelf].put(new)
            shrank = old and new.size < old.size and replace(old, size=new.size) == new
            self._facts.change((Stock, *shelf), helpful=not shrank)


def _volume_of(holder: PersistentVolumeClaim | Promise | None) -> str | None:
    if isinstance(holder, PersistentVolumeClaim):
        return holder.volume if holder.bound else None
    return holder.volume if holder else None
