"""Writes to pods other than binds: why one waits, and the eviction of another."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime

from corefit.kube.client import STRATEGIC, Client
from corefit.kube.errors import ApiError, Refused
from corefit.kube.resources import PODS
from corefit.objects.pod import Pod
from corefit.scheduler.state import State
from corefit.scheduler.ticket import Ticket

WRITERS = 8

log = logging.getLogger(__name__)


def status_patch(ticket: Ticket) -> dict[str, object]:
    """Its resourceVersion keeps it from landing on a pod that has been bound meanwhile."""
    assert ticket.verdict is not None
    reason, message, nominated = ticket.verdict
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    if not ticket.shown.reason:
        condition["lastTransitionTime"] = _now()
    return {
        "metadata": {"resourceVersion": ticket.version},
        "status": {"conditions": [condition], "nominatedNodeName": nominated or None},
    }


async def show_verdicts(
    state: State, client: Client, leading: Callable[[], bool], wanted: asyncio.Event
) -> None:
    """For ever, write the statuses that lag. `wanted` is set when there may be some."""

    async def write() -> None:
        while True:
            while not (state.unshown and leading()):
                wanted.clear()
                await wanted.wait()
            ticket = next(iter(state.unshown))
            del state.unshown[ticket]
            path = PODS.path(ticket.pod.namespace, ticket.pod.name, "status")
            try:
                await client.patch(path, status_patch(ticket), STRATEGIC, only_if=leading)
            except ApiError as error:
                if not is_outdated(error):  # if it is, the watch is about to say how
                    log.warning("cannot write a pod's status: %s", error)
                    await asyncio.sleep(1)
                    if state.backlog.holds(ticket) and not ticket.node:
                        state.compare(ticket)

    await asyncio.gather(*(write() for _ in range(WRITERS)))


async def evict(client: Client, victim: Pod, by: Pod, leading: Callable[[], bool]) -> bool:
    """Says whether it was we who deleted it. The UID spares a successor of the same name."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{by.spec.scheduler_name}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": _now(),
    }
    patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
    path = PODS.path(victim.namespace, victim.name)
    try:
        await client.patch(f"{path}/status", patch, STRATEGIC, only_if=leading)
        await client.delete(path, {"preconditions": {"uid": victim.uid}}, only_if=leading)
    except ApiError as error:
        if is_outdated(error):
            return False
        raise
    return True


def is_outdated(error: ApiError) -> bool:
    """The object has changed or gone since we saw it."""
    return isinstance(error, Refused) and error.status in (404, 409)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
