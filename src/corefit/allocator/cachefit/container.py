"""Placing one container, within what the node's settings and the pod's annotation allow."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, combinations, islice
from typing import NamedTuple

from corefit.allocator.cachefit import memory
from corefit.allocator.cachefit.cost import SPAN, Cost
from corefit.allocator.cachefit.memory import Stock
from corefit.allocator.cachefit.search import cheapest
from corefit.allocator.cachefit.tree import Tree
from corefit.allocator.offer import Block
from corefit.allocator.settings import FULL_CORES, Settings
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine
from corefit.objects.demand import Level, Need

# Covering CPUs, memory and huge pages at once is a knapsack problem, so only this many sets of
# NUMA nodes are tried for each size of set. That is all of them, up to nine nodes.
NODE_SETS = 128
NO_NODE = -1  # stands for the CPUs that belong to no NUMA node


class Supply(NamedTuple):
    cpus: CpuSet
    memory: Stock


NOTHING = Supply(0, Counter())


class Seat(NamedTuple):
    """Where a container could run. Better seats sort first."""

    extra: int  # the CPUs that it adds to those which the pod holds
    cost: Cost
    cpus: CpuSet
    blocks: tuple[Block, ...] = ()


class Placer:
    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.tree = Tree(machine)
        self.topology_policy = settings.topology_policy
        self.aligned = settings.topology_policy in ("restricted", "single-numa-node")
        self.whole_only = FULL_CORES in settings.cpu_options
        self.allocatable = memory.allocatable(machine, settings)
        self.nodes = {node.id: node.cpus for node in machine.numa}
        if homeless := machine.online & ~cpuset.union(self.nodes.values()):
            self.nodes[NO_NODE] = homeless
        self.groups: dict[Level, tuple[CpuSet, ...]] = {
            "numa": machine.levels[0],
            "socket": machine.levels[1],
            "l3": tuple(cache.cpus for cache in machine.l3),
        }

    def place(
        self, need: Need, require: Level | None, free: Supply, limit: int, lent: Supply = NOTHING
    ) -> Seat | None:
        """The best seat on at most `limit` NUMA nodes, using what is `lent` before what is free."""
        seat = self._within(-1, need.cpus, require, free.cpus, lent.cpus)
        if not seat or (not need.memory and limit >= len(self.nodes)):
            return seat
        stock = free.memory + lent.memory if lent.memory else free.memory
        nodes = self.nodes_of([seat])
        if len(nodes) > limit or not memory.covers(stock, nodes, need.memory):
            if not need.memory and not lent.cpus:
                return None  # the search has already found the fewest nodes
            seats = []
            for sets in self._node_sets(need, Supply(free.cpus | lent.cpus, stock), limit):
                for nodes in sets:
                    region = self.cpus_of(nodes)
                    if seat := self._within(region, need.cpus, require, free.cpus, lent.cpus):
                        seats.append((seat, sorted(nodes)))
                if seats:
                    break
            else:
                return None
            seat, nodes = min(seats)
        nodes = [node for node in nodes if node != NO_NODE]
        return seat._replace(blocks=memory.bind(free.memory, lent.memory, nodes, need.memory))

    def limit(self, need: Need) -> int:
        """How many NUMA nodes the topology policy lets this need spread over."""
        if self.topology_policy == "restricted":
            return self.fewest_nodes(need, Supply(-1, self.allocatable))
        return 1 if self.aligned else len(self.nodes)

    def fewest_nodes(self, need: Need, supply: Supply) -> int:
        """A lower bound, from each resource alone. More than there are, if one is short."""
        return max(
            1 + sum(total < wanted for total in accumulate(sorted(sizes, reverse=True)))
            for wanted, sizes in self._resources(need, supply)
        )

    def nodes_of(self, seats: Iterable[Seat]) -> list[int]:
        cpus, bound = 0, set[int]()
        for seat in seats:
            cpus |= seat.cpus
            bound.update(*[block.nodes for block in seat.blocks])
        return [node for node, own in self.nodes.items() if own & cpus or node in bound]

    def cpus_of(self, nodes: Iterable[int]) -> CpuSet:
        return cpuset.union(self.nodes[node] for node in nodes)

    def _resources(self, need: Need, supply: Supply) -> Iterator[tuple[int, list[int]]]:
        """How much of each resource is wanted, and how much each node has."""
        yield need.cpus, [(cpus & supply.cpus).bit_count() for cpus in self.nodes.values()]
        for name, size in need.memory:
            yield size, [supply.memory[node, name] for node in self.nodes]

    def _node_sets(self, need: Need, supply: Supply, limit: int) -> Iterator[list[list[int]]]:
        """Sets of nodes with enough memory: the smallest first, each from the best stocked."""
        shares = [
            [min(1, size / wanted) for size in sizes]
            for wanted, sizes in self._resources(need, supply)
        ]
        stocked = dict(zip(self.nodes, map(sum, zip(*shares, strict=True)), strict=True))
        useful = sorted(filter(stocked.get, stocked), key=lambda node: -stocked[node])
        for size in range(self.fewest_nodes(need, supply), min(limit, len(useful)) + 1):
            sets = islice(combinations(useful, size), max(NODE_SETS, len(useful)))
            yield [list(s) for s in sets if memory.covers(supply.memory, s, need.memory)]

    def _within(
        self, region: CpuSet, count: int, require: Level | None, free: CpuSet, lent: CpuSet
    ) -> Seat | None:
        seat = self._take(region, count, free, lent)
        if not seat or not require:
            return seat
        groups = self.groups[require]
        if any(seat.cpus & group == seat.cpus for group in groups):
            return seat
        seats = (self._take(region & group, count, free, lent) for group in groups)
        return min(filter(None, seats), default=None)

    def _take(self, region: CpuSet, count: int, free: CpuSet, lent: CpuSet) -> Seat | None:
        tree, whole_only = self.tree, self.whole_only
        lent &= region
        extra = count - lent.bit_count()
        if extra <= 0:
            if pick := cheapest(tree, lent, count, lent, whole_only):
                return Seat(0, *pick)
        elif pick := cheapest(tree, free & region, extra, free, whole_only, beside=lent):
            paid = tree.span(lent) << SPAN if lent else 0
            return Seat(extra, pick[0] + paid, pick[1] | lent)
        # The lent cores may be of sizes that cannot make up the count.
        if lent and (pick := cheapest(tree, free & region | lent, count, free, whole_only)):
            return Seat((pick[1] & free).bit_count(), *pick)
        return None
