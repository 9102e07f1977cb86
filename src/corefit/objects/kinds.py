"""The kinds of object that bear on placement, and how each is read."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

import msgspec
from msgspec import Raw

from corefit import documents
from corefit.objects import policies, storage
from corefit.objects.meta import Global, Object
from corefit.objects.node import read_node
from corefit.objects.pod import read_pod
from corefit.objects.workloads import read_workload


class Report(msgspec.Struct, frozen=True):
    """A node's NodeResourceTopology, as JSON for `corefit.nrt` to read."""

    kind: ClassVar[str] = "NodeResourceTopology"
    key: str
    document: bytes


class Kind(NamedTuple):
    group: str
    read: Callable[[bytes | Raw], Object]


def _report(document: bytes | Raw) -> Report:
    return Report(documents.decode(document, Global).key, bytes(document))


def _plain(group: str, *types: type[Global]) -> dict[str, Kind]:
    return {each.kind: Kind(group, partial(documents.decode, into=each)) for each in types}


def _workloads(group: str, *names: str) -> dict[str, Kind]:
    return {name: Kind(group, partial(read_workload, name)) for name in names}


KINDS = {
    "Pod": Kind("", read_pod),
    "Node": Kind("", read_node),
    Report.kind: Kind("topology.node.k8s.io", _report),
    **_workloads("", "ReplicationController"),
    **_workloads("apps", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"),
    **_workloads("batch", "Job", "CronJob"),
    **_plain("", policies.Namespace, policies.Service, policies.LimitRange),
    **_plain("policy", policies.Budget),
    **_plain("scheduling.k8s.io", policies.PriorityClass),
    **_plain("node.k8s.io", policies.RuntimeClass),
    storage.PersistentVolume.kind: Kind("", storage.read_volume),
    storage.Claim.kind: Kind("", storage.read_claim),
    storage.StorageClass.kind: Kind("storage.k8s.io", storage.read_class),
    storage.Capacity.kind: Kind("storage.k8s.io", storage.read_capacity),
    storage.CsiDriver.kind: Kind("storage.k8s.io", storage.read_driver),
    storage.CsiNode.kind: Kind("storage.k8s.io", storage.read_csi_node),
    storage.Attachment.kind: Kind("storage.k8s.io", storage.read_attachment),
}
