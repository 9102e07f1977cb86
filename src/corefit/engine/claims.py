"""Which volume each claim has, or has been promised.

A promise is stored among the facts like any object, so whatever rests on it is told when it goes.
"""

from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

import msgspec
from msgspec.structs import replace

from corefit.engine.cluster import Cluster
from corefit.engine.facts import Facts
from corefit.engine.host import Host
from corefit.objects.meta import ApiObject
from corefit.objects.pod import Pod
from corefit.objects.storage import PersistentVolumeClaim


class Binding(NamedTuple):
    claim: str  # namespace/name
    volume: str | None  # none to provision on the pod's node


class Promise(msgspec.Struct, frozen=True):
    kind: ClassVar[str] = "Promise"
    key: str  # the claim's
    volume: str | None
    node: str


def claim_keys(pod: Pod) -> Iterator[str]:
    return filter(None, (volume.claim_key(pod.key) for volume in pod.spec.volumes))


def as_promised(facts: Facts, key: str) -> PersistentVolumeClaim | None:
    """The claim as it will be once its promise, if it has one, is kept."""
    claim = facts.get(PersistentVolumeClaim, key)
    if claim is None or claim.bound or not (promise := facts.get(Promise, key)):
        return claim
    if promise.volume:
        return replace(claim, volume=promise.volume, bound=True)
    return replace(claim, node=promise.node)


def claims_of(facts: Facts, pod: Pod) -> list[PersistentVolumeClaim]:
    """Those that exist, each once."""
    return [claim for key in dict.fromkeys(claim_keys(pod)) if (claim := as_promised(facts, key))]


def remarks(facts: Facts, pod: Pod) -> tuple[str, ...]:
    claims = (facts.peek(PersistentVolumeClaim, key) for key in claim_keys(pod))
    return tuple(claim.remark for claim in claims if claim and claim.bound and claim.remark)


class Promises:
    """Each stands until its claim is bound or deleted, or no pod counts on it any more."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pods: dict[str, set[str]] = {}  # by the claim that they count on
        cluster.on_pod.append(self._pod_moved)
        cluster.on_object.append(self._object_changed)

    def make(self, pod: Pod, node: str, bindings: Iterable[Binding]) -> None:
        """The pod also comes to count on what was promised to the claims that it shares."""
        for claim, volume in bindings:
            self._pods.setdefault(claim, set())
            self._cluster.set_object(Promise.kind, claim, Promise(claim, volume, node))
        for claim in self._pods.keys() & claim_keys(pod):
            self._pods[claim].add(pod.key)

    def to(self, pod_key: str) -> tuple[Binding, ...]:
        host = self._cluster.located.get(pod_key)
        keys = dict.fromkeys(claim_keys(host.pods[pod_key])) if host else ()
        promises = (self._cluster.facts.peek(Promise, key) for key in keys)
        return tuple(Binding(each.key, each.volume) for each in promises if each)

    def _pod_moved(self, pod: Pod, host: Host, sign: int) -> None:
        if pod.spec.volumes and pod.key not in self._cluster.located:
            for claim in claim_keys(pod):
                if pods := self._pods.get(claim):
                    pods.discard(pod.key)
                    if not pods:
                        self._end(claim)

    def _object_changed(self, old: ApiObject | None, new: ApiObject | None) -> None:
        waiting = isinstance(new, PersistentVolumeClaim) and not new.bound
        if isinstance(old, PersistentVolumeClaim) and old.key in self._pods and not waiting:
            self._end(old.key)

    def _end(self, claim: str) -> None:
        del self._pods[claim]
        self._cluster.set_object(Promise.kind, claim, None)
