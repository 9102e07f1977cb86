"""Do to offline input what the API server and the controllers would do to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from corefit import limits
from corefit.errors import InputError, within
from corefit.objects import admission, replicas
from corefit.objects.meta import Event, Object
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.objects.policies import LimitRange, PriorityClass, RuntimeClass
from corefit.objects.spec import Spec
from corefit.objects.volume_controllers import with_claims
from corefit.objects.workloads import Workload, workload_key

_GIVE_DEFAULTS = (LimitRange.kind, PriorityClass.kind, RuntimeClass.kind)


def play(events: Iterable[Event]) -> list[Event]:
    """Objects first, of which the last version counts; then watch events; replicas among both."""
    loaded: dict[tuple[str, str], Object] = {}
    watched = []
    for event in events:
        each = event.object
        if event.type != "LOADED":
            watched.append(event)
            continue
        # A name that ends in a dash is a `generateName`: each such pod is a new one.
        if isinstance(each, Pod) and each.key.endswith("-"):
            each = each.replace(key=f"{each.key}{len(loaded)}")
        loaded[each.kind, each.key] = each
    plane = _ControlPlane()
    played = [Event("LOADED", each) for each in plane.load(list(loaded.values()))]
    for event in watched:
        played += plane.apply(event)
    return with_claims(played)


class _ControlPlane:
    def __init__(self) -> None:
        self.stored: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self.pods: dict[str, Pod] = self.stored[Pod.kind]
        # Pods' keys, by their owner's name or, lacking an owner, by each label.
        self.kin: defaultdict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
        self.made: dict[str, list[str]] = {}  # the keys of the replicas made for each workload
        self.defaulted: dict[tuple[Spec, str], Spec] = {}

    def load(self, objects: list[Object]) -> Iterator[Object]:
        workloads = [each for each in objects if isinstance(each, Workload)]
        for each in objects:
            self._store(each)
        self._allow(sum(self._shortfall(each) for each in workloads))
        # A StatefulSet has no choice of names, so it picks first.
        workloads.sort(key=lambda each: each.type != "StatefulSet")
        made = {each.key: self._scale_up(each) for each in workloads}
        for each in objects:
            yield self._admit(each) if isinstance(each, Pod) else each
            if isinstance(each, Workload):
                yield from made[each.key]

    def apply(self, event: Event) -> Iterator[Event]:
        change, each = event
        if change == "DELETED":
            self.stored[each.kind].pop(each.key, None)
        else:
            self._store(each)
        yield Event(change, self._admit(each)) if isinstance(each, Pod) else event
        if isinstance(each, Workload):
            yield from self._scale_down(each, everything=change == "DELETED")
            if change != "DELETED":
                self._allow(self._shortfall(each))
                yield from (Event("ADDED", new) for new in self._scale_up(each))
        elif isinstance(each, Node) and change != "DELETED":
            for daemon in [w for w in self.stored[Workload.kind].values() if w.type == "DaemonSet"]:
                yield from (Event("ADDED", new) for new in self._scale_up(daemon, [each]))

    def _store(self, each: Object) -> None:
        self.stored[each.kind][each.key] = each
        if isinstance(each, Pod):
            self._allow(0)
            if owner := each.owner:
                for name in (owner.name, owner.name.rpartition("-")[0]):
                    self.kin[each.namespace, name][each.key] = None
            else:
                for label in each.labels.items():
                    self.kin[each.namespace, *label][each.key] = None
        elif each.kind in _GIVE_DEFAULTS:
            self.defaulted.clear()
        elif len(self.stored[Node.kind]) > limits.NODES:
            raise InputError(f"more nodes than the limit of {limits.NODES:,}")

    def _allow(self, more: int) -> None:
        if len(self.pods) + more > limits.PODS:
            raise InputError(f"more pods than the limit of {limits.PODS:,}, replicas included")

    def _admit(self, pod: Pod) -> Pod:
        if pod.uid:  # the API server has been here already
            return pod
        if (pod.spec, pod.namespace) not in self.defaulted:
            ranges, priorities, runtimes = (self.stored[kind] for kind in _GIVE_DEFAULTS)
            local = [each for each in ranges.values() if each.namespace == pod.namespace]
            with within(f"Pod {pod.key}, with the defaults of its LimitRange"):
                spec = admission.with_defaults(pod.spec, local, priorities, runtimes)
            self.defaulted[pod.spec, pod.namespace] = spec
        spec = self.defaulted[pod.spec, pod.namespace]
        return admission.with_label_keys(pod.replace(spec=spec))

    def _running(self, workload: Workload) -> list[Pod]:
        keys = dict(self.kin.get((workload.namespace, workload.name), {}))
        for label in ((each.key, value) for each in workload.selector for value in each.values):
            keys |= self.kin.get((workload.namespace, *label), {})
        pods = (self.pods[key] for key in keys if key in self.pods)
        return [p for p in pods if replicas.owns(workload, p) and not (p.finished or p.terminating)]

    def _shortfall(self, workload: Workload) -> int:
        owner, workloads = workload.owner, self.stored[Workload.kind]
        if owner and workload_key("Deployment", workload.namespace, owner.name) in workloads:
            return 0  # a Deployment counts the replicas of all its ReplicaSets
        nodes = len(self.stored[Node.kind])
        wanted = nodes if workload.type == "DaemonSet" else workload.replicas
        return max(0, wanted - len(self._running(workload)))

    def _scale_up(self, workload: Workload, nodes: Iterable[Node] = ()) -> list[Object]:
        if not (wanted := self._shortfall(workload)):
            return []
        running = self._running(workload)
        made: list[Object] = []
        parent = workload
        if workload.type == "Deployment":
            parent = replicas.replica_set(workload, running)
            made += [parent] if parent.key not in self.stored[Workload.kind] else []
        pod = self._admit(replicas.blank(parent).replace(key=workload.key))
        if workload.type == "StatefulSet":
            pods = replicas.ordinals(workload, pod, self.pods)
        elif workload.type == "DaemonSet":
            nodes = nodes or self.stored[Node.kind].values()
            pods = replicas.daemons(pod, workload.name, nodes, running)
        else:
            pods = replicas.alike(pod, workload.name, wanted, self.pods)
        keys = self.made.setdefault(workload.key, [])
        for pod in pods:
            self._store(pod)
            keys.append(pod.key)
            made.append(pod)
        return made

    def _scale_down(self, workload: Workload, everything: bool) -> Iterator[Event]:
        """Take back replicas that were made here. The input's own pods go by its own events."""
        keys = self.made.get(workload.key, [])
        if workload.type == "DaemonSet" and not everything:
            return
        excess = len(keys) if everything else len(self._running(workload)) - workload.replicas
        for _ in range(min(excess, len(keys))):
            if pod := self.pods.pop(keys.pop(), None):
                yield Event("DELETED", pod)
