"""Events. A few writers work through a bounded backlog, so a burst of binds never waits on them."""

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from prometheus_client import Counter

from corefit.kube.client import Client
from corefit.kube.errors import ApiError
from corefit.kube.resources import EVENTS
from corefit.objects.pod import Pod
from corefit.objects.unpinned import why_unpinned
from corefit.scheduler.queued import QueuedPod

WRITERS = 4
BACKLOG = 50_000
REPEAT_AFTER = 1800  # the API server drops an event after an hour
_LONGEST_NOTE = 1024
_LONGEST_NAME = 253

log = logging.getLogger(__name__)


class PodEvent(NamedTuple):
    reason: str
    action: str
    pod: Pod
    note: str
    related: Pod | None = None


def scheduled(pod: Pod) -> PodEvent:
    return PodEvent("Scheduled", "Binding", pod, f"Successfully assigned {pod.key} to {pod.node}")


def not_pinned(pod: Pod) -> PodEvent | None:
    """A pod that requires alignment, yet can have no exclusive CPUs, must not pass unseen."""
    why = pod.spec.require and why_unpinned(pod.spec)
    return PodEvent("NotPinned", "Binding", pod, why[0].upper() + why[1:]) if why else None


def why_waiting(queued: QueuedPod, now: float) -> PodEvent | None:
    """None while the pod's last event says the same."""
    note, when = queued.told
    if not queued.judged or (queued.judged.message == note and now < when + REPEAT_AFTER):
        return None
    queued.told = queued.judged.message, now
    return PodEvent("FailedScheduling", "Scheduling", queued.pod, queued.judged.message)


def preempted(victim: Pod, by: Pod) -> PodEvent:
    note = f"Preempted by pod {by.uid} on node {victim.node}"
    return PodEvent("Preempted", "Preempting", victim, note, by)


def body(event: PodEvent, nanoseconds: int, hostname: str) -> dict[str, object]:
    controller, suffix = (event.related or event.pod).spec.scheduler_name, f".{nanoseconds:x}"
    when = datetime.fromtimestamp(nanoseconds / 1e9, UTC)
    return {
        "metadata": {"name": event.pod.name[: _LONGEST_NAME - len(suffix)].rstrip(".-") + suffix},
        "eventTime": when.isoformat(timespec="microseconds"),
        "reportingController": controller,
        "reportingInstance": f"{controller}-{hostname}"[:128],
        "type": "Warning" if event.reason in ("FailedScheduling", "NotPinned") else "Normal",
        "reason": event.reason,
        "action": event.action,
        "regarding": _reference(event.pod),
        "related": event.related and _reference(event.related),
        "note": event.note.encode()[:_LONGEST_NOTE].decode(errors="ignore"),
    }


def _reference(pod: Pod) -> dict[str, str]:
    names = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
    return {"apiVersion": "v1", "kind": pod.kind, **names}


class Recorder:
    def __init__(
        self, client: Client, hostname: str, dropped: Counter, binds_wait: Callable[[], bool]
    ) -> None:
        self._client, self._hostname, self._dropped = client, hostname, dropped
        self._binds_wait = binds_wait
        self._backlog: asyncio.Queue[tuple[PodEvent, int]] = asyncio.Queue(BACKLOG)

    def record(self, event: PodEvent) -> None:
        if self._backlog.full():
            self._dropped.inc()
        else:
            self._backlog.put_nowait((event, time.time_ns()))

    async def run(self) -> None:
        await asyncio.gather(*(self._write(gives_way=n > 0) for n in range(WRITERS)))

    async def flush(self) -> None:
        await self._backlog.join()

    async def _write(self, gives_way: bool) -> None:
        while True:
            while gives_way and self._binds_wait():  # an event costs the server what a bind does
                await asyncio.sleep(0.1)
            event, when = await self._backlog.get()
            try:
                path = EVENTS.path(event.pod.namespace)
                await self._client.create(path, body(event, when, self._hostname))
            except ApiError as error:
                self._dropped.inc()
                log.warning("an event is dropped: %s", error)
            self._backlog.task_done()
