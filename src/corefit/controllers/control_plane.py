"""Do to offline input what the API server and the controllers would do to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from corefit import limits
from corefit.controllers import admission, replicas
from corefit.controllers.volumes import with_claims
from corefit.errors import InputError, within
from corefit.objects.meta import ApiObject, WatchEvent
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.objects.policies import LimitRange, PriorityClass, RuntimeClass
from corefit.objects.spec import PodSpec
from corefit.objects.workloads import Workload, workload_key

_GIVE_DEFAULTS = (LimitRange.kind, PriorityClass.kind, RuntimeClass.kind)


def play(events: Iterable[WatchEvent]) -> list[WatchEvent]:
    """Objects first, of which the last version counts; then watch events; replicas among both."""
    loaded: dict[tuple[str, str], ApiObject] = {}
    watched = []
    for event in events:
        each = event.object
        if event.type != "LOADED":
            watched.append(event)
            continue
        # A name that ends in a dash is a `generateName`: each such object is a new one.
        if isinstance(each, Pod) and each.key.endswith("-"):
            each = each.replace(key=f"{each.key}{len(loaded)}")
        elif isinstance(each, Workload) and each.name.endswith("-"):
            each = replace(each, name=f"{each.name}{len(loaded)}")
        loaded[each.kind, each.key] = each
    plane = _ControlPlane()
    played = [WatchEvent("LOADED", each) for each in plane.load(list(loaded.values()))]
    for event in watched:
        played += plane.apply(event)
    return with_claims(played)


def _lives(pod: Pod | None) -> bool:
    return pod is not None and not (pod.finished or pod.terminating)


class _ControlPlane:
    def __init__(self) -> None:
        self.stored: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self.pods: dict[str, Pod] = self.stored[Pod.kind]
        # Pods' keys, by their owner's name or, lacking an owner, by each label.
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
        # A StatefulSet has no choice of names, so it picks first. A CronJob counts its Jobs' pods.
        workloads.sort(key=lambda each: (each.type != "StatefulSet", each.type == "CronJob"))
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
            else:
                for label in each.labels.items():
                    self.kin[each.namespace, *label][each.key] = None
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
        return admission.with_label_keys(pod.replace(spec=spec))

    def _running(self, workload: Workload, *, named: bool = True) -> list[Pod]:
        """The pods that it adopts by their labels and, if `named`, those that name it as owner."""
        keys = dict(self.kin.get((workload.namespace, workload.name), {})) if named else {}
        for label in ((each.key, value) for each in workload.selector for value in each.values):
            keys |= self.kin.get((workload.namespace, *label), {})
        pods = (self.pods[key] for key in keys if key in self.pods)
        return [pod for pod in pods if replicas.owns(workload, pod) and _lives(pod)]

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
        made: list[ApiObject] = []
        parent = workload
        if workload.type == "Deployment":
            parent = replicas.replica_set(workload, self._running(workload))
            made += [parent] if parent.key not in self.stored[Workload.kind] else []
        pod = self._admit(replicas.blank(parent), workload.key)
        if workload.type == "StatefulSet":
            pods = replicas.ordinals(workload, pod, self.pods)
        elif workload.type == "DaemonSet":
            pods = replicas.daemons(pod, workload.name, nodes)
        else:
            pods = replicas.alike(pod, workload.name, wanted, self.pods)
        keys = self.made.setdefault(workload.key, [])
        for pod in pods:
            self._store(pod)
            keys.append(pod.key)
            made.append(pod)
        return made

    def _scale_down(self, workload: Workload, everything: bool) -> Iterator[WatchEvent]:
        """Take back replicas that were made here. The input's own pods go by its own events."""
        keys = self.made.get(workload.key, [])
        if workload.type == "DaemonSet" and not everything:
            return
        excess = len(keys) if everything else len(self._running(workload)) - workload.replicas
        for _ in range(min(excess, len(keys))):
            if pod := self.pods.pop(keys.pop(), None):
                yield WatchEvent("DELETED", pod)
