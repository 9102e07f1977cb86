"""Feeds a scenario's objects to an engine, and gives each node its topology."""

from collections.abc import Iterable, Iterator

from corefit.allocator.ledger import Ledger
from corefit.allocator.settings import PolicyName
from corefit.engine.claims import remarks
from corefit.engine.core import Engine
from corefit.engine.decisions import Certainty
from corefit.engine.host import ABSENT
from corefit.engine.merit import pins
from corefit.errors import within
from corefit.hardware import cpuset
from corefit.nrt.read import ledger_of
from corefit.objects.kinds import NodeResourceTopology
from corefit.objects.meta import WatchEvent
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.planner.pools import pool_of
from corefit.planner.scenario import Scenario


def is_pending(pod: Pod) -> bool:
    return not (pod.node or pod.finished or pod.terminating)


class World:
    """It starts with the LOADED objects in place. `later` is for the caller to `apply`."""

    def __init__(self, scenario: Scenario, engine: Engine | None = None) -> None:
        self.engine = engine or Engine(scenario.profile)
        self.pending: list[Pod] = []  # among the loaded
        self.later: list[WatchEvent] = []
        self._pools = scenario.pools
        self._reports: dict[str, bytes] = {}
        self._sources: dict[str, object] = {}  # what each node's ledger was made from
        for event in scenario.events:
            change, each = event
            if change != "LOADED":
                self.later.append(event)
            elif isinstance(each, Pod) and is_pending(each):
                self.pending.append(each)
            elif isinstance(each, NodeResourceTopology):
                self._reports[each.key] = each.document
            else:
                self.engine.put(each)
        if self._pools or self._reports:
            for name in self.engine.cluster.named:
                self._describe(name)

    def apply(self, event: WatchEvent) -> None:
        change, each = event
        if isinstance(each, NodeResourceTopology):
            self._reports[each.key] = b"" if change == "DELETED" else each.document
        elif change != "DELETED":
            self.engine.put(each)
            if isinstance(each, Pod) and each.phase == "Running":
                self.engine.end_init(each.key)
        else:
            if isinstance(each, Node) and (host := self.engine.cluster.named.get(each.name)):
                self._sources.pop(each.name, None)
                for key in list(host.pods):  # as the pod garbage collector would
                    self.engine.delete(Pod.kind, key)
            self.engine.delete(each.kind, each.key)
        if isinstance(each, Node | NodeResourceTopology):
            self._describe(each.key)

    def settled(self) -> list[Pod]:
        """Play all that comes later, placing nothing. Returns the pods then pending."""
        pending = {pod.key: pod for pod in self.pending}
        for event in self.later:
            self.apply(event)
            if isinstance(pod := event.object, Pod):
                pending[pod.key] = pod
                if event.type == "DELETED" or not is_pending(pod):
                    del pending[pod.key]
        return list(pending.values())

    @property
    def ledgers(self) -> dict[str, Ledger]:
        return {name: h.ledger for name, h in self.engine.cluster.named.items() if h.ledger}

    @property
    def arrivals(self) -> int:
        """How many pods are pending, now or later."""
        added = (each for change, each in self.later if change == "ADDED")
        return len(self.pending) + sum(isinstance(p, Pod) and is_pending(p) for p in added)

    @property
    def assumptions(self) -> tuple[str, ...]:
        distinct = dict.fromkeys(ledger.assumptions for ledger in self.ledgers.values())
        return tuple(dict.fromkeys(each for some in distinct for each in some))

    @property
    def certainty(self) -> Certainty:
        """That a pod fits nowhere is as certain as the least certain node with a topology."""
        return "unknown" if not self.ledgers else "estimated" if self.assumptions else "exact"

    def held_for_init(self, policy: PolicyName) -> int:
        """How many CPUs only init containers hold, on the nodes that run this policy."""
        count = 0
        for ledger in self.ledgers.values():
            if ledger.policy.settings.policy == policy:
                grants = [grant for each in ledger.held.values() for grant in each]
                if init := cpuset.union(g.cpus for g in grants if g.role == "init"):
                    lasting = cpuset.union(g.cpus for g in grants if g.role != "init")
                    count += (init & ~lasting).bit_count()
        return count

    def notes(self, pods: Iterable[Pod]) -> Iterator[str]:
        """What a reader should know of an answer about these pods."""
        yield from self.assumptions
        pods, facts = list(pods), self.engine.cluster.facts
        claims = dict.fromkeys(r for pod in pods if pod.spec.volumes for r in remarks(facts, pod))
        if claims:
            yield next(iter(claims)) + f"; {len(claims) - 1:,} more like it" * (len(claims) > 1)
        if not (specs := {pod.spec for pod in pods}):
            yield "the input has no pending pods"
        elif any(spec.demand and spec.demand.pinned for spec in specs):
            nodes = [host for host in self.engine.cluster.hosts if host.node is not ABSENT]
            if unknown := sum(host.ledger is None for host in nodes):
                yield (
                    f"the topology of {unknown:,} of {len(nodes):,} nodes is unknown, "
                    "so their CPUs are only counted: give --machine or --pools"
                )
            if idle := sum(not pins(ledger) for ledger in self.ledgers.values()):
                yield f"{idle:,} of {len(nodes):,} nodes pin nothing: cpuManagerPolicy is none"
            if held := self.held_for_init("cachefit"):
                yield (
                    f"init containers are taken to be running still, and to hold {held:,} of the "
                    "CPUs; the agent frees those when they end"
                )

    def _describe(self, name: str) -> None:
        host = self.engine.cluster.named.get(name)
        if not host or (node := host.node) is ABSENT:
            return
        report, pool = self._reports.get(name), pool_of(node, self._pools)
        source = report, pool, node.kubelet_version, node.cpus
        if source == self._sources.get(name):
            return
        self._sources[name], ledger = source, None
        if report:
            with within(f"{NodeResourceTopology.kind} {name}"):
                # A pod that the input lacks may only have been left out, so it keeps its CPUs.
                ledger = ledger_of(report, host.pods.values(), node.kubelet_version, complete=False)
        if ledger:
            self.engine.set_ledger(name, ledger, reported=True)
        else:
            with within(f"Node {name}"):
                self.engine.set_ledger(name, pool and pool.ledger(node))
