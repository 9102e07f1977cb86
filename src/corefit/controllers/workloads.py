"""The controllers of workloads: they add the replicas that the input lacks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, islice
from typing import Any

from msgspec.structs import replace

from corefit import limits
from corefit.controllers import admission, replicas, revisions
from corefit.controllers.replicas import OperatorWorkload
from corefit.controllers.rollouts import Rollout
from corefit.errors import InputError, within
from corefit.objects.meta import ApiObject, WatchEvent
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.objects.policies import LimitRange, PriorityClass, RuntimeClass
from corefit.objects.selectors import matches
from corefit.objects.spec import PodSpec
from corefit.objects.workloads import Workload, workload_key

_GIVE_DEFAULTS = (LimitRange.kind, PriorityClass.kind, RuntimeClass.kind)
_ROLL_OUT = ("Deployment", "StatefulSet", "DaemonSet")


def _lives(pod: Pod | None) -> bool:
    return pod is not None and not (pod.finished or pod.terminating)


class WorkloadControllers:
    def __init__(
        self,
        first_versions: Mapping[str, Workload],
        operated: Iterable[OperatorWorkload],
        assumed: Mapping[tuple[str, str], str],
    ) -> None:
        """`assumed` has a note on each class, by its kind and name, that the input did not give."""
        self.first_versions, self.assumed = first_versions, assumed
        # Operators' workloads, by each label of their selectors.
        self.operated: defaultdict[tuple[str, ...], list[OperatorWorkload]] = defaultdict(list)
        for workload in operated:
            for each in workload.selector:
                self.operated[workload.namespace, each.key, *each.values].append(workload)
        self.makers: dict[str, Workload] = {}  # the version that each replica was made from
        self.stored: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self.pods: dict[str, Pod] = self.stored[Pod.kind]
        # Pods' keys, by their owner's name, and by each label that may get them an owner.
        self.kin: defaultdict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
        self.made: dict[str, list[str]] = {}  # the keys of the replicas made for each workload
        # The keys of DaemonSets' pods, by their node and then by the DaemonSet's key.
        self.daemons: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.defaulted: dict[tuple[PodSpec, str], PodSpec] = {}

    def load(self, objects: list[ApiObject]) -> Iterator[ApiObject]:
        workloads = [each for each in objects if isinstance(each, Workload)]
        for each in objects:
            self._store(each)
        for more in accumulate(map(self._shortfall, workloads)):
            self._allow(more)
        # Those whose pods have fixed names pick first. A CronJob counts its Jobs' pods, so is last.
        workloads.sort(
            key=lambda each: (
                each.type != "StatefulSet",
                not isinstance(each, OperatorWorkload),
                each.type == "CronJob",
            )
        )
        made = {each.key: self._scale_up(each) for each in workloads}
        for each in objects:
            yield self._admit(each) if isinstance(each, Pod) else each
            if isinstance(each, Workload):
                yield from made[each.key]

    def apply(self, event: WatchEvent) -> Iterator[WatchEvent]:
        change, each = event
        before = self.stored[each.kind].get(each.key)
        if change == "DELETED":
            self.stored[each.kind].pop(each.key, None)
        else:
            self._store(each)
        yield WatchEvent(change, self._admit(each)) if isinstance(each, Pod) else event
        if isinstance(each, Workload):
            yield from self._scale_down(each, everything=change == "DELETED")
            if change != "DELETED":
                yield from (WatchEvent("ADDED", new) for new in self._scale_up(each))
        elif isinstance(each, Node) and change == "DELETED":
            for key in self.daemons.pop(each.name, {}).values():
                if (pod := self.pods.pop(key, None)) and not pod.node:  # bound ones go with it
                    yield WatchEvent("DELETED", pod)
        elif isinstance(each, Node) and each != before:
            for daemon in [w for w in self.stored[Workload.kind].values() if w.type == "DaemonSet"]:
                yield from (WatchEvent("ADDED", new) for new in self._scale_up(daemon, [each]))

    def rollouts(self) -> Iterator[Rollout]:
        """The workloads that have pods of an older template than their own."""
        for workload in self.stored[Workload.kind].values():
            if isinstance(workload, OperatorWorkload):
                rolls = workload.restarts
            else:
                rolls = workload.type in _ROLL_OUT and not self._is_operated(workload)
            if not (
                rolls and (old := self._outdated(workload, running := self._running(workload)))
            ):
                continue
            keys = {pod.key for pod in old}
            current = [pod for pod in running if pod.key not in keys]
            if partition := workload.strategy.rolling_update.partition:
                old = [
                    pod
                    for pod in old
                    if (replicas.ordinal_of(pod) or 0) - workload.first_ordinal >= partition
                ]
            # A manifest that states no size, as an autoscaled one should not, leaves it as it is.
            size = (
                workload.replicas
                if workload.states_replicas
                else max(workload.replicas, len(running))
            )
            if old:
                yield Rollout(
                    replace(workload, replicas=size), *self._blank(workload, current), old, current
                )

    def _outdated(self, workload: Workload, running: list[Pod]) -> list[Pod]:
        first, workloads = self.first_versions.get(workload.key), self.stored[Workload.kind]
        verdicts: dict[tuple[int, PodSpec | None], bool] = {}
        old = []
        for pod in running:
            origin = self.makers.get(pod.key)
            if (
                not origin
                and pod.owner
                and (pod.owner.kind, workload.type) == ("ReplicaSet", "Deployment")
            ):
                origin = workloads.get(workload_key("ReplicaSet", pod.namespace, pod.owner.name))
            if (origin := origin or (first if first is not workload else None)) is workload:
                continue
            if (key := (id(origin), None if origin else pod.spec)) not in verdicts:
                verdicts[key] = (
                    revisions.differ(workload, origin)
                    if origin
                    else revisions.outgrew(workload, pod)
                )
            if verdicts[key]:
                old.append(pod)
        return old

    def _store(self, each: ApiObject) -> None:
        self.stored[each.kind][each.key] = each
        if isinstance(each, Pod):
            self._allow(0)
            if owner := each.owner:
                for name in (owner.name, owner.name.rpartition("-")[0]):
                    self.kin[each.namespace, name][each.key] = None
                if owner.kind == "DaemonSet":
                    daemon = workload_key(owner.kind, each.namespace, owner.name)
                    self.daemons[replicas.node_of(each)][daemon] = each.key
            if self.operated or not owner:
                for label in ((each.namespace, *label) for label in each.labels.items()):
                    if not owner or label in self.operated:
                        self.kin[label][each.key] = None
        elif each.kind in _GIVE_DEFAULTS:
            self.defaulted.clear()
        elif len(self.stored[Node.kind]) > limits.NODES:
            raise InputError(f"more nodes than the limit of {limits.NODES:,}")

    def _allow(self, more: int) -> None:
        if len(self.pods) + more > limits.PODS:
            raise InputError(limits.TOO_MANY_PODS)

    def _admit(self, pod: Pod, maker: str = "") -> Pod:
        if pod.uid:  # the API server has been here already
            return pod
        if (pod.spec, pod.namespace) not in self.defaulted:
            ranges, priorities, runtimes = (self.stored[kind] for kind in _GIVE_DEFAULTS)
            local = [each for each in ranges.values() if each.namespace == pod.namespace]
            with within(f"{maker or f'Pod {pod.key}'}, with the defaults of its LimitRange"):
                spec = admission.with_defaults(pod.spec, local, priorities, runtimes)
            self.defaulted[pod.spec, pod.namespace] = spec
        spec = self.defaulted[pod.spec, pod.namespace]
        if self.assumed:
            named = (
                (RuntimeClass.kind, spec.runtime_class_name),
                (PriorityClass.kind, spec.priority_class_name),
            )
            notes = tuple(self.assumed[each] for each in named if each in self.assumed)
            pod = pod.replace(assumptions=pod.assumptions + notes)
        # A workload's replicas do not yet have all the labels that their affinities may refer to.
        return (
            pod.replace(spec=spec) if maker else admission.with_label_keys(pod.replace(spec=spec))
        )

    def _running(self, workload: Workload, *, named: bool = True) -> list[Pod]:
        """The pods that it adopts by their labels and, if `named`, those that name it as owner."""
        keys = dict(self.kin.get((workload.namespace, workload.name), {})) if named else {}
        by_requirement = [
            [self.kin.get((workload.namespace, each.key, value), {}) for value in each.values]
            for each in workload.selector
            if each.operator == "In"
        ]
        for some in min(by_requirement, key=lambda sets: sum(map(len, sets)), default=()):
            keys |= some
        if isinstance(workload, OperatorWorkload):
            return self._run_by_operator(workload, keys)
        pods = (self.pods[key] for key in keys if key in self.pods)
        return [pod for pod in pods if replicas.owns(workload, pod) and _lives(pod)]

    def _run_by_operator(self, workload: OperatorWorkload, keys: dict[str, None]) -> list[Pod]:
        keys |= self.kin.get((workload.namespace, workload.source.name), {})
        names = dict.fromkeys(f"{workload.namespace}/{n}" for n, _ in replicas.identities(workload))
        return [
            pod
            for pod in filter(None, map(self.pods.get, keys | names))
            if replicas.owns(workload, pod) or (pod.key in names and replicas.exists(pod))
            if _lives(pod) or (workload.completes and pod.phase == "Succeeded")
            if not self._has_other_owner(pod)
        ]

    def _has_other_owner(self, pod: Pod) -> bool:
        """Whether its owners lead up to a workload of the input that no operator made."""
        found: Pod | Workload | None = pod
        for _ in range(2):  # a Deployment's pods are the deepest
            if found and found.owner:
                key = workload_key(found.owner.kind, pod.namespace, found.owner.name)
                found = self.stored[Workload.kind].get(key)
        return type(found) is Workload and not found.owner

    def _is_operated(self, workload: Workload) -> bool:
        """Whether an operator made it to run pods that are counted with the operator's object."""
        if not (self.operated and workload.owner) or workload.owner.kind in (
            "Deployment",
            "CronJob",
        ):
            return False
        labels = workload.template.labels
        candidates = (self.operated.get((workload.namespace, *each), ()) for each in labels.items())
        return any(matches(each.selector, labels) for some in candidates for each in some)

    def _lacking(self, daemon: Workload, nodes: Iterable[Node]) -> list[Node]:
        """Those of the nodes that should run the daemon, and do not yet."""
        spec = replicas.daemon_spec(self._admit(replicas.blank(daemon), daemon.key))
        adopted = set(map(replicas.node_of, self._running(daemon, named=False)))
        return [
            node
            for node in nodes
            if node.name not in adopted
            and not _lives(self.pods.get(self.daemons.get(node.name, {}).get(daemon.key, "")))
            and replicas.suits(spec, node)
        ]

    def _shortfall(self, workload: Workload) -> int:
        owner, workloads = workload.owner, self.stored[Workload.kind]
        if owner and workload_key("Deployment", workload.namespace, owner.name) in workloads:
            return 0  # a Deployment counts the replicas of all its ReplicaSets
        if self._is_operated(workload):
            return 0
        if workload.type == "DaemonSet":
            return len(self._lacking(workload, self.stored[Node.kind].values()))
        running = self._running(workload)
        if workload.type == "StatefulSet":  # those that it is scaling away stand in for none
            running = [pod for pod in running if replicas.in_range(workload, pod)]
        return max(0, workload.replicas - len(running))

    def _scale_up(self, workload: Workload, nodes: Iterable[Node] = ()) -> list[ApiObject]:
        if workload.type == "DaemonSet":
            wanted = len(nodes := self._lacking(workload, nodes or self.stored[Node.kind].values()))
        else:
            wanted = self._shortfall(workload)
        if not wanted:
            return []
        self._allow(wanted)
        running = [] if workload.type == "DaemonSet" else self._running(workload)
        old = {pod.key for pod in self._outdated(workload, running)}
        parent, pod = self._blank(workload, [pod for pod in running if pod.key not in old])
        made: list[ApiObject] = [] if parent.key in self.stored[Workload.kind] else [parent]
        pods: Iterable[Pod]
        if workload.type == "DaemonSet":
            pods = replicas.daemons(pod, workload.name, nodes)
        elif isinstance(workload, OperatorWorkload):  # it passes over names that others have taken
            pods = islice(
                replicas.ordinals(replace(workload, replicas=limits.PODS), pod, self.pods), wanted
            )
        elif workload.type == "StatefulSet":
            pods = replicas.ordinals(workload, pod, self.pods)
        else:
            pods = replicas.alike(pod, workload.name, wanted, self.pods)
        if admission.has_label_keys(pod.spec):
            pods = map(admission.with_label_keys, pods)
        keys = self.made.setdefault(workload.key, [])
        for pod in pods:
            self._store(pod)
            self.makers[pod.key] = workload
            keys.append(pod.key)
            made.append(pod)
        return made

    def _blank(self, workload: Workload, current: list[Pod]) -> tuple[Workload, Pod]:
        """The direct owner of a new replica, and that replica but for its name."""
        parent = (
            replicas.replica_set(workload, current) if workload.type == "Deployment" else workload
        )
        pod = self._admit(replicas.blank(parent), workload.key)
        if isinstance(workload, OperatorWorkload) and (
            real := next(filter(replicas.exists, current), None)
        ):
            pod = replicas.copied(workload, pod, real)
        return parent, pod

    def _scale_down(self, workload: Workload, everything: bool) -> Iterator[WatchEvent]:
        """Take back replicas that were made here. The input's own pods go by its own events."""
        keys = self.made.get(workload.key, [])
        if workload.type == "DaemonSet" and not everything:
            return
        excess = len(keys) if everything else len(self._running(workload)) - workload.replicas
        for _ in range(min(excess, len(keys))):
            if pod := self.pods.pop(keys.pop(), None):
                yield WatchEvent("DELETED", pod)
