"""Where an unbound claim could get a volume: one kept for it, a free one, or a new one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from corefit.engine.rules.volumes.claims import VolumeReservation
from corefit.engine.rules.volumes.inventory import NOTHING, Inventory, within_reach
from corefit.engine.state.cluster import Cluster
from corefit.engine.state.columns import Ints, Mask
from corefit.engine.state.node_info import ABSENT, NodeInfo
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
    answers: Ints | None = None  # otherwise, those of its class's inventory


@dataclass(frozen=True)
class _Suits:
    """Equal for equal terms, so that like claims share an inventory's verdicts."""

    terms: ClaimTerms

    def __call__(self, volume: PersistentVolume) -> bool:
        return self.terms.met_by(volume)


class Supply:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._store = cluster, cluster.store
        # They are keyed by kind and class, and each is a topic.
        self._inventories: dict[tuple[str, str], Inventory[Any]] = {}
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
            elif inventory := self._inventory(PersistentVolume.kind, claim):
                earlier = taken.setdefault(claim.storage_class, [])
                earlier.append(inventory.smallest(claim.size, _Suits(claim.terms), earlier))
                yield Match(claim, earlier[-1] != NOTHING, answers=earlier[-1])
            else:
                yield Match(claim, np.zeros(len(self._cluster.infos), bool))

    def volume(self, match: Match, row: int) -> str | None:
        inventory = self._inventory(PersistentVolume.kind, match.claim)
        if inventory and match.answers is not None and match.found[row]:
            return str(inventory.item(match.answers[row]).key)
        return match.kept.key if match.kept and match.found[row] else None

    def has_capacity(self, claim: PersistentVolumeClaim) -> Mask:
        if inventory := self._inventory(StorageCapacity.kind, claim):
            return np.not_equal(inventory.smallest(claim.size), NOTHING)
        return np.zeros(len(self._cluster.infos), bool)

    def _inventory(self, kind: str, claim: PersistentVolumeClaim) -> Inventory[Any] | None:
        shelf = kind, claim.storage_class or ""
        self._store.read((Inventory, *shelf))
        return self._inventories.get(shelf)

    def _kept_for(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        self._store.read((_KEPT, claim.key))
        for _, volume in sorted(self._kept.get(claim.key, {}).items()):
            if volume.storage_class == claim.storage_class and claim.is_awaited_by(volume):
                return volume
        return None

    def _node_changed(self, info: NodeInfo, old: Node) -> None:
        if info.node.labels != old.labels or ABSENT in (info.node, old):
            for shelf, inventory in self._inventories.items():
                inventory.reset()
                self._store.change((Inventory, *shelf), helpful=False)

    def _object_changed(self, old: Any, new: Any) -> None:
        match old or new:
            case PersistentVolume():
                self._keep(old, new)
                self._reshelve(self._if_free(old), self._if_free(new))
            case StorageCapacity():
                self._reshelve(old, new)
            case PersistentVolumeClaim() | VolumeReservation():
                self._take(_volume_of(new), +1)
                self._take(_volume_of(old), -1)

    def _if_free(self, volume: PersistentVolume | None) -> PersistentVolume | None:
        return volume if volume and volume.free and volume.key not in self._taken else None

    def _take(self, name: str | None, sign: int) -> None:
        if not name:
            return
        volume = self._store.peek(PersistentVolume, name)
        before = self._if_free(volume)
        self._taken[name] += sign
        if not self._taken[name]:
            del self._taken[name]
        self._reshelve(before, self._if_free(volume))

    def _keep(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if old and old.claim:
            del self._kept[old.claim][old.key]
            if gone := not self._kept[old.claim]:
                del self._kept[old.claim]
            self._store.change((_KEPT, old.claim), gone=gone)
        if new and new.claim:
            self._kept.setdefault(new.claim, {})[new.key] = new
            self._store.change((_KEPT, new.claim))

    def _reshelve(self, old: Any, new: Any) -> None:
        if old:
            shelf = old.kind, old.storage_class
            self._inventories[shelf].discard(old.key)
            if gone := not self._inventories[shelf].items:
                del self._inventories[shelf]
            self._store.change((Inventory, *shelf), gone=gone, helpful=False)
        if new:
            shelf = new.kind, new.storage_class
            if shelf not in self._inventories:
                self._inventories[shelf] = Inventory(self._cluster)
            self._inventories[shelf].put(new)
            shrank = old and new.size < old.size and replace(old, size=new.size) == new
            self._store.change((Inventory, *shelf), helpful=not shrank)


def _volume_of(holder: PersistentVolumeClaim | VolumeReservation | None) -> str | None:
    if isinstance(holder, PersistentVolumeClaim):
        return holder.volume if holder.bound else None
    return holder.volume if holder else None
