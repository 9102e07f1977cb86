"""What the scheduler remembers of one of its pods until it is bound."""

from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Raw

from corefit import documents
from corefit.objects.meta import Fields
from corefit.objects.pod import Pod

UNSCHEDULABLE = "Unschedulable"
ERROR = "SchedulerError"


class ScheduledCondition(NamedTuple):
    """What a pod's status says of why it waits: its PodScheduled condition, and nominated node."""

    reason: str = ""
    message: str = ""
    nominated: str = ""


_NOTHING = ScheduledCondition()


@dataclass(slots=True, eq=False)
class QueuedPod:
    pod: Pod  # without its nomination, which is in the conditions
    since: float
    version: str = ""
    shown: ScheduledCondition = _NOTHING  # by the API server, at that version
    judged: ScheduledCondition | None = None  # ours, once we have one
    told: tuple[str, float] = ("", 0)  # the note and time of its last event
    misaligned: bool = False
    alone: bool = False  # whether its fate may differ from that of others of its shape
    failures: int = 0
    not_before: float = 0
    node: str = ""  # where it is counted while its bind is under way

    @property
    def condition(self) -> ScheduledCondition:
        return self.judged or self.shown

    @property
    def nominated(self) -> str:
        return self.condition.nominated

    @property
    def with_nomination(self) -> Pod:
        return self.pod.replace(nominated=self.nominated) if self.nominated else self.pod


class _StandingMetadata(Fields, frozen=True):
    resource_version: str = ""


class _StandingSpec(Fields, frozen=True):
    node_name: str = ""
    scheduler_name: str = ""


class _StandingCondition(Fields, frozen=True):
    type: str = ""
    reason: str = ""
    message: str = ""


class _StandingStatus(Fields, frozen=True):
    phase: str = "Pending"
    nominated_node_name: str = ""
    conditions: tuple[_StandingCondition, ...] = ()


class PodStanding(Fields, frozen=True):
    """The parts of a pod that say how it is getting on. The engine has no use for them."""

    metadata: _StandingMetadata = _StandingMetadata()
    spec: _StandingSpec = _StandingSpec()
    status: _StandingStatus = _StandingStatus()

    @property
    def condition(self) -> ScheduledCondition:
        said = next(
            (c for c in self.status.conditions if c.type == "PodScheduled"), _StandingCondition()
        )
        return ScheduledCondition(said.reason, said.message, self.status.nominated_node_name)


def read_standing(document: bytes | Raw) -> PodStanding:
    return documents.decode(document, PodStanding)
