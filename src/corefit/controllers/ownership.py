"""Which of the input's pods each workload counts as its own."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from corefit.controllers.replicas import TEMPLATE_HASH, OperatorWorkload, exists, identities
from corefit.objects.meta import Owner
from corefit.objects.pod import HELM_HOOK, Pod
from corefit.objects.selectors import matches
from corefit.objects.workloads import Workload, workload_key

_NAME_KEPT = 30  # Operators shorten long names when they derive others from them.
# These run their pods through a workload of another type, named after them with a suffix.
_DELEGATES = {"Deployment": "ReplicaSet", "CronJob": "Job"}


class Ownership:
    """An index of pods, so that no workload has to look through them all."""

    def __init__(
        self,
        pods: Mapping[str, Pod],
        workloads: Mapping[str, Workload],
        of_operators: Iterable[OperatorWorkload],
    ) -> None:
        """The two mappings are the caller's, and go on changing."""
        self._pods, self._workloads = pods, workloads
        # Pods' keys, by their owner's name, and by each label that may get them an owner.
        self._kin: defaultdict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
        # Operators' workloads, by each label of their selectors.
        self._operated: defaultdict[tuple[str, ...], list[OperatorWorkload]] = defaultdict(list)
        # Operators' objects, by the namespace, kind and name of each owner that their pods name.
        self._sources: dict[tuple[str, str, str], Owner] = {}
        for workload in of_operators:
            namespace, source = workload.namespace, workload.source
            self._sources[namespace, source.kind, source.name] = source
            self._sources.setdefault((namespace, workload.type, workload.name), source)
            for each in workload.selector:
                self._operated[workload.namespace, each.key, *each.values].append(workload)

    def add(self, pod: Pod) -> None:
        if owner := pod.owner:
            for name in (owner.name, owner.name.rpartition("-")[0]):
                self._kin[pod.namespace, name][pod.key] = None
        if self._operated or not owner:
            for label in ((pod.namespace, *label) for label in pod.labels.items()):
                if not owner or label in self._operated:
                    self._kin[label][pod.key] = None

    def pods_of(self, workload: Workload, *, named: bool = True) -> list[Pod]:
        """The pods that it adopts by their labels and, if `named`, those that name it as owner."""
        keys = dict(self._kin.get((workload.namespace, workload.name), {})) if named else {}
        by_requirement = [
            [self._kin.get((workload.namespace, each.key, value), {}) for value in each.values]
            for each in workload.selector
            if each.operator == "In"
        ]
        for some in min(by_requirement, key=lambda sets: sum(map(len, sets)), default=()):
            keys |= some
        if isinstance(workload, OperatorWorkload):
            return self._pods_of_operator(workload, keys)
        pods = filter(None, map(self._pods.get, keys))
        return [pod for pod in pods if _owns(workload, pod) and lives(pod)]

    def is_counted_by_owner(self, workload: Workload) -> bool:
        """Whether its pods are counted with its Deployment, or with an operator's object."""
        if not (owner := workload.owner):
            return False
        if owner.kind in _DELEGATES:
            key = workload_key("Deployment", workload.namespace, owner.name)
            return owner.kind == "Deployment" and key in self._workloads
        labels = workload.template.labels
        found = (self._operated.get((workload.namespace, *each), ()) for each in labels.items())
        return any(matches(each.selector, labels) for some in found for each in some)

    def _pods_of_operator(self, workload: OperatorWorkload, keys: dict[str, None]) -> list[Pod]:
        keys |= self._kin.get((workload.namespace, workload.source.name), {})
        names = dict.fromkeys(f"{workload.namespace}/{name}" for name, _ in identities(workload))
        return [
            pod
            for pod in filter(None, map(self._pods.get, keys | names))
            if _runs(workload, pod) or (pod.key in names and exists(pod))
            if lives(pod) or (workload.completes and pod.phase == "Succeeded")
            if not self._has_other_owner(pod, workload.source)
        ]

    def _has_other_owner(self, pod: Pod, source: Owner) -> bool:
        """Whether its owners lead up to another operator's object, or to a plain workload."""
        owner = pod.owner
        if owner and self._sources.get((pod.namespace, owner.kind, owner.name), source) != source:
            return True
        found: Pod | Workload | None = pod
        for _ in range(2):  # No pod is further from its topmost owner than a Deployment's.
            if found and found.owner:
                key = workload_key(found.owner.kind, pod.namespace, found.owner.name)
                found = self._workloads.get(key)
        return type(found) is Workload and not found.owner


def lives(pod: Pod | None) -> bool:
    return pod is not None and not (pod.finished or pod.terminating)


def _owns(workload: Workload, pod: Pod) -> bool:
    if pod.owner is None:
        return _adopts(workload, pod)
    if pod.owner.kind == _DELEGATES.get(workload.type):
        return pod.owner.name.rpartition("-")[0] == workload.name
    return (pod.owner.kind, pod.owner.name) == (workload.type, workload.name)


def _adopts(workload: Workload, pod: Pod) -> bool:
    if not (workload.selector and matches(workload.selector, pod.labels)):
        return False
    if workload.type.endswith("Job") or HELM_HOOK in pod.annotations:
        return False
    # These really take only pods with a hash or a name of theirs. A running pod is still counted,
    # since whoever writes one by hand beside a manifest means it for a replica.
    if workload.type in ("Deployment", "StatefulSet"):
        return TEMPLATE_HASH in pod.labels or (exists(pod) and not workload.stored)
    return True


def _runs(workload: OperatorWorkload, pod: Pod) -> bool:
    """Operators run pods through workloads of many kinds, so labels tell more than owners do."""
    owner, source = pod.owner, workload.source
    if owner is None and (HELM_HOOK in pod.annotations or not exists(pod)):
        return False
    if workload.selector and matches(workload.selector, pod.labels):
        related = (
            owner is None or source.name[:_NAME_KEPT] in owner.name or owner.name == workload.name
        )
        return related and not any(matches(rival, pod.labels) for rival in workload.rivals)
    if owner is None or any(
        not r.admits(pod.labels.get(r.key, r.values[0])) for r in workload.selector
    ):
        return False
    if (owner.kind, owner.name) == (source.kind, source.name):
        return workload.lone or pod.name.startswith(f"{workload.name}-")
    return (owner.kind, owner.name) == (workload.type, workload.name)
