"""The classes that manifests name, for a cluster that we made up and so has none of its own."""

from collections.abc import Iterable

from corefit.objects.meta import ApiObject, Metadata
from corefit.objects.pod import Pod
from corefit.objects.policies import PriorityClass, RuntimeClass
from corefit.objects.spec import PodSpec
from corefit.objects.storage import (
    EVERYWHERE,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    claim_from,
)
from corefit.objects.workloads import Workload

_DEFAULT = "(default)"  # no real class can have this name


def assumed_classes(objects: Iterable[ApiObject]) -> dict[str, ApiObject]:
    """Each class that is named and missing, by the note that tells of it."""
    given: set[tuple[str, str | None]] = set()
    claims: list[PersistentVolumeClaim] = []
    specs: dict[PodSpec, None] = {}
    for each in objects:
        match each:
            case Workload():
                specs[each.template.spec] = None
                claims += [claim_from(template, "") for template in each.claim_templates]
            case Pod(uid=""):
                specs[each.spec] = None
            case PersistentVolumeClaim(uid=""):
                claims.append(each)
            case PersistentVolume():  # the claims of its class are meant to find it
                given.add((StorageClass.kind, each.storage_class or None))
            case StorageClass(default=True):
                given |= {(each.kind, each.key), (each.kind, None)}
            case StorageClass() | RuntimeClass() | PriorityClass():
                given.add((each.kind, each.key))

    assumed: dict[str, ApiObject] = {}
    for spec in specs:
        ephemeral = (volume.ephemeral for volume in spec.volumes if volume.ephemeral)
        claims += [claim_from(each.volume_claim_template, "") for each in ephemeral]
        if (name := spec.runtime_class_name) and (RuntimeClass.kind, name) not in given:
            assumed[_note(RuntimeClass.kind, name, "no overhead")] = RuntimeClass(Metadata(name))
        name = "" if spec.priority is not None else spec.priority_class_name
        if name and not name.startswith("system-") and (PriorityClass.kind, name) not in given:
            assumed[_note(PriorityClass.kind, name, "priority 0")] = PriorityClass(Metadata(name))
    for wanted in dict.fromkeys(claim.storage_class for claim in claims if not claim.volume):
        if wanted != "" and (StorageClass.kind, wanted) not in given:
            key = wanted or _DEFAULT
            note = _note(StorageClass.kind, key, "room for any volume on any node")
            assumed[note] = StorageClass(key, "", False, EVERYWHERE, wanted is None, "")
    return assumed


def _note(kind: str, name: str, traits: str) -> str:
    which = f"a default {kind}" if name == _DEFAULT else f"{kind} {name}"
    return f"{which} is not in the input, and is assumed to exist, with {traits}"
