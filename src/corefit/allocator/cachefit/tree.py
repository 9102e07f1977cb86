"""A machine as a tree of the groups that contain one another, listed depth first."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from corefit.allocator.cachefit.cost import L3, NUMA, SOCKET
from corefit.allocator.cachefit.leaf import Leaf
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine


class Branch(NamedTuple):
    cpus: CpuSet
    span: int  # Touching it adds this. A socket that is also a NUMA node adds both.
    is_cache: bool
    after: int  # This is the position of the first branch outside it.
    leaf: Leaf | None  # Only the tips of the tree have one.


class CacheTree:
    def __init__(self, machine: Machine) -> None:
        self.nodes, sockets, caches = machine.levels
        sockets = _nest(sockets, self.nodes)
        caches = _nest(_nest(caches, self.nodes), sockets)
        spans: Counter[CpuSet] = Counter()
        for level, span in ((self.nodes, NUMA), (sockets, SOCKET), (caches, L3)):
            spans.update(dict.fromkeys(level, span))

        # Each CPU's groups, outermost first. Sorted, these paths walk the tree.
        paths: defaultdict[int, tuple[CpuSet, ...]] = defaultdict(tuple)
        for group in sorted(spans, key=int.bit_count, reverse=True):
            for cpu in cpuset.members(group):
                paths[cpu] += (group,)
        alike = defaultdict(list)
        for core in machine.cores:
            for path in {paths[cpu] for cpu in cpuset.members(core)}:
                alike[path, core.bit_count(), bool(core & machine.slow)].append(core & path[-1])

        self.leaves: list[Leaf] = []
        families = defaultdict(list)
        order: dict[CpuSet, Leaf | None] = {}
        for kind in sorted(alike, key=lambda kind: [*map(cpuset.lowest, kind[0])]):
            path, threads, slow = kind
            cache = next(group for group in path if spans[group] & L3)
            leaf = Leaf(cpuset.union(alike[kind]), tuple(alike[kind]), threads, slow, cache)
            order |= dict.fromkeys(path)
            order[leaf.cpus] = leaf
            self.leaves.append(leaf)
            families[path[:-1], spans[path[-1]]].append(leaf.cpus)
        # The leaves of one family could stand in for one another.
        self.families = list(families.values())
        self.branches = _branches(order, spans, set(caches))

        # Cores of one pattern, such as CPUs n and n + 64, are checked together by shifting.
        intact = {core for leaf in self.leaves for core in leaf.cores}.intersection(machine.cores)
        firsts: Counter[CpuSet] = Counter()
        for core in intact:
            firsts[core >> cpuset.lowest(core)] += core & -core
        self._patterns = [(p, cpuset.members(p)[1:], cpus) for p, cpus in firsts.items()]

        self.even = len({(leaf.threads, leaf.slow) for leaf in self.leaves}) == 1
        # If not, the tree only approximates the machine: it has groups cut where they cross.
        self.nested = (sockets, caches) == machine.levels[1:] and len(intact) == len(machine.cores)
        # Plain, as most machines are: every leaf is a whole cache of like, fast cores.
        self.plain = (
            self.even and self.nested and not machine.slow and len(self.leaves) == len(caches)
        )
        self.largest_leaf = max(leaf.cpus.bit_count() for leaf in self.leaves)

    def whole_cores(self, cpus: CpuSet) -> CpuSet:
        whole = 0
        for pattern, siblings, firsts in self._patterns:
            firsts &= cpus
            for distance in siblings:
                firsts &= cpus >> distance
            whole |= firsts * pattern
        return whole

    def span(self, cpus: CpuSet) -> int:
        return sum(branch.span for branch in self.branches if branch.cpus & cpus)


def _nest(groups: Iterable[CpuSet], others: tuple[CpuSet, ...]) -> tuple[CpuSet, ...]:
    """Cut each group that partly overlaps one of the others."""
    nested = []
    for group in groups:
        touched = [other for other in others if other & group]
        if len(touched) > 1 and cpuset.union(touched) != group:
            nested += [other & group for other in touched]
        else:
            nested.append(group)
    return tuple(nested)


def _branches(
    order: dict[CpuSet, Leaf | None], spans: Counter[CpuSet], caches: set[CpuSet]
) -> list[Branch]:
    groups, branches = list(order), []
    for position, cpus in enumerate(groups):
        after = position + 1
        while after < len(groups) and groups[after] & cpus:
            after += 1
        branches.append(Branch(cpus, spans[cpus], cpus in caches, after, order[cpus]))
    return branches
