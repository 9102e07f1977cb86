"""The cheapest CPUs for one container. Each method is exact; the quickest is tried first."""

from corefit.allocator.cachefit.cost import LEFT, SMALLEST_SPAN, SPAN, Pick
from corefit.allocator.cachefit.sums import by_sums
from corefit.allocator.cachefit.sweep import sweep
from corefit.allocator.cachefit.tree import CacheTree
from corefit.hardware.cpuset import CpuSet


def cheapest(
    tree: CacheTree, usable: CpuSet, count: int, free: CpuSet, whole_only: bool, beside: CpuSet = 0
) -> Pick | None:
    """Choose `count` of the `usable` CPUs, if there is a way.

    Holes are measured in `free`. Groups that hold any of `beside` are already paid for.
    """
    whole = tree.whole_cores(usable)
    if whole_only:
        usable = whole
    if usable.bit_count() < count or (whole_only and tree.even and count % tree.leaves[0].threads):
        return None
    if not beside and (pick := _in_least_span(tree, usable, whole, count, free, whole_only)):
        return pick
    # Whole cores of different sizes may not add up to the count within the least span.
    return sweep(tree, usable, whole, count, free, whole_only, beside, least_only=tree.even)


def _in_least_span(
    tree: CacheTree, usable: CpuSet, whole: CpuSet, count: int, free: CpuSet, whole_only: bool
) -> Pick | None:
    # When this holds, a cache's hole is just what its leaf has on offer.
    plain = tree.plain and usable == free
    if tree.even and (pick := _in_one_leaf(tree, usable, whole, count, free, plain)):
        return pick
    nodes, likely = _fewest_nodes(tree, usable, count)
    if plain and (pick := by_sums(tree, likely, whole, count, nodes)):
        return pick
    if plain and tree.leaves[0].threads <= 2:
        likely &= ~_outdone(tree, likely, whole, count)
    return sweep(tree, likely, whole, count, free, whole_only)


def _in_one_leaf(
    tree: CacheTree, usable: CpuSet, whole: CpuSet, count: int, free: CpuSet, plain: bool
) -> Pick | None:
    """No span is smaller than one leaf's, so only the other aims count."""
    if count > tree.largest_leaf:
        return None
    loose, cost, best = usable ^ whole, 0, None
    for leaf in tree.leaves:
        if (size := (leaf.cpus & usable).bit_count()) < count:
            continue
        price = (size if plain else (leaf.cache & free).bit_count()) * LEFT
        if best and price >= cost:
            continue
        if loose:
            price += leaf.prices(whole, loose)[count]
        if not best or price < cost:
            cost, best = price, leaf
            if cost == count * LEFT:
                break
    if not best:
        return None
    if not loose:
        cost += best.prices(whole, loose)[count]
    return (SMALLEST_SPAN << SPAN) + cost, best.take(whole, loose, count)


def _fewest_nodes(tree: CacheTree, usable: CpuSet, count: int) -> tuple[int, CpuSet]:
    """How many NUMA nodes are needed, and the CPUs of all that could be among so few."""
    sizes = [(node & usable).bit_count() for node in tree.nodes]
    needed = 1
    for size in sorted(sizes, reverse=True):
        if size >= count:
            break
        needed += 1
        count -= size
    return needed, usable & sum([tree.nodes[i] for i, size in enumerate(sizes) if size >= count])


def _outdone(tree: CacheTree, usable: CpuSet, whole: CpuSet, count: int) -> CpuSet:
    """Leaves with enough siblings that offer as many CPUs, and no fewer in whole cores.

    That makes a sibling as good only if loose threads all come singly, as from two-thread cores.
    """
    outdone = 0
    for family in tree.families:
        if len(family) * tree.largest_leaf <= count:
            continue
        offered: dict[int, int] = {}
        for cpus in sorted(family, key=lambda cpus: -(cpus & whole).bit_count()):
            size = (cpus & usable).bit_count()
            if offered.get(size, 0) >= count:
                outdone |= cpus
            offered[size] = offered.get(size, 0) + size
    return outdone
