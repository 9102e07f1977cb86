"""Apply what the watches see to the state."""

import logging

from msgspec import Raw
from msgspec.structs import replace

from corefit import documents
from corefit.engine.host import ABSENT
from corefit.errors import InputError
from corefit.kube import resources
from corefit.kube.listing import Selection
from corefit.kube.watch import Change
from corefit.objects.containers import Container
from corefit.objects.kinds import KINDS, NodeResourceTopology
from corefit.objects.meta import Fields
from corefit.objects.node import Node, read_node
from corefit.objects.pod import Pod, read_pod
from corefit.objects.spec import PodSpec
from corefit.objects.workloads import Workload, workload_key
from corefit.scheduler.rejections import is_rejection
from corefit.scheduler.state import State
from corefit.scheduler.ticket import Ticket, read_standing

_AGENTS = "app.kubernetes.io/name=corefit-agent"
_NOT_READY = "node.kubernetes.io/not-ready"
_WORKLOADS = (resources.REPLICA_SETS, resources.STATEFUL_SETS, resources.CONTROLLERS)
_STORAGE = (
    resources.VOLUMES,
    resources.CLAIMS,
    resources.STORAGE_CLASSES,
    resources.CSI_NODES,
    resources.CSI_DRIVERS,
    resources.CSI_CAPACITIES,
    resources.ATTACHMENTS,
)
_OTHERS = (resources.NODES, resources.NAMESPACES, resources.SERVICES, resources.BUDGETS)

log = logging.getLogger(__name__)


def selections(namespace: str) -> list[Selection]:
    return [
        # Failed pods are wanted, for some of them were rejected by their kubelet.
        Selection(resources.PODS, fields="status.phase!=Succeeded"),
        Selection(resources.LEASES, namespace, labels=_AGENTS),
        *map(Selection, (resources.TOPOLOGIES, *_OTHERS, *_WORKLOADS, *_STORAGE)),
    ]


