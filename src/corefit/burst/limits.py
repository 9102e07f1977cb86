"""The CPU limits that the kubelet granted a pod, in millicores, from the pod's JSON.

The spec says what was asked for, which may be a resize that was refused. The status says what the
containers were given.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import msgspec

from corefit import documents
from corefit.burst.strategy import ANNOTATIONS
from corefit.errors import within
from corefit.objects import quantity
from corefit.objects.pod import MIRROR

_Amounts: TypeAlias = dict[str, quantity.Quantity] | None

_SMALLEST = 10  # The kubelet rounds a limit up to this.
_RESIZE = {"PodResizePending", "PodResizeInProgress"}


class _View(msgspec.Struct, rename="camel", gc=False): ...


class _Limits(_View):
    limits: _Amounts = None
    requests: _Amounts = None


class _LimitedContainer(_View):
    name: str
    resources: _Limits | None = None
    restart_policy: str | None = None


class _GrantedContainer(_View):
    name: str
    resources: _Limits | None = None
    container_id: str = msgspec.field(default="", name="containerID")


class _ResizeCondition(_View):
    type: str
    status: str


class _LimitedMetadata(_View):
    name: str
    uid: str
    namespace: str = "default"
    generation: int = 0
    annotations: dict[str, str] | None = None


class _AskedLimits(_View):
    containers: tuple[_LimitedContainer, ...]
    init_containers: tuple[_LimitedContainer, ...] = ()
    resources: _Limits | None = None
    overhead: _Amounts = None


class _GrantedLimits(_View):
    conditions: tuple[_ResizeCondition, ...] = ()
    container_statuses: tuple[_GrantedContainer, ...] = ()
    init_container_statuses: tuple[_GrantedContainer, ...] = ()
    resources: _Limits | None = None
    observed_generation: int = 0
    qos_class: str = ""
    resize: str = ""  # Before Kubernetes 1.33, this field told of a resize.


class _LimitedPod(_View):
    metadata: _LimitedMetadata
    spec: _AskedLimits
    status: _GrantedLimits = msgspec.field(default_factory=_GrantedLimits)


class Limit(NamedTuple):
    granted: int
    asked: int


class ContainerLimit(NamedTuple):
    name: str
    id: str  # This is empty until the status has it.
    limit: Limit


class PodLimits(NamedTuple):
    namespace: str
    name: str
    uid: str
    cgroup_uid: str  # A static pod's cgroup is not named for its mirror's UID.
    annotations: Mapping[str, str]  # Only those that bear on burst are kept.
    limit: Limit | None  # This is the limit of the pod's own cgroup.
    containers: tuple[ContainerLimit, ...]  # Containers without a limit are left out.
    resizing: bool  # The kubelet may be writing new limits, so the base is not known.


def _cpu(amounts: _Amounts) -> int:
    return quantity.milli((amounts or {}).get("cpu", 0))


def _limit(resources: _Limits | None) -> int:
    return _cpu(resources.limits) if resources else 0


def _pod_limit(spec: _AskedLimits, own: int, of: Callable[[_LimitedContainer], int]) -> int:
    """The most that its containers may use at once, as the kubelet sums it. Zero for no limit."""
    if not own:
        if not all(map(of, spec.init_containers + spec.containers)):
            return 0
        sidecars = 0
        for container in spec.init_containers:
            own = max(own, sidecars + of(container))
            sidecars += of(container) if container.restart_policy == "Always" else 0
        own = max(own, sidecars + sum(map(of, spec.containers)))
    return own + _cpu(spec.overhead)


def _both(granted: int, asked: int) -> Limit | None:
    return Limit(max(granted, _SMALLEST), max(asked, _SMALLEST)) if granted else None


def read_limits(raw: bytes | msgspec.Raw) -> PodLimits:
    pod = documents.decode(raw, _LimitedPod)
    meta, spec, status = pod.metadata, pod.spec, pod.status
    statuses = {s.name: s for s in status.init_container_statuses + status.container_statuses}
    reported = {name: s.resources for name, s in statuses.items() if s.resources}

    def asked(container: _LimitedContainer) -> int:
        return _limit(container.resources)

    def granted(container: _LimitedContainer) -> int:
        given = reported.get(container.name, container.resources)
        # The kubelet reads a status's limit from the quota. A pinned container has none, so after
        # a resize only its request is up to date, and in a Guaranteed pod the two are the same.
        requested = _cpu(given.requests) if given and status.qos_class == "Guaranteed" else 0
        return requested or _limit(given)

    conditions = {c.type for c in status.conditions if c.status == "True"}
    unsettled = meta.generation > status.observed_generation or bool(conditions & _RESIZE)
    with within(f"pod {meta.namespace}/{meta.name}"):
        # Kubelets that give the pod's own status a limit read it from the cgroup, so it may be a
        # quota that we raised. It serves only as a bound, while the spec's limit is in doubt.
        own_asked = _limit(spec.resources)
        own_in_doubt = bool(own_asked and status.resources and unsettled)
        own_granted = _limit(status.resources) if own_in_doubt else own_asked
        limit = _both(_pod_limit(spec, own_granted, granted), _pod_limit(spec, own_asked, asked))
        # A container with no limit of its own is given the pod's.
        containers = tuple(
            ContainerLimit(
                c.name, statuses[c.name].container_id if c.name in statuses else "", both
            )
            for c in spec.init_containers + spec.containers
            if (both := _both(granted(c) or own_granted, asked(c) or own_asked))
        )

    refused = "PodResizePending" in conditions or status.resize in ("Deferred", "Infeasible")
    if refused and "PodResizeInProgress" not in conditions:
        # The grant stands, but where the status does not give it the spec is no guide.
        resizing = any(c.name not in reported for c in spec.containers)
    else:
        limits = [limit, *(container.limit for container in containers)]
        resizing = any(each.granted != each.asked for each in limits if each)
    resizing |= own_in_doubt

    annotations = meta.annotations or {}
    # Anyone can write the annotation, but the kubelet reports only on a true mirror.
    cgroup_uid = annotations.get(MIRROR, meta.uid) if statuses else meta.uid
    ours = {name: annotations[name] for name in ANNOTATIONS if name in annotations}
    return PodLimits(
        meta.namespace, meta.name, meta.uid, cgroup_uid, ours, limit, containers, resizing
    )
