"""Slips in a manifest that no API server has checked: a field misspelt, or indented wrongly.

Skipping `resource:` as an unknown field would plan a pod that asks for nothing. Only names like
those that bear on placement are refused, so that the fields of a later Kubernetes still pass.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias
from unicodedata import normalize

import msgspec
from msgspec import Raw

from corefit.errors import InputError
from corefit.objects import quantity
from corefit.objects.gangs import GANG_KINDS
from corefit.objects.pod import REQUIRE, Pod
from corefit.objects.spec import PodSpec
from corefit.objects.workloads import Workload

# The fields that belong in a mapping, each with its own layout if it has one to check.
_Layout: TypeAlias = dict[str, "_Layout | None"]

_BEARING = """
    affinity allocatable annotations containers initContainers labels limits namespace nodeName
    nodeSelector parallelism priorityClassName replicas requests resources taints tolerations
    topologySpreadConstraints unschedulable cpu memory minMember minTaskMember minCount
"""
_OPEN = "*"  # A layout that holds this leaves its other fields unjudged.
_WATCHED = tuple(_BEARING.split())


def _holding(names: str, **nested: _Layout) -> _Layout:
    return {**dict.fromkeys(names.split()), **nested}


_CONTAINER = _holding("", resources=_holding("limits requests"))
# What else a pod's spec holds is for `unknown` to judge, wherever the pod comes from.
_POD_SPEC = _holding(_OPEN, containers=_CONTAINER, initContainers=_CONTAINER) | _CONTAINER
_METADATA = _holding("namespace labels annotations")
_POD = _holding("", metadata=_METADATA, spec=_POD_SPEC)
_JOB = _holding("parallelism", template=_POD)
_REPLICAS = _holding("", metadata=_METADATA, spec=_holding("replicas", template=_POD))
_GANG = _holding("", gang=_holding("minCount"))
_GROUP = _holding(
    "",
    metadata=_METADATA,
    spec=_holding("minMember minTaskMember priorityClassName", schedulingPolicy=_GANG),
)
_LAYOUTS = {
    **{each.kind: _GROUP for each in GANG_KINDS},
    "Pod": _POD,
    "Node": _holding(
        "",
        metadata=_METADATA,
        spec=_holding("taints unschedulable"),
        status=_holding("allocatable"),
    ),
    "DaemonSet": _holding("", metadata=_METADATA, spec=_holding("", template=_POD)),
    "Job": _holding("", metadata=_METADATA, spec=_JOB),
    "CronJob": _holding("", metadata=_METADATA, spec=_holding("", jobTemplate={"spec": _JOB})),
    **dict.fromkeys(
        ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"), _REPLICAS
    ),
}
_ANYTHING = msgspec.json.Decoder(float_hook=str)  # A huge number must not be an error here.


def check(kind: str, document: bytes | Raw) -> None:
    if kind in _LAYOUTS and (slip := _first_slip(_ANYTHING.decode(document), _LAYOUTS[kind])):
        raise InputError(slip.removeprefix("."))


def doubts(objects: Iterable[object]) -> Iterator[str]:
    """What Kubernetes takes at its word, though nobody means it."""
    written: dict[PodSpec, str] = {}
    for each in objects:
        if isinstance(each, Workload):
            written[each.template.spec] = each.key
            yield from () if each.stored else _lost_requirement(each.template, each.key)
        elif isinstance(each, Pod) and not each.uid:
            written[each.spec] = f"Pod {each.key}"
            yield from _lost_requirement(each, f"Pod {each.key}")
    for spec, name in written.items():
        for container in (*spec.init_containers, *spec.containers):
            given = str((container.resources.limits | container.resources.requests).get("memory"))
            if given.endswith("m") and 0 < quantity.whole(given) < 1 << 10:
                yield f"{name}: memory: {given} is thousandths of a byte; write {given[:-1]}Mi"


def _lost_requirement(pod: Pod, name: str) -> Iterator[str]:
    if REQUIRE in pod.annotations:
        return
    if REQUIRE in pod.labels:
        yield f"{name}: {REQUIRE} does nothing as a label; make it an annotation"
    for key in pod.annotations:
        if key.startswith("corefit.dev/") and meant(key.partition("/")[2], ("require",)):
            yield f"{name}: the annotation {key} does nothing; write {REQUIRE}"


def _first_slip(value: object, layout: _Layout) -> str | None:
    if isinstance(value, list):
        for index, item in enumerate(value):
            if slip := _first_slip(item, layout):
                return f"[{index}]{slip}"
    elif isinstance(value, dict):
        for name, item in value.items():
            if name in layout:
                if (inner := layout[name]) and (slip := _first_slip(item, inner)):
                    return f".{name}{slip}"
            elif item and _OPEN not in layout and (right := meant(name, _WATCHED)):
                if right not in layout:
                    return f".{name}: does not belong here; check its indentation"
                return f".{name}: no such field; write {right}"
    return None


@lru_cache(maxsize=1 << 10)
def meant(name: str, known: tuple[str, ...]) -> str | None:
    """The known name, if any, that this one is or nearly is."""
    from difflib import get_close_matches

    lowered = {each.lower(): each for each in known}
    close = get_close_matches(normalize("NFKC", name[:64]).lower(), lowered, n=1, cutoff=0.82)
    return lowered[close[0]] if close else None
