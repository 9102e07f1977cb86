"""One node, with what runs on it."""

from collections import defaultdict
from collections.abc import Iterable

from corefit.allocator.ledger import Ledger
from corefit.objects.node import Node
from corefit.objects.pod import Pod

ABSENT = Node("", {}, {})


class Load:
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


NOBODY = Load()


class Host(Load):
    __slots__ = ("ledger", "name", "node", "reported", "row")

    def __init__(self, row: int, name: str) -> None:
        super().__init__()
        self.row = row  # its place in every column
        self.name = name
        self.node = ABSENT  # pods can be seen before their node, and after it
        self.ledger: Ledger | None = None  # none while its topology is unknown
        self.reported = False  # whether the ledger came from the node itself
