"""The search that works on any tree, in time polynomial in the machine.

A choice is a walk along the tree's branches that enters or skips each. A sweep backwards finds the
least span. A sweep forwards follows only the walks that can end with that span, and keeps the
cheapest for each number of CPUs still needed.
"""

from functools import lru_cache
from typing import TypeAlias

from corefit.allocator.cachefit.cost import ENDLESS, LEFT, SPAN, SPLIT, Cost, Pick
from corefit.allocator.cachefit.leaf import Leaf
from corefit.allocator.cachefit.tree import Branch, CacheTree
from corefit.hardware.cpuset import CpuSet

Reach: TypeAlias = dict[int, int]  # For each span, this gives the most CPUs to be had within it.
Takes: TypeAlias = tuple[Leaf, int, "Takes"] | None
Walks: TypeAlias = dict[int, tuple[Cost, int, Takes]]  # CPUs needed: (cost, span to spare, takes)


def sweep(
    tree: CacheTree,
    usable: CpuSet,
    whole: CpuSet,
    count: int,
    free: CpuSet,
    whole_only: bool,
    beside: CpuSet = 0,
    least_only: bool = True,
) -> Pick | None:
    """Without `least_only`, every walk is followed, and pays for its span as it goes."""
    branches, loose = tree.branches, usable & ~whole
    if beside:
        branches = [b._replace(span=0, is_cache=False) if b.cpus & beside else b for b in branches]
    reach = _reach(branches, usable, count) if least_only else [{}] * (len(branches) + 1)
    least, unlisted = (max(reach[0]), -1) if least_only else (0, count)
    floor = _floor(count, tree.leaves[0].threads if tree.even else 1, tree.plain and not beside)

    ceiling, best = ENDLESS, None
    waiting: dict[int, Walks] = {0: {count: (0, least, None)}}
    for position, (cpus, span, is_cache, after, leaf) in enumerate(branches):
        if not (walks := waiting.pop(position, None)):
            continue
        skipping, outside = waiting.setdefault(after, {}), reach[after]
        entering, inside = waiting.setdefault(position + 1, {}), reach[position + 1]
        size = (cpus & usable).bit_count() if leaf else 0
        # Among like cores, nothing is gained by leaving a whole one and going on to the next leaf.
        drained = (cpus & whole).bit_count() if tree.even else 0
        toll = (cpus & free).bit_count() * LEFT if is_cache else 0
        toll += 0 if least_only else span << SPAN
        prices: tuple[Cost, ...] = ()

        for needed, walk in walks.items():
            cost, spare, takes = walk
            if cost + floor[needed] >= ceiling:
                continue
            if outside.get(spare, unlisted) >= needed and (
                needed not in skipping or cost < skipping[needed][0]
            ):
                skipping[needed] = walk

            cost, spare = cost + toll, spare - span
            later = inside.get(spare, unlisted)
            if later < 0 or needed > size + later:
                continue
            if not leaf:
                entering[needed] = cost, spare, takes
                continue
            prices = prices or leaf.prices(whole, loose, whole_only)
            if needed <= size:
                if cost + prices[needed] < ceiling:
                    ceiling, best = cost + prices[needed], (leaf, needed, takes)
                if not later:
                    continue
            for taken in range(max(drained, needed - later), min(size + 1, needed)):
                rest, total = needed - taken, cost + prices[taken]
                if total < (entering[rest][0] if rest in entering else ceiling - floor[rest]):
                    entering[rest] = total, spare, (leaf, taken, takes)
    return (ceiling + (least << SPAN), _taken(best, whole, loose)) if best else None


def _taken(takes: Takes, whole: CpuSet, loose: CpuSet) -> CpuSet:
    cpus = 0
    while takes:
        leaf, count, takes = takes
        cpus |= leaf.take(whole, loose, count)
    return cpus


@lru_cache(maxsize=256)
def _floor(count: int, threads: int, in_new_caches: bool) -> list[Cost]:
    """The least that each number of CPUs can add to a walk's cost, span apart."""
    return [(n % threads > 0) * SPLIT + in_new_caches * n * LEFT for n in range(count + 1)]


def _reach(branches: list[Branch], usable: CpuSet, count: int) -> list[Reach]:
    """What can be had from each position onwards."""
    reach = [{0: 0}] * (len(branches) + 1)
    for position in reversed(range(len(branches))):
        cpus, added, _, after, leaf = branches[position]
        reach[position] = skipping = reach[after]
        if not cpus & usable:
            continue
        gain = (cpus & usable).bit_count() if leaf else 0
        either = skipping.copy()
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
