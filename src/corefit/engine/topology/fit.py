"""How well a node would pin a pod, as one number: its fit. The higher, the better.

A fit is minus a cost, which packs these fields, the weightiest first:

    the span: NUMA nodes, sockets, caches | the snugness: is empty, the hole left, free CPUs
"""

from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Grant, Offer, Policy
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine

_SPAN_BITS = 10
_CPU_BITS = 14
SNUG_BITS = 1 + 2 * _CPU_BITS

UNPINNED = -1 << 60  # The node would run the pod, but on shared CPUs or on unknown ones.
REFUSED = -1 << 61


def at_best(ledger: Ledger | None, sizes: tuple[int, ...]) -> int:
    """What the node's fit would be if each container had the roomiest groups to itself."""
    if not (sizes and ledger and ledger.policy.pins):
        return UNPINNED
    empty, caches, reach = _space(ledger.policy, ledger.room.shared)
    largest, free = max(sizes), reach[-1][-1]
    if free < largest:
        return REFUSED
    span = [sum([bisect_left(level, size) + 1 for size in sizes]) for level in reach]
    # Take the roomiest caches whole, and the rest from the tightest that has as many.
    whole = bisect_left(reach[-1], largest)
    rest = largest - reach[-1][whole - 1] if whole else largest
    hole = caches[bisect_left(caches, rest)] - rest
    return _fit(span, (empty << _CPU_BITS | hole) << _CPU_BITS | free)


def of_offer(machine: Machine, offer: Offer, looked: int) -> int:
    """The fit of a node that `looked` so good, now that its offer is known."""
    spans = [machine.span(grant.cpus) for grant in offer.grants]
    return _fit(map(sum, zip(*spans, strict=True)), -looked & ((1 << SNUG_BITS) - 1))


def is_ideal(policy: Policy, grants: tuple[Grant, ...]) -> bool | None:
    """Whether each lasting container spans the fewest caches that it could. None if unpinned."""
    machine = policy.machine
    ideal = [
        machine.span(grant.cpus).l3 == machine.fewest_caches(grant.cpus.bit_count())
        for grant in grants
        if grant.cpus and grant.role != "init"
    ]
    return all(ideal) if ideal and policy.names_cpus else None


def _fit(span: Iterable[int], snugness: int) -> int:
    cost = 0
    for groups in span:
        cost = cost << _SPAN_BITS | min(groups, (1 << _SPAN_BITS) - 1)
    return -(cost << SNUG_BITS | snugness)


class _Space(NamedTuple):
    empty: bool
    caches: list[int]  # the free CPUs of each, in rising order
    reach: list[list[int]]  # for each level: those of its roomiest group, of two, and so on


@lru_cache(maxsize=1 << 13)
def _space(policy: Policy, shared: CpuSet) -> _Space:
    machine, free = policy.machine, shared & ~policy.reserved
    counts = [sorted([(group & free).bit_count() for group in level]) for level in machine.levels]
    reach = [list(accumulate(reversed(level))) for level in counts]
    return _Space(free | policy.reserved == machine.online, counts[-1], reach)
