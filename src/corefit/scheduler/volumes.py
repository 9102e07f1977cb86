"""The handshake that binds a pod's delayed claims, which must end before the pod is bound."""

import asyncio
from collections.abc import Callable, Iterable

from corefit import documents
from corefit.engine.claims import Binding, claim_keys
from corefit.engine.cluster import Cluster
from corefit.kube.client import Client
from corefit.kube.resources import CLAIMS, VOLUMES
from corefit.objects.meta import Fields
from corefit.objects.pod import Pod
from corefit.objects.selectors import matches
from corefit.objects.storage import PersistentVolume, PersistentVolumeClaim, read_claim, read_volume

PATIENCE = 600
IN_FLIGHT = 16
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"


class VolumeFault(Exception):
    """The pod must be placed afresh."""


class _Version(Fields, frozen=True):
    resource_version: str


class _Versioned(Fields, frozen=True):
    metadata: _Version


def unbound(cluster: Cluster, pod: Pod) -> list[str]:
    claims = (
        (key, cluster.facts.peek(PersistentVolumeClaim, key))
        for key in dict.fromkeys(claim_keys(pod))
    )
    return [key for key, claim in claims if not (claim and claim.bound)]


def is_asked_for(claim: PersistentVolumeClaim, volume: PersistentVolume | None, node: str) -> bool:
    """Whether our half of the handshake stands."""
    return claim.bound or (claim.is_awaited_by(volume) if volume else claim.node == node)


def is_ready(cluster: Cluster, claim: PersistentVolumeClaim, node: str) -> bool:
    if not (claim.bound and (volume := cluster.facts.peek(PersistentVolume, claim.volume))):
        return False
    labels = cluster.named[node].node.labels
    if not any(matches(selector, labels) for selector in volume.reach):
        raise VolumeFault(f"volume {volume.key} cannot be reached from node {node}")
    return True


class Handshake:
    def __init__(
        self,
        client: Client,
        slots: asyncio.Semaphore,  # shared by all handshakes, of which there may be thousands
        cluster: Cluster,
        pod: Pod,
        valid: Callable[[], bool],
    ) -> None:
        self._client, self._cluster, self._node, self._valid = client, cluster, pod.node, valid
        self._slots, self._claims = slots, unbound(cluster, pod)

    async def run(self, bindings: Iterable[Binding]) -> None:
        """Raises `VolumeFault` or `ApiError`. What has been written is never taken back."""
        chosen = dict(bindings)
        for key, volume in chosen.items():
            async with self._slots:
                await self._ask(key, volume)
        for _ in range(PATIENCE):
            if all([await self._is_done(key, chosen.get(key)) for key in self._claims]):
                return
            await asyncio.sleep(1)
        raise VolumeFault(f"its claims were not bound within {PATIENCE} s")

    async def _ask(self, key: str, name: str | None) -> None:
        claim, volume, version = await self._read(key, name)
        if is_asked_for(claim, volume, self._node):
            return
        # The version lets only one of two rivals win.
        metadata: dict[str, object] = {"resourceVersion": version}
        patch = {"metadata": metadata}
        if volume is None:
            if claim.node:
                raise VolumeFault(f"claim {key} is being provisioned for node {claim.node}")
            path = CLAIMS.path(*key.split("/"))
            metadata["annotations"] = {_SELECTED_NODE: self._node}
        else:
            if volume.claim:
                raise VolumeFault(f"volume {name} has been taken by claim {volume.claim}")
            path = VOLUMES.path(name=volume.key)
            metadata["annotations"] = {_BY_CONTROLLER: "yes"}
            names = {"namespace": key.split("/")[0], "name": claim.name, "uid": claim.uid}
            patch["spec"] = {"claimRef": {"apiVersion": "v1", "kind": claim.kind, **names}}
        await self._client.patch(path, patch, only_if=self._valid)

    async def _is_done(self, key: str, name: str | None) -> bool:
        facts = self._cluster.facts
        if not self._valid():
            raise VolumeFault("the attempt was given up")
        if not (claim := facts.peek(PersistentVolumeClaim, key)):
            raise VolumeFault(f"claim {key} was deleted")
        if is_ready(self._cluster, claim, self._node):
            return True
        volume = facts.peek(PersistentVolume, name) if name else None
        if not is_asked_for(claim, volume, self._node):
            async with self._slots:
                claim, volume, _ = await self._read(key, name)  # our watch may only be behind
            if not is_asked_for(claim, volume, self._node):
                undone = f"the claimRef of volume {name}" if name else _SELECTED_NODE
                raise VolumeFault(f"claim {key} was not bound, and {undone} was removed")
        return False

    async def _read(
        self, key: str, name: str | None
    ) -> tuple[PersistentVolumeClaim, PersistentVolume | None, str]:
        """As they are now, with the version of the one that we would write to."""
        last = await self._client.get(CLAIMS.path(*key.split("/")))
        claim, volume = read_claim(last), None
        if name:
            last = await self._client.get(VOLUMES.path(name=name))
            volume = read_volume(last)
        return claim, volume, documents.decode(last, _Versioned).metadata.resource_version
