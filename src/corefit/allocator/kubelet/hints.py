"""The topology manager: which NUMA nodes a container, or a whole pod, should use.

The kubelet has each manager list every set of nodes that would do, and merges every combination
of those lists. We reach the same set by searching outwards from the narrowest.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from corefit.allocator.kubelet.topology import NodeSet, Topology
from corefit.allocator.settings import Settings
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine

Want: TypeAlias = tuple[Mapping[int, int], int]  # what each node has, and how much is needed


class Hint(NamedTuple):
    nodes: NodeSet  # none when the managers may choose for themselves
    preferred: bool


class Provider(Protocol):
    """One manager's view of one request."""

    narrowest: int  # how many nodes the request would need on an empty machine

    def of_width(self, width: int) -> Iterator[NodeSet]:
        """The sets of that many nodes that would do, lowest first."""


def covering(wants: Sequence[Want], among: Sequence[int], width: int) -> Iterator[NodeSet]:
    """Sets of `width` nodes that meet every want, lowest first."""
    if width < 0 or any(
        sum(sorted([has[node] for node in among], reverse=True)[:width]) < needed
        for has, needed in wants
    ):
        return
    if width == 0:
        yield 0
    elif width == 1:
        able = among
        for has, needed in wants:
            able = [node for node in able if has[node] >= needed]
        yield from (1 << node for node in able)
    else:
        for index, highest in enumerate(among[width - 1 :], width - 1):
            rest = [(has, needed - has[highest]) for has, needed in wants]
            yield from (lower | 1 << highest for lower in covering(rest, among[:index], width - 1))


class CpuHints:
    """Sets with enough free CPUs that include all those left by the pod's init containers."""

    def __init__(
        self, topology: Topology, by_socket: bool, free: CpuSet, reusable: CpuSet, count: int
    ) -> None:
        self.topology, self.by_socket, self.count = topology, by_socket, count
        self.narrowest = topology.fewest_nodes(count)
        self.pool, nodes = free | reusable, topology.nodes.items()
        self.tied = cpuset.of(node for node, cpus in nodes if cpus & reusable) if reusable else 0
        self.has = {node: (cpus & free).bit_count() for node, cpus in nodes if not cpus & reusable}

    def of_width(self, width: int) -> Iterator[NodeSet]:
        needed = self.count - (self.topology.cpus_of(self.tied) & self.pool).bit_count()
        others = covering([(self.has, needed)], list(self.has), width - self.tied.bit_count())
        return (nodes | self.tied for nodes in others)

    def allows(self, nodes: NodeSet) -> bool:
        if self.tied & ~nodes or nodes & ~self.topology.with_cpus:
            return False
        return (self.topology.cpus_of(nodes) & self.pool).bit_count() >= self.count

    def prefers(self, nodes: NodeSet) -> bool:
        if nodes.bit_count() == self.narrowest:
            return self.allows(nodes)
        if not self.by_socket:
            return False
        per_socket = len(self.topology.nodes) // len(self.topology.sockets)
        fewest = -(-self.narrowest // per_socket)
        return len(self.topology.sockets_of(nodes)) == fewest and self.allows(nodes)


class TopologyManager:
    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.policy = settings.topology_policy
        self.all = cpuset.of(node.id for node in machine.numa) or 1
        ids = [node.id for node in machine.numa]
        self.distances = {n.id: dict(zip(ids, n.distances, strict=False)) for n in machine.numa}
        self.closest = settings.closest_numa and self.policy != "single-numa-node"

    def choose(self, cpus: CpuHints | None, memory: Sequence[Provider]) -> Hint | None:
        """The merged hint, or None if the policy rejects it.

        `memory` has one entry for each kind of memory, and none if no set of nodes would do:
        the memory manager then gives no hints, which counts as having no preference.
        """
        hint = self._preferred(cpus, memory)
        if hint is None:
            return self._best_effort(cpus, memory) if self.policy == "best-effort" else None
        if self.policy == "single-numa-node" and hint.nodes == self.all:
            return Hint(0, True)
        return hint

    def _preferred(self, cpus: CpuHints | None, memory: Sequence[Provider]) -> Hint | None:
        """A set is preferred only if every manager prefers that very set."""
        lead = memory[0] if memory else cpus
        if lead is None:
            return Hint(self.all, True)
        if self.policy == "single-numa-node" and lead.narrowest > 1:
            return None
        widest = self.all.bit_count() if cpus and cpus.by_socket and not memory else lead.narrowest
        for width in range(lead.narrowest, widest + 1):
            sets = lead.of_width(width)
            if best := self._best(filter(cpus.prefers, sets) if cpus else sets):
                return Hint(best, True)
        return None

    def _best_effort(self, cpus: CpuHints | None, memory: Sequence[Provider]) -> Hint:
        """The overlap of one set from each manager, as wide as the neediest one's narrowest."""
        widths = range(1, self.all.bit_count() + 1)
        if cpus and not cpus.allows(cpus.topology.with_cpus):
            cpus = None
        leads = [*memory[:1], *filter(None, [cpus])]
        if not leads:
            return Hint(self.all, False)
        target = max(next(w for w in widths if any(lead.of_width(w))) for lead in leads)
        if len(memory) + bool(cpus) == 1:
            return Hint(self._best(leads[0].of_width(target)), False)
        return self._overlap(cpus, memory, target)

    def _overlap(self, cpus: CpuHints | None, memory: Sequence[Provider], target: int) -> Hint:
        ids = cpuset.members(self.all)
        listed = [nodes for width in range(len(ids)) for nodes in memory[0].of_width(width + 1)]
        overlaps = set(listed)
        for _ in memory[1:]:
            overlaps = {one & other for one in overlaps for other in listed}

        def reachable(nodes: NodeSet) -> bool:
            if cpus is None:
                return nodes in overlaps
            outside = cpus.topology.with_cpus
            return any(nodes & ~m == 0 and cpus.allows(nodes | outside & ~m) for m in overlaps)

        for width in (*range(target, 0, -1), *range(target + 1, len(ids) + 1)):
            if best := self._best(filter(reachable, covering([], ids, width))):
                return Hint(best, False)
        return Hint(self.all, False)

    def _best(self, sets: Iterable[NodeSet]) -> NodeSet:
        """Of sets of one width, given lowest first. Empty if there are none."""
        return min(sets, key=self._distance, default=0) if self.closest else next(iter(sets), 0)

    def _distance(self, nodes: NodeSet) -> int:
        ids = cpuset.members(nodes)
        return sum(self.distances[one].get(other, 0) for one in ids for other in ids)
