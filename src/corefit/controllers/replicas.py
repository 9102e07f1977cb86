"""The pods that a workload's controller would make."""

import zlib
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import count, islice

import msgspec
from msgspec.structs import replace

from corefit.objects.constraints import Toleration, untolerated
from corefit.objects.meta import Owner
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.objects.selectors import NodeSelector, NodeTerm, Requirement, equal_to, matches
from corefit.objects.spec import PodSpec
from corefit.objects.volumes import ClaimName, Volume
from corefit.objects.workloads import Workload

_HASH = "pod-template-hash"
_DAEMONS_TOLERATE = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}
# These run their pods through a workload of another type, named after them with a suffix.
_DELEGATES = {"Deployment": "ReplicaSet", "CronJob": "Job"}


def owns(workload: Workload, pod: Pod) -> bool:
    if pod.owner is None:
        adopts = bool(workload.selector) and not workload.type.endswith("Job")
        return adopts and matches(workload.selector, pod.labels)
    if pod.owner.kind == _DELEGATES.get(workload.type):
        return pod.owner.name.rpartition("-")[0] == workload.name
    return (pod.owner.kind, pod.owner.name) == (workload.type, workload.name)


def replica_set(deployment: Workload, running: Iterable[Pod]) -> Workload:
    """The ReplicaSet that new replicas join: that of most running ones, or else a new one."""
    hashes = Counter(pod.labels[_HASH] for pod in running if _HASH in pod.labels)
    fresh = f"{zlib.crc32(msgspec.json.encode(deployment.template)):08x}"
    label = {_HASH: max(hashes, key=hashes.__getitem__, default=fresh)}
    return replace(
        deployment,
        type="ReplicaSet",
        name=f"{deployment.name}-{label[_HASH]}",
        selector=deployment.selector + equal_to(label),
        template=deployment.template.replace(labels=deployment.template.labels | label),
        owner=Owner(deployment.type, deployment.name, controller=True),
    )


def blank(workload: Workload) -> Pod:
    """A replica but for its name."""
    template, owner = workload.template, Owner(workload.type, workload.name, controller=True)
    if workload.type.endswith("Job"):
        names = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), workload.name)
        template = template.replace(labels=template.labels | names)
    return template.replace(namespace=workload.namespace, owner=owner, uid="")


def alike(pod: Pod, stem: str, wanted: int, taken: Container[str]) -> Iterator[Pod]:
    keys = (f"{pod.namespace}/{stem}-{number}" for number in count())
    return (pod.replace(key=key) for key in islice((k for k in keys if k not in taken), wanted))


def ordinals(workload: Workload, pod: Pod, taken: Container[str]) -> Iterator[Pod]:
    """A StatefulSet's pods, each with its own name, labels and claims."""
    claims = [each.metadata.name for each in workload.claim_templates]
    others = tuple(volume for volume in pod.spec.volumes if volume.name not in claims)
    for ordinal in range(workload.first_ordinal, workload.first_ordinal + workload.replicas):
        name = f"{workload.name}-{ordinal}"
        if (key := f"{pod.namespace}/{name}") in taken:
            continue
        own = tuple(Volume(claim, ClaimName(f"{claim}-{name}")) for claim in claims)
        labels = pod.labels | {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
        }
        spec = pod.spec.replace(volumes=own + others) if own else pod.spec
        yield pod.replace(key=key, labels=labels, spec=spec)


def in_range(workload: Workload, pod: Pod) -> bool:
    """Whether a StatefulSet still wants a pod of this ordinal."""
    digits = pod.key.rpartition("-")[2]
    is_ordinal = digits.isdecimal() and len(digits) < 20
    return not is_ordinal or 0 <= int(digits) - workload.first_ordinal < workload.replicas


def daemon_spec(pod: Pod) -> PodSpec:
    """With the tolerations that a DaemonSet adds."""
    effects = _DAEMONS_TOLERATE
    if pod.spec.host_network:
        effects = effects | {"network-unavailable": "NoSchedule"}
    extra = [Toleration(f"node.kubernetes.io/{k}", "Exists", "", e) for k, e in effects.items()]
    return pod.spec.replace(tolerations=(*pod.spec.tolerations, *extra))


def suits(spec: PodSpec, node: Node) -> bool:
    repelled = node.taints and untolerated(node.taints, spec.tolerations)
    return not repelled and spec.selects(node.name, node.labels)


def daemons(pod: Pod, stem: str, nodes: Iterable[Node]) -> Iterator[Pod]:
    spec = daemon_spec(pod)
    for node in nodes:
        key = f"{pod.namespace}/{stem}-{node.name}"
        yield pod.replace(key=key, spec=_aimed_at(spec, node.name))


def node_of(daemon: Pod) -> str:
    """Where a DaemonSet's pod runs, or is meant to."""
    required = daemon.spec.affinity.node_affinity.required or NodeSelector()
    fields = (each for term in required.node_selector_terms for each in term.match_fields)
    return daemon.node or next((name for each in fields for name in each.values), "")


def _only(node: str) -> NodeSelector:
    return NodeSelector((NodeTerm(match_fields=(Requirement("metadata.name", "In", (node,)),)),))


def _aimed_at(spec: PodSpec, node: str) -> PodSpec:
    aimed = replace(spec.affinity.node_affinity, required=_only(node))
    return spec.replace(affinity=replace(spec.affinity, node_affinity=aimed))
