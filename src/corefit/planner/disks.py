"""Once a pod from a manifest is placed, its disks are made, and they stay where they are."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from corefit.engine import Bind, Engine, VolumeReservation
from corefit.objects.node import HOSTNAME, ZONE, Node
from corefit.objects.selectors import equal_to
from corefit.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from corefit.objects.volumes import disk_of
from corefit.planner.plan import Outcome

# A class does not say how far its volumes reach, so we go by the name of its provisioner.
_ON_ONE_NODE = re.compile("local|lvm|zfs|host-?path|directpv")
_ON_THE_NETWORK = re.compile(r"nfs|\befs\b|file|smb|ceph|longhorn")


def make_disks(engine: Engine, outcomes: Iterable[Outcome]) -> list[str]:
    """Bind the placed pods' claims, as provisioners would. Returns what that had to assume."""
    assumed: dict[str, None] = {}
    for bind in (each.decision for each in outcomes if each.placed):
        assert isinstance(bind, Bind)
        if not (bind.pod.spec.volumes and (node := engine.node(bind.node))):
            continue
        reserved = {r.key: r.volume for r in bind.reservations if isinstance(r, VolumeReservation)}
        for key in filter(None, (each.claim_key(bind.pod.key) for each in bind.pod.spec.volumes)):
            if not (claim := engine.get(PersistentVolumeClaim, key)):
                continue
            if existing := engine.get(PersistentVolume, reserved.get(key) or ""):
                _bind(engine, claim, existing)
            elif key in reserved or claim.volume == f"for {key}":
                assumed[_provision(engine, claim, node)] = None
    return list(filter(None, assumed))


def _provision(engine: Engine, claim: PersistentVolumeClaim, node: Node) -> str:
    if not (maker := engine.get(StorageClass, claim.storage_class or "")):
        return ""
    label, words = ZONE, "to stay in the zone where they are made"
    if _ON_ONE_NODE.search(maker.provisioner):
        label, words = HOSTNAME, "to stay on the node where they are made"
    shared = claim.terms.access_modes & {"ReadWriteMany", "ReadOnlyMany"}
    reach = maker.reach
    if shared or label not in node.labels or _ON_THE_NETWORK.search(maker.provisioner):
        words = "to follow their pods anywhere"
    else:
        reach = (equal_to({label: node.labels[label]}),)
    disk = disk_of(maker.provisioner, claim.key)
    _bind(engine, claim, PersistentVolume(f"of {claim.key}", maker.key, claim.size, reach, disk))
    kind = "shared volumes" if shared else "volumes"
    return f"new {kind} of StorageClass {maker.key} are assumed {words}"


def _bind(engine: Engine, claim: PersistentVolumeClaim, volume: PersistentVolume) -> None:
    engine.put(replace(volume, claim=claim.key, free=False))
    engine.put(replace(claim, volume=volume.key, bound=True, remark=""))
