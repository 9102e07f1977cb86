"""One node, with what runs on it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from corefit.allocator.ledger import Ledger
from corefit.objects.node import Node
from corefit.objects.pod import Pod

ABSENT = Node("", {}, {})


class PodSet:
    """Some pods, and what they request in all."""

    __slots__ = ("pods", "requested", "scored")

    def __init__(self, pods: Iterable[Pod] = ()) -> None:
        self.pods: dict[str, Pod] = {}
        self.requested: defaultdict[str, int] = defaultdict(int)
        self.scored: defaultdict[str, int] = defaultdict(int)  # with stand-ins for no request
        for pod in pods:
            self.count(pod, +1)

    def count(self, pod: Pod, sign: int) -> None:
        if sign > 0:
            self.pods[pod.key] = pod
        else:
            del self.pods[pod.key]
        for resource, amount in pod.spec.requests.items():
            self.requested[resource] += sign * amount
        for resource, amount in pod.spec.scored_once_bound.items():
            self.scored[resource] += sign * amount


NO_PODS = PodSet()


class Origin(NamedTuple):
    """What a node's ledger was made from."""

    given: Ledger | None = None  # by whoever runs the engine, for when there is no usable report
    report: object = None  # all that went into reading its report, if it has one
    reported: bool = False  # whether the ledger is that of the report
    lapsed: bool = False  # whether the agent that wrote the report has stopped renewing its Lease


NO_ORIGIN = Origin()


class NodeInfo(PodSet):
    __slots__ = ("disturbances", "ledger", "name", "node", "origin", "row")

    def __init__(self, row: int, name: str) -> None:
        super().__init__()
        self.row = row  # its place in every column
        self.name = name
        self.node = ABSENT  # Pods can be seen before their node, and after it.
        self.ledger: Ledger | None = None  # There is none while its topology is unknown.
        self.origin = NO_ORIGIN
        self.disturbances = 0  # changes that were not ours, and could upset a decision of ours
