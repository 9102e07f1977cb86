"""What the engine answers."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Offer
from corefit.engine.facts import Topic
from corefit.objects.pod import Pod

Certainty: TypeAlias = Literal["exact", "estimated", "unknown"]


class Opinion(NamedTuple):
    """What somebody outside the engine says of one pod. It is never cached."""

    refused: Mapping[str, str] = {}  # a reason, by node
    bonus: Mapping[str, int] = {}  # points added to the total, by node


class Placement(NamedTuple):
    node: str
    ledger: Ledger | None = None  # before the pod; none where the topology is unknown
    offer: Offer | None = None
    remarks: tuple[str, ...] = ()  # what was assumed of the pod's claims

    @property
    def assumptions(self) -> tuple[str, ...]:
        if self.ledger is None:
            return self.remarks
        offered = self.offer.assumptions if self.offer else ()
        return self.ledger.assumptions + offered + self.remarks

    @property
    def certainty(self) -> Certainty:
        return "unknown" if self.ledger is None else "estimated" if self.assumptions else "exact"


class Unplaced(NamedTuple):
    message: str  # in kube-scheduler's words
    helped_by: frozenset[Topic]  # retrying is pointless until one of these is in the news
    misaligned: bool = False  # some node had the CPUs, but not in the shape needed
    assumptions: tuple[str, ...] = ()  # what those nodes' refusals rested on


class Preemption(NamedTuple):
    node: str
    victims: tuple[Pod, ...]  # the most important first
    violations: int  # victims that a disruption budget forbids
