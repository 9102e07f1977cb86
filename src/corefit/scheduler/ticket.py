"""What the scheduler remembers of one of its pods until it is bound."""

from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Raw

from corefit import documents
from corefit.objects.meta import Fields
from corefit.objects.pod import Pod

UNSCHEDULABLE = "Unschedulable"
ERROR = "SchedulerError"


class Verdict(NamedTuple):
    """What a pod's status says of why it waits."""

    reason: str = ""
    message: str = ""
    nominated: str = ""


_NOTHING = Verdict()


@dataclass(slots=True, eq=False)
class Ticket:
    pod: Pod  # without its nomination, which is in the verdicts
    since: float
    version: str = ""
    shown: Verdict = _NOTHING  # by the API server, at that version
    verdict: Verdict | None = None  # ours, once we have one
    told: tuple[str, float] = ("", 0)  # the note and time of its last event
    misaligned: bool = False
    alone: bool = False  # whether its fate may differ from that of others of its shape
    failures: int = 0
    not_before: float = 0
    node: str = ""  # where it is counted while its bind is under way

    @property
    def nominated(self) -> str:
        return (self.verdict or self.shown).nominated


class _Metadata(Fields, frozen=True):
    resource_version: str = ""


class _Spec(Fields, frozen=True):
    node_name: str = ""
    scheduler_name: str = ""


class _Condition(Fields, frozen=True):
    type: str = ""
    reason: str = ""
    message: str = ""


class _Status(Fields, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    conditions: tuple[_Condition, ...] = ()


class Standing(Fields, frozen=True):
    """The parts of a pod that say how it is getting on. The engine has no use for them."""

    metadata: _Metadata = _Metadata()
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def verdict(self) -> Verdict:
        said = next((c for c in self.status.conditions if c.type == "PodScheduled"), _Condition())
        return Verdict(said.reason, said.message, self.status.nominated_node_name)


def read_standing(document: bytes | Raw) -> Standing:
    return documents.decode(document, Standing)
