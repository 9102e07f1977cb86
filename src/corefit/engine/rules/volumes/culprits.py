"""Which claim or volume keeps a pod off a node, in words."""

from corefit.objects import quantity
from corefit.objects.selectors import Labels, matches
from corefit.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from corefit.objects.wording import unmet
from corefit.objects.zones import migrated_reach


def out_of_reach(
    claim: PersistentVolumeClaim, volume: PersistentVolume | None, labels: Labels
) -> str:
    if volume is None:
        return f"claim {claim.key} is bound to volume {claim.volume}, which does not exist"
    reached = any(matches(each, labels) for each in volume.reach)
    reach = migrated_reach(volume) if reached else volume.reach
    return f"volume {volume.key} of claim {claim.key} needs {unmet(reach, labels)}"


def unsupplied(claim: PersistentVolumeClaim, maker: StorageClass, node: str, labels: Labels) -> str:
    subject, size = f"claim {claim.key}", quantity.show("storage", claim.size)
    if claim.node not in ("", node):
        return f"the volume of {subject} is already being made on {claim.node}"
    if not maker.provisions:
        modes = " and ".join(sorted(claim.terms.access_modes))
        return (
            f"{subject} needs a free volume of {size}, {modes}, in class {maker.key}, which makes "
            "none, and this node reaches none that is left"
        )
    if not any(matches(each, labels) for each in maker.reach):
        return f"class {maker.key} of {subject} allows only {unmet(maker.reach, labels)}"
    return f"{subject} needs {size}, and no CSIStorageCapacity of class {maker.key} has that here"


def not_yet_bound(claim: PersistentVolumeClaim, maker: StorageClass | None) -> str:
    """For a claim that the scheduler does not bind."""
    if claim.volume:
        cause = f"waits for volume {claim.volume}"
    elif not claim.storage_class:
        cause = "has no class, and waits for a matching volume"
    elif maker is None:
        cause = f"names class {claim.storage_class}, which does not exist"
    else:
        cause = f"waits for {maker.provisioner}, as class {maker.key} binds at once (Immediate)"
    return f"claim {claim.key} {cause}"
