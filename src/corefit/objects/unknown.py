"""Find what a pod's spec says that we do not understand.

A field or operator from a later Kubernetes, or a misspelt one, may be a constraint. Ignoring it
could put the pod where it must not go, so the pod is left pending instead.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec import inspect

from corefit.objects.constraints import EFFECTS, SpreadConstraint, Toleration
from corefit.objects.selectors import LABEL_OPERATORS, NODE_OPERATORS, LabelSelector, NodeTerm
from corefit.objects.spec import WITHHELD, PodSpec
from corefit.objects.stray_fields import stray_fields

# The rest of PodSpec in Kubernetes 1.37.
_NO_BEARING = """
    automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers
    evictionResponders hostAliases hostIPC hostPID hostname hostnameOverride
    imagePullSecrets readinessGates restartPolicy serviceAccount
    serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain
    terminationGracePeriodSeconds
"""
_KNOWN = {
    *_NO_BEARING.split(),
    *(name for name in PodSpec.__struct_encode_fields__ if not name.startswith("corefit.")),
}
_CONSTRAINTS = ("affinity", "tolerations", "topologySpreadConstraints")
_POLICIES = ("Honor", "Ignore")
_VALUES: dict[tuple[type, str], tuple[str, ...]] = {
    (LabelSelector, "operator"): LABEL_OPERATORS,
    (NodeTerm, "operator"): NODE_OPERATORS,
    (Toleration, "operator"): ("", "Equal", "Exists"),
    (Toleration, "effect"): ("", *EFFECTS),
    (SpreadConstraint, "whenUnsatisfiable"): ("DoNotSchedule", "ScheduleAnyway"),
    (SpreadConstraint, "nodeAffinityPolicy"): _POLICIES,
    (SpreadConstraint, "nodeTaintsPolicy"): _POLICIES,
}
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def unknowns(spec: bytes) -> tuple[str, ...]:
    """Describe each such thing in the JSON of a spec that has already been decoded."""
    fields = _FIELDS.decode(spec)
    found = []
    if not _KNOWN.issuperset(fields):
        strange = sorted(name for name in fields.keys() - _KNOWN if bytes(fields[name]) != b"null")
        found += [f"the field spec.{name}" for name in strange]
    for name in ("schedulingGroup", "workloadRef"):
        if name in fields and msgspec.json.decode(fields[name]) == WITHHELD:
            found.append(f"the field spec.{name}, which the snapshot did not save")
    found += [f"the field spec.{path}" for path in stray_fields(spec)]
    for name in _CONSTRAINTS:
        if name in fields:
            found += _within(name, bytes(fields[name]))
    return tuple(found)


@lru_cache(maxsize=1 << 12)
def _within(name: str, value: bytes) -> tuple[str, ...]:
    return tuple(_walk(msgspec.json.decode(value), _spec_types()[name], PodSpec, f"spec.{name}"))


@cache
def _spec_types() -> dict[str, inspect.Type]:
    fields = msgspec.structs.fields(PodSpec)
    return {
        f.encode_name: inspect.type_info(f.type) for f in fields if f.encode_name in _CONSTRAINTS
    }


def _walk(value: Any, kind: inspect.Type, parent: type, path: str) -> Iterator[str]:
    match kind:
        case inspect.UnionType(types=(first, _)):  # an optional field
            yield from _walk(value, first, parent, path)
        case inspect.VarTupleType() if value:
            for index, item in enumerate(value):
                yield from _walk(item, kind.item_type, parent, f"{path}[{index}]")
        case inspect.StructType() if value:
            types = {field.encode_name: field.type for field in kind.fields}
            for name, item in value.items():
                allowed = _VALUES.get((kind.cls, name)) or _VALUES.get((parent, name))
                if item is None:
                    continue
                if name not in types:
                    yield f"the field {path}.{name}"
                elif allowed and item not in allowed:
                    yield f"{item!r} in {path}.{name}"
                else:
                    yield from _walk(item, types[name], kind.cls, f"{path}.{name}")
