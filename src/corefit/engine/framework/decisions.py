"""What the engine answers. Reasons stay data until a message is asked for."""

from collections import Counter
from collections.abc import Mapping, Set
from typing import Literal, NamedTuple, TypeAlias

from corefit.allocator.certainty import Certainty
from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Offer, Refusal
from corefit.engine.state.reservations import Reservation
from corefit.engine.state.store import Topic
from corefit.objects.meta import ApiObject
from corefit.objects.pod import Pod


class Reason(NamedTuple):
    """Why a node will not take a pod."""

    text: str  # in kube-scheduler's words, and alike on every node that fails alike
    resource: str = ""  # that the node lacks, if that is why
    rule: str = ""
    refusal: Refusal | None = None  # if it is the node's policy that objects
    # These two are about one node, and only an explanation fills them in.
    objects: tuple[str, ...] = ()  # those at fault, each as `Kind namespace/name`
    detail: str = ""
    # For a reason that is no node's: whether it is a routine wait, or an error in a filter.
    severity: Literal["", "quiet", "error"] = ""


class NodeVerdicts(NamedTuple):
    """What somebody outside the engine, such as an extender, says of nodes for one pod."""

    refused: Mapping[str, str] = {}  # a reason, by node
    bonus: Mapping[str, int] = {}  # points to add to the total, by node
    unresolvable: Set[str] = frozenset()  # those of the refused where no preemption would help


class Bind(NamedTuple):
    """The pod should go to this node."""

    pod: Pod  # as it will be once bound
    ledger: Ledger | None = None  # before the pod; none where the topology is unknown
    offer: Offer | None = None
    reservations: tuple[Reservation, ...] = ()  # what must be written before the bind
    remarks: tuple[str, ...] = ()  # what the rules assumed
    rejection: Refusal | None = None  # by the kubelet, if the node was chosen as stock would
    disturbances: int = 0  # those that the node had seen by then

    @property
    def node(self) -> str:
        return self.pod.node

    @property
    def is_pinned(self) -> bool:
        return self.offer is not None and any(grant.cpus for grant in self.offer.grants)

    @property
    def assumptions(self) -> tuple[str, ...]:
        answer = self.offer or self.rejection
        of_node = self.ledger.assumptions if self.ledger else ()
        return of_node + (answer.assumptions if answer else ()) + self.remarks

    @property
    def certainty(self) -> Certainty:
        return "unknown" if self.ledger is None else "estimated" if self.assumptions else "exact"


class Wait(NamedTuple):
    """The pod fits nowhere for now."""

    pod: Pod
    nodes: int  # in the cluster
    reasons: Mapping[Reason, int]  # with the number of nodes that give each
    helped_by: frozenset[Topic]  # Trying again is pointless until one of these is in the news.
    veto: Reason | None = None  # if no node was even asked
    leaving: tuple[Pod, ...] = ()  # the victims that it still waits for, on its nominated node
    remedy: ApiObject | None = None  # an object as it should become, to let the pod in
    preface: str = ""  # what its gang has to do with it
    untried: bool = False  # whether its gang is not yet ready to be judged

    @property
    def message(self) -> str:
        """As kube-scheduler would put it."""
        if not self.nodes:
            return "no nodes available to schedule pods"
        if self.veto and self.veto.severity == "error":
            return f'running "{self.veto.rule}" filter plugin: {self.veto.text}'
        counts: Counter[str] = Counter()
        for reason, nodes in self.reasons.items():
            counts[reason.text] += nodes
        why = ", ".join(sorted(f"{nodes} {text}" for text, nodes in counts.items()))
        text = f"0/{self.nodes} nodes are available: {self.veto.text if self.veto else why}."
        return f"{self.preface} {text}" if self.preface else text

    @property
    def refusals(self) -> list[Refusal]:
        """Those of the nodes that had the CPUs, but not in the shape that the pod needs."""
        return [reason.refusal for reason in self.reasons if reason.refusal]

    @property
    def assumptions(self) -> tuple[str, ...]:
        of_nodes = sorted({each for refusal in self.refusals for each in refusal.assumptions})
        return *of_nodes, *self.pod.assumptions


class Candidate(NamedTuple):
    """A node where evictions would make room."""

    node: str
    victims: tuple[Pod, ...]  # the most important first
    violations: int  # how many of them a disruption budget protects


class Preempt(NamedTuple):
    """The pod will fit once the candidate's victims have gone."""

    wait: Wait  # why it does not fit now
    candidate: Candidate


Decision: TypeAlias = Bind | Preempt | Wait
