"""Carry out placements: many at once, but in the order decided on any one node."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from itertools import count
from typing import TypeAlias

from corefit.errors import InputError
from corefit.kube.client import Client
from corefit.kube.errors import ApiError, NotSent, Refused
from corefit.kube.pacing import backoff
from corefit.kube.resources import PODS
from corefit.objects.pod import read_pod
from corefit.scheduler import cycle, events, volumes
from corefit.scheduler.cycle import Bind
from corefit.scheduler.extender import Extender, ExtenderError
from corefit.scheduler.panel import Panel
from corefit.scheduler.state import State

IN_FLIGHT = 32  # and so the most that can land after a paused leader's term
AHEAD = 512  # decisions that may wait for their bind; an urgent pod queues behind no more
_TIMEOUT = 10
_ATTEMPTS = 4

Check: TypeAlias = Callable[[], bool]

log = logging.getLogger(__name__)


class Overtaken(Exception):
    """The decision no longer holds."""


_FAULTS = (ApiError, ExtenderError, InputError, Overtaken, volumes.VolumeFault)


class Binder:
    def __init__(
        self,
        state: State,
        client: Client,
        extenders: Sequence[Extender],
        record: Callable[[events.Event], None],
    ) -> None:
        self._state, self._client, self._extenders, self._record = state, client, extenders, record
        self._slots = asyncio.Semaphore(IN_FLIGHT)
        self._volume_slots = asyncio.Semaphore(volumes.IN_FLIGHT)
        self._last: dict[str, asyncio.Event] = {}  # by node: set when its latest bind has ended
        self.queued = 0

    def room(self) -> int:
        """For more decisions. They wait for room for many, which are cheaper made in a row."""
        return AHEAD - self.queued if self.queued < AHEAD // 2 else 0

    async def carry_out(self, bind: Bind, leading: Check) -> None:
        """`leading` is true only in the term in which the bind was decided."""
        state, pod, ticket = self._state, bind.pod, bind.ticket

        def valid() -> bool:
            return leading() and state.backlog.holds(ticket)

        try:
            if pod.spec.volumes and valid():
                slots, cluster = self._volume_slots, state.engine.cluster
                handshake = volumes.Handshake(self._client, slots, cluster, pod, valid)
                await handshake.run(state.engine.bindings(pod.key))
            ours = await self._in_turn(bind, valid, leading)
        except _FAULTS as error:
            if valid():
                log.warning("cannot bind %s to %s: %s", pod.key, pod.node, error)
                now = time.monotonic()
                cycle.fail(state, ticket, f"binding to {pod.node} failed: {error}", now)
                if event := events.why_waiting(ticket, now):
                    self._record(event)
            else:
                cycle.undo(state, ticket)
        else:
            if ours:
                cycle.bound(state, bind, time.monotonic())
                self._record(events.scheduled(pod))

    async def _in_turn(self, bind: Bind, valid: Check, leading: Check) -> bool:
        node, ended = bind.pod.node, asyncio.Event()
        before, self._last[node] = self._last.get(node), ended
        self.queued += 1
        try:
            if before:
                await before.wait()
            async with self._slots:
                if valid() and (why := cycle.objection(self._state, bind.pod, time.monotonic())):
                    raise Overtaken(why)
                with self._state.metrics.binding.time():
                    return await self._bind(bind, valid, leading)
        finally:
            self.queued -= 1
            ended.set()
            if self._last[node] is ended:
                del self._last[node]

    async def _bind(self, bind: Bind, valid: Check, leading: Check) -> bool:
        """Raises if the pod is still pending. False if it has gone, or was bound by another.

        A bind of unknown outcome may yet land, so the pod stays counted and goes to the same node.
        """
        for failures in count(1):
            try:
                await self._send(bind, valid)
            except (ApiError, ExtenderError) as error:
                if failures == 1 and isinstance(error, NotSent):
                    raise
                if (node := await self._whereabouts(bind, leading)) != "":
                    return node == bind.pod.node
                if failures == _ATTEMPTS or isinstance(error, Refused | ExtenderError):
                    raise
                await asyncio.sleep(backoff(failures))
            else:
                break
        return True

    async def _send(self, bind: Bind, valid: Check) -> None:
        pod = bind.pod
        if self._extenders and valid() and await Panel(self._extenders, pod).bind():
            return
        metadata = {"name": pod.name, "uid": pod.uid, "annotations": bind.annotations}
        binding = {"metadata": metadata, "target": {"kind": "Node", "name": pod.node}}
        path = PODS.path(pod.namespace, pod.name, "binding")
        await self._client.create(path, binding, timeout=_TIMEOUT, only_if=valid)

    async def _whereabouts(self, bind: Bind, leading: Check) -> str | None:
        """The pod's node as of now, "" if it is pending, and None if it has gone or is going."""
        path = PODS.path(bind.pod.namespace, bind.pod.name)
        while True:
            try:
                pod = read_pod(await self._client.get(path, timeout=_TIMEOUT, only_if=leading))
            except Refused as error:
                if error.status == 404:
                    return None
                raise
            except ApiError:
                if not leading():
                    raise
                await asyncio.sleep(1)
            else:
                return None if pod.uid != bind.pod.uid or pod.terminating else pod.node
