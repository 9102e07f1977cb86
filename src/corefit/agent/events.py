"""Warning events on pods, sent in the background so that nobody waits for them."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Protocol

from corefit.kube.client import Client
from corefit.kube.errors import ApiError
from corefit.kube.resources import EVENTS

log = logging.getLogger(__name__)

_BACKLOG = 256
_NOTE_BYTES, _INSTANCE_CHARACTERS = 1024, 128  # The API server refuses longer ones.
# Events share the reports' rate limit, and a pod that keeps earning them must not use it up.
_PAUSE_SECONDS = 0.2


class Subject(Protocol):
    """Whatever names a pod, since burst and the sources each hold pods in a form of their own."""

    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def uid(self) -> str: ...


class Events:
    def __init__(self, node_name: str) -> None:
        self._node_name = node_name
        self._queue: asyncio.Queue[dict[str, Any]] = asyncio.Queue(_BACKLOG)

    def warn(self, pod: Subject, reason: str, message: str) -> None:
        log.warning("pod %s/%s: %s", pod.namespace, pod.name, message)
        identity = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        event = {
            "metadata": {"namespace": pod.namespace, "generateName": "corefit-agent-"},
            "regarding": {"apiVersion": "v1", "kind": "Pod", **identity},
            "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "reportingController": "corefit.dev/agent",
            "reportingInstance": self._node_name[:_INSTANCE_CHARACTERS],
            "type": "Warning",
            "action": "Configuring",
            "reason": reason,
            "note": message.encode(errors="replace")[:_NOTE_BYTES].decode(errors="ignore"),
        }
        with suppress(asyncio.QueueFull):  # The message is in the log already.
            self._queue.put_nowait(event)

    async def run(self, client: Client) -> None:
        while True:
            event = await self._queue.get()
            try:
                await client.create(EVENTS.path(event["metadata"]["namespace"]), event)
            except ApiError as error:
                log.warning("cannot post an event: %s", error)
            await asyncio.sleep(_PAUSE_SECONDS)
