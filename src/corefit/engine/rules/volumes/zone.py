"""A volume that is labelled with zones or regions can be had only in those."""

from collections.abc import Iterator

import numpy as np

from corefit.engine.framework.rule import Check, Fixed, Veto
from corefit.engine.rules.volumes.claims import VolumeRule, as_reserved
from corefit.engine.state.columns import Mask
from corefit.objects.pod import Pod
from corefit.objects.selectors import Requirement
from corefit.objects.storage import PersistentVolume, PersistentVolumeClaim
from corefit.objects.zones import SUCCESSORS, zones_in


class VolumeZone(VolumeRule):
    name = "VolumeZone"
    points = "preFilter+filter"
    kinds = (PersistentVolumeClaim.kind, PersistentVolume.kind)

    def checks(self, pod: Pod) -> Iterator[Check]:
        inside = []
        for named in filter(None, (each.persistent_volume_claim for each in pod.spec.volumes)):
            claim = as_reserved(self.store, f"{pod.namespace}/{named.claim_name}")
            if not (claim and claim.volume):
                continue
            if not (volume := self.store.get(PersistentVolume, claim.volume)):
                yield Veto(f'persistentvolume "{claim.volume}" not found')
                return
            for key in SUCCESSORS:
                if zones := zones_in(volume.labels.get(key, "")):
                    inside.append(self._within(key, zones))
        if inside:
            # A node that has none of the labels is taken to be in a cluster of one zone.
            zoned = np.any([self.columns.label(key).values for key in SUCCESSORS], axis=0)
            yield Fixed(zoned & ~np.all(inside, axis=0), "node(s) had no available volume zone")

    def _within(self, key: str, zones: tuple[str, ...]) -> Mask:
        own, successor = self.columns.label(key), self.columns.label(SUCCESSORS[key])
        wanted = Requirement(key, "In", zones)
        return np.where(own.values, own.admitted(wanted), successor.admitted(wanted))
