"""The cheapest CPUs for one container: an exact search, in time polynomial in the machine.

A choice is a walk along the tree's branches that enters or skips each. A sweep backwards finds the
least span. A sweep forwards follows only the walks that can end with that span, and keeps the
cheapest for each number of CPUs still needed.
"""

from typing import TypeAlias

from corefit.allocator.cachefit.cores import Leaf
from corefit.allocator.cachefit.cost import LEFT, SMALLEST_SPAN, SPAN, SPLIT, Cost
from corefit.allocator.cachefit.tree import Branch, Tree
from corefit.hardware.cpuset import CpuSet

Pick: TypeAlias = tuple[Cost, CpuSet]
Reach: TypeAlias = dict[int, int]  # for each span, the most CPUs to be had within it
Takes: TypeAlias = tuple[Leaf, int, "Takes"] | None
Walks: TypeAlias = dict[int, tuple[Cost, Takes]]  # by the CPUs still needed


def cheapest(
    tree: Tree, usable: CpuSet, count: int, free: CpuSet, whole_only: bool, beside: CpuSet = 0
) -> Pick | None:
    """Choose `count` of the `usable` CPUs, if there is a way.

    Holes are measured in `free`. Groups that hold any of `beside` are already paid for.
    """
    whole = tree.whole_cores(usable)
    if whole_only:
        usable = whole
    if usable.bit_count() < count or (whole_only and tree.even and count % tree.leaves[0].threads):
        return None
    if tree.even and not beside and (pick := _in_one_leaf(tree, usable, whole, count, free)):
        return pick

    branches = tree.branches
    if beside:
        branches = [b._replace(span=0, is_cache=False) if b.cpus & beside else b for b in branches]
    likely = usable if beside else _in_fewest_nodes(tree, usable, count)
    reach = _reach(branches, likely, count)
    drain = tree.even and usable == whole
    # Whole cores of different sizes may not add up to the count within the least span.
    return _walk(branches, likely, whole, count, free, drain, whole_only, reach) or _walk(
        branches, usable, whole, count, free, drain, whole_only, None
    )


def _in_one_leaf(
    tree: Tree, usable: CpuSet, whole: CpuSet, count: int, free: CpuSet
) -> Pick | None:
    """The common case. No span is smaller than one leaf's, so only the other aims count."""
    roomy = [i for i, cpus in enumerate(tree.leaf_cpus) if (cpus & usable).bit_count() >= count]
    if not roomy:
        return None
    loose = usable ^ whole
    holes = [(tree.leaf_caches[i] & free).bit_count() for i in roomy]
    if loose:
        cost, best = min(
            (tree.leaves[i].prices(whole, loose)[count] + hole * LEFT, i)
            for i, hole in zip(roomy, holes, strict=True)
        )
    else:
        hole = min(holes)
        best = roomy[holes.index(hole)]
        cost = tree.leaves[best].prices(whole, loose)[count] + hole * LEFT
    return (SMALLEST_SPAN << SPAN) + cost, tree.leaves[best].take(whole, loose, count)


def _in_fewest_nodes(tree: Tree, usable: CpuSet, count: int) -> CpuSet:
    """Leave out the NUMA nodes that are too full to be among the fewest."""
    sizes = [(node & usable).bit_count() for node in tree.nodes]
    for size in sorted(sizes, reverse=True):
        if size >= count:
            break
        count -= size
    return usable & sum([n for n, size in zip(tree.nodes, sizes, strict=True) if size >= count])


def _reach(branches: list[Branch], usable: CpuSet, count: int) -> list[Reach]:
    """What can be had from each position onwards."""
    reach = [{0: 0}] * (len(branches) + 1)
    for position in reversed(range(len(branches))):
        cpus, added, _, after, leaf = branches[position]
        if not cpus & usable:
            reach[position] = reach[after]
            continue
        gain = (cpus & usable).bit_count() if leaf else 0
        either = reach[after].copy()
        for span, most in reach[position + 1].items():
            if most + gain > either.get(span + added, 0):
                either[span + added] = most + gain
        # Keep a span only if it buys CPUs that are needed and that no smaller span does.
        reach[position] = kept = {}
        most = -1
        for span in sorted(either):
            if either[span] > most:
                kept[span] = most = either[span]
                if most >= count:
                    break
    return reach


def _walk(
    branches: list[Branch],
    usable: CpuSet,
    whole: CpuSet,
    count: int,
    free: CpuSet,
    drain: bool,
    whole_only: bool,
    reach: list[Reach] | None,
) -> Pick | None:
    """With `drain`, cores are whole and alike, so nothing is gained by leaving part of a leaf."""
    loose = usable & ~whole
    least = max(reach[0]) if reach else 0
    best: tuple[Cost, Takes] | None = None
    waiting: dict[int, Walks] = {0: {count: (0, None)}}
    for position, (cpus, span, is_cache, after, leaf) in enumerate(branches):
        if not (walks := waiting.pop(position, None)):
            continue
        skipping = waiting.setdefault(after, {})
        for needed, walk in walks.items():
            viable = not reach or reach[after].get(least - (walk[0] >> SPAN), 0) >= needed
            if viable and (needed not in skipping or walk[0] < skipping[needed][0]):
                skipping[needed] = walk
        if not cpus & usable:
            continue

        toll = (span << SPAN) + ((cpus & free).bit_count() * LEFT if is_cache else 0)
        prices = leaf.prices(whole, loose) if leaf else (0,)
        size = len(prices) - 1
        entering = waiting.setdefault(position + 1, {})
        for needed, (cost, takes) in walks.items():
            cost += toll
            later = reach[position + 1].get(least - (cost >> SPAN), -count) if reach else count
            most = min(needed, size)
            fewest = max(needed - later, most if drain else 0)
            for taken in range(most, fewest - 1, -1):
                if whole_only and prices[taken] >= SPLIT:
                    continue
                total = cost + prices[taken]
                rival = entering.get(needed - taken) if taken < needed else best
                if not rival or total < rival[0]:
                    walk = total, (leaf, taken, takes) if leaf else takes
                    if taken < needed:
                        entering[needed - taken] = walk
                    else:
                        best = walk
    if not best:
        return None
    (cost, takes), chosen = best, 0
    while takes:
        leaf, taken, takes = takes
        chosen |= leaf.take(whole, loose, taken)
    return cost, chosen
