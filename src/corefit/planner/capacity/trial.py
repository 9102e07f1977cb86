"""Try something on a world, and take it back. That is far quicker than loading the world again."""

from collections.abc import Iterable
from itertools import islice
from typing import Self

from corefit.engine.decisions import Unplaced
from corefit.objects.meta import ApiObject
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.planner.plan import Planner
from corefit.planner.world import World


def place(world: World, pods: list[Pod]) -> list[Pod]:
    """As a plan would, and let their init containers end. Returns the pods that stay pending."""
    world.pending, world.later = pods, []
    outcomes = Planner(world).run()
    for pod in pods:
        if pod.spec.init_containers:
            world.engine.end_init(pod.key)
    return [each.pod for each in outcomes if isinstance(each.decision, Unplaced)]


class Trial:
    """Within it pods and nodes may be added, and other objects `put`. Nothing may be deleted."""

    def __init__(self, world: World) -> None:
        self._engine, cluster = world.engine, world.engine.cluster
        self._pods, self._nodes = len(cluster.located), len(cluster.named)
        self._ledgers = world.ledgers
        self._replaced: list[tuple[ApiObject, ApiObject | None]] = []

    def put(self, objects: Iterable[ApiObject]) -> None:
        for each in objects:
            if (old := self._engine.cluster.facts.peek(type(each), each.key)) != each:
                self._replaced.append((each, old))
                self._engine.put(each)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        engine, cluster = self._engine, self._engine.cluster
        for key in list(islice(cluster.located, self._pods, None)):
            engine.delete(Pod.kind, key)
        for name in list(islice(cluster.named, self._nodes, None)):
            engine.delete(Node.kind, name)
        for new, old in reversed(self._replaced):
            cluster.set_object(new.kind, new.key, old)
        for name, ledger in self._ledgers.items():  # a kubelet does not always give back cleanly
            if (host := cluster.named[name]).ledger is not ledger:
                cluster.set_ledger(host, ledger)
