"""A volume that is labelled with zones or regions can be had only in those."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from corefit.engine.framework.decisions import Reason
from corefit.engine.framework.rule import Check, Fixed, Veto
from corefit.engine.rules.volumes.claims import VolumeRule, as_reserved
from corefit.engine.state.columns import Mask
from corefit.engine.state.node_info import NodeInfo
from corefit.objects.pod import Pod
from corefit.objects.selectors import Requirement
from corefit.objects.storage import PersistentVolume, PersistentVolumeClaim
from corefit.objects.zones import SUCCESSORS, zones_in


class _Zoned(NamedTuple):
    """One of a volume's labels, and the nodes that it admits."""

    claim: str
    volume: str
    label: str
    zones: tuple[str, ...]
    inside: Mask


class _InZones(Fixed):
    def __init__(self, failing: Mask, needs: list[_Zoned]) -> None:
        super().__init__(failing, "node(s) had no available volume zone")
        self._needs = needs

    def explain(self, reason: Reason, info: NodeInfo) -> Reason:
        claim, volume, label, zones, _ = next(e for e in self._needs if not e.inside[info.row])
        here = info.node.labels.get(label) or info.node.labels.get(SUCCESSORS[label], "none")
        return reason._replace(
            objects=(f"PersistentVolumeClaim {claim}", f"PersistentVolume {volume}"),
            detail=f"volume {volume} of claim {claim} is in {', '.join(zones)}, "
            f"but the node's {label} is {here}",
        )


class VolumeZone(VolumeRule):
    name = "VolumeZone"
    points = "preFilter+filter"
    kinds = (PersistentVolumeClaim.kind, PersistentVolume.kind)

    def checks(self, pod: Pod) -> Iterator[Check]:
        needs = []
        for named in filter(None, (each.persistent_volume_claim for each in pod.spec.volumes)):
            claim = as_reserved(self.store, f"{pod.namespace}/{named.claim_name}")
            if not (claim and claim.volume):
                continue
            if not (volume := self.store.get(PersistentVolume, claim.volume)):
                yield Veto(f'persistentvolume "{claim.volume}" not found')
                return
            for key in SUCCESSORS:
                if zones := zones_in(volume.labels.get(key, "")):
                    needs.append(
                        _Zoned(claim.key, volume.key, key, zones, self._within(key, zones))
                    )
        if needs:
            # A node that has none of the labels is taken to be in a cluster of one zone.
            zoned = np.any([self.columns.label(key).values for key in SUCCESSORS], axis=0)
            yield _InZones(zoned & ~np.all([each.inside for each in needs], axis=0), needs)

    def _within(self, key: str, zones: tuple[str, ...]) -> Mask:
        own, successor = self.columns.label(key), self.columns.label(SUCCESSORS[key])
        wanted = Requirement(key, "In", zones)
        return np.where(own.values, own.admitted(wanted), successor.admitted(wanted))