class _LeaseSpec(Fields, frozen=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0


class _Lease(Fields, frozen=True):
    spec: _LeaseSpec = _LeaseSpec()


class Intake:
    def __init__(self, state: State) -> None:
        self.sole_binder = False  # whether we lead, and have seen all that earlier leaders did
        self.reports_expected = False  # whether a node first seen now is new, and may yet report
        self._state, self._engine = state, state.engine

    def apply(self, kind: str, change: Change, now: float) -> None:
        document = None if change.type == "DELETED" else change.object
        try:
            self._store(kind, change, document, now)
        except InputError as error:
            log.warning("%s %s is ignored: %s", kind, change.key, error)
            self._store(kind, change, None, now)

    def _store(self, kind: str, change: Change, document: Raw | None, now: float) -> None:
        key = change.key
        if kind == Pod.kind:
            self._pod(change, document, now)
        elif kind == Node.kind:
            self._node(key, document, now)
        elif kind == NodeResourceTopology.kind:
            self._state.reports.put(key, None if document is None else bytes(document))
        elif kind == resources.LEASES.kind:
            if change.object is not None:
                spec = documents.decode(change.object, _Lease).spec
                lasts = 0 if document is None else spec.lease_duration_seconds
                self._state.reports.vouch(spec.holder_identity, now + lasts)
        elif document is not None:
            self._engine.put(KINDS[kind].read(document))
        elif resources.BY_KIND[kind] in _WORKLOADS:
            self._engine.delete(Workload.kind, workload_key(kind, *key.split("/")))
        else:
            self._engine.delete(kind, key)

    def _node(self, name: str, document: Raw | None, now: float) -> None:
        state = self._state
        old = host.node if (host := self._engine.cluster.named.get(name)) else ABSENT
        new = ABSENT if document is None else read_node(document)
        if document is None:
            state.documents.of_node.pop(name, None)
            state.reports.awaited.pop(name, None)
            self._engine.delete(Node.kind, name)
        else:
            if state.documents.nodes:
                state.documents.of_node[name] = bytes(document)
            self._engine.put(new)
            # An agent can start only once its node is ready.
            if self.reports_expected and (old is ABSENT or _not_ready(old) > _not_ready(new)):
                state.reports.expect(name, now)
        if replace(new, images=()) != replace(old, images=()):
            state.reports.read_again(name)
            state.reopen(name)

    def _pod(self, change: Change, document: Raw | None, now: float) -> None:
        state, key = self._state, change.key
        if state.uncounted.pop(key, None):
            state.announce_room()
        state.documents.of_pod.pop(key, None)
        if document is None:
            return self._gone(key)
        try:
            pod = read_pod(document)
        except InputError as error:
            log.warning("Pod %s cannot be read: %s", key, error)
            pod = _stand_in(change, document, str(error))
            if pod.node and not pod.finished:
                state.uncounted[key] = pod.node
        ours = pod.spec.scheduler_name in state.profiles
        if state.documents.bound or (state.documents.pending and ours and not pod.node):
            state.documents.of_pod[key] = bytes(document)
        if pod.finished:
            self._finished(pod, document, ours, now)
        elif pod.node:
            self._bound(pod, ours)
        elif ours and not (pod.terminating or pod.spec.scheduling_gates):
            self._pending(pod, document, now)
        else:
            self._gone(key)
        return None

    def _pending(self, pod: Pod, document: Raw, now: float) -> None:
        state, standing = self._state, read_standing(document)
        if pod.nominated:
            pod = pod.replace(nominated="")
        known = state.backlog.tickets.get(pod.key)
        ticket = known or Ticket(pod, now)
        changed = not known or ticket.pod != pod
        ticket.version, ticket.shown = standing.metadata.resource_version, standing.verdict
        if changed:
            ticket.pod = pod
        if not ticket.node:
            if changed:
                state.backlog.add(ticket)
            state.nominations.set(pod, ticket.nominated)
            state.compare(ticket)

    def _bound(self, pod: Pod, ours: bool) -> None:
        state = self._state
        ticket = self._close(pod.key)
        foreseen = ticket is not None and ticket.node == pod.node
        if ours and ticket and not foreseen and self.sole_binder:
            log.warning("late bind: %s was bound to %s, but not by this leader", pod.key, pod.node)
            state.metrics.late_binds.inc()
        newcomer = not foreseen and (ticket or pod.key not in self._engine.cluster.located)
        if newcomer and pod.spec.demand:
            state.reports.read_again(pod.node)  # the report may have come before the pod did
        self._engine.put(pod)

    def _finished(self, pod: Pod, document: Raw, ours: bool, now: float) -> None:
        state, status = self._state, read_standing(document).status
        seen_alive = pod.key in self._engine.cluster.located or pod.key in state.backlog.tickets
        rejected = pod.node and seen_alive and is_rejection(status.reason, status.message)
        if rejected and ours:
            log.warning("%s rejected %s: %s", pod.node, pod.key, status.message)
            state.rejections.note(pod, status.reason, now)
            state.metrics.rejections.labels(status.reason).inc()
        self._gone(pod.key, freed=not rejected)

    def _gone(self, key: str, freed: bool = True) -> None:
        ticket = self._close(key)
        if host := self._engine.cluster.located.get(key):
            self._engine.delete(Pod.kind, key)
            if ticket or not freed:  # it never ran, so the pods after it were mispredicted
                self._state.reports.read_again(host.name)
            else:
                self._state.reopen(host.name)

    def _close(self, key: str) -> Ticket | None:
        if ticket := self._state.backlog.remove(key):
            self._state.nominations.drop(key)
            self._state.unshown.pop(ticket, None)
        return ticket


def _not_ready(node: Node) -> bool:
    return any(taint.key == _NOT_READY for taint in node.taints)


def _stand_in(change: Change, document: Raw, fault: str) -> Pod:
    """For a pod that cannot be read: one that the engine refuses to place, and says why."""
    standing = read_standing(document)
    spec = PodSpec((Container("unread"),), scheduler_name=standing.spec.scheduler_name).replace(
        unjudged=(f"this pod: {fault}",)
    )
    namespace, node, phase = (
        change.key.split("/")[0],
        standing.spec.node_name,
        standing.status.phase,
    )
    return Pod(change.key, namespace, spec, {}, {}, change.uid, node=node, phase=phase)
