"""The zone and region labels of volumes, old and new."""

from msgspec.structs import replace

from corefit.objects.node import ZONE
from corefit.objects.selectors import Requirement
from corefit.objects.storage import PersistentVolume, Reach

_REGION = "topology.kubernetes.io/region"
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_OLD_REGION = "failure-domain.beta.kubernetes.io/region"
# Each label, and the one that stands in for it on a node that lacks it.
SUCCESSORS = {_OLD_ZONE: ZONE, _OLD_REGION: _REGION, ZONE: ZONE, _REGION: _REGION}
_DRIVERS_ZONE = {
    "kubernetes.io/aws-ebs": "topology.ebs.csi.aws.com/zone",
    "kubernetes.io/gce-pd": "topology.gke.io/zone",
    "kubernetes.io/cinder": "topology.cinder.csi.openstack.org/zone",
}


def zones_in(label: str) -> tuple[str, ...]:
    """Those of `a__b`. Like kube-scheduler, find none in a label that has an empty one."""
    zones = tuple(zone.strip() for zone in label.split("__"))
    return zones if all(zones) else ()


def migrated_reach(volume: PersistentVolume) -> Reach:
    """Where a CSI driver serves an in-tree volume, its own label tells the node's zone."""
    if not (own := _DRIVERS_ZONE.get(volume.plugin)):
        return volume.reach
    asked = {each.key for selector in volume.reach for each in selector}
    stated = [key for keys in (asked, volume.labels) for key in (ZONE, _OLD_ZONE) if key in keys]
    if not stated:
        return volume.reach
    renamed = {stated[0]: own} | ({_OLD_REGION: _REGION} if stated[0] == _OLD_ZONE else {})
    zones = () if stated[0] in asked else zones_in(volume.labels[stated[0]])
    more = (Requirement(own, "In", zones),) if zones else ()
    return tuple(
        (*(replace(each, key=renamed.get(each.key, each.key)) for each in selector), *more)
        for selector in volume.reach
    )
