"""What the agent asks of a mode: to be the source of the node's ledger."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec
from prometheus_client import CollectorRegistry

from corefit.agent.bursting import Bursting
from corefit.agent.config import Config
from corefit.agent.events import Subject
from corefit.allocator.ledger import Ledger
from corefit.objects.node import Node
from corefit.objects.pod import Pod


class PodChange(NamedTuple):
    uid: str
    pod: Pod | None  # None once it is deleted
    raw: msgspec.Raw | None  # its JSON, for what `Pod` leaves out: decode it, do not keep it


class Report(NamedTuple):
    ledger: Ledger
    pods: tuple[Pod, ...]  # those that the ledger accounts for; a scheduler replays the others


@dataclass(frozen=True, slots=True)
class Context:
    """What a source is made with. Nothing here waits on the API server."""

    root: Path
    registry: CollectorRegistry
    bursting: Bursting  # the agent tells it of pods, settings and pinned CPUs
    warn: Callable[[Subject, str, str], None]  # posts a pod's Warning event: reason, message
    changed: Callable[[], None]  # call it whenever `report()` may have a new answer
    scheduler_names: tuple[str, ...] = ("corefit",)  # Only these schedulers' proposals are trusted.


class Source(Protocol):
    """All calls come from the event loop, in any order, and may come before `run` begins."""

    def configure(self, config: Config, node: Node) -> None:
        """Called once the Node is known, and again when it or the configuration changes."""

    def update_pods(self, changes: Sequence[PodChange], synced: bool) -> None:
        """`synced` says that every pod bound to the node has now been told of."""

    def report(self) -> Report | None:
        """None while the ledger is not known. Nothing is published then, and the Lease lapses."""

    async def run(self) -> None:
        """Work until cancelled. An `InputError` ends the agent with that message."""
