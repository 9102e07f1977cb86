"""Columns of resource amounts, for the rules that fit and score them.

Scores are worked out in floating point, which divides five times quicker than integers. Rounded,
a percentage is the same either way for any node with under 2**46 of the resource: 70 TB.
"""

from typing import NamedTuple

import numpy as np

from corefit.engine.columns import Column, Columns, Floats, Mask, Rows
from corefit.engine.host import Host

# Larger amounts are taken as this, so that sums of them fit in 64 bits.
HUGE = 1 << 55


def spare(columns: Columns, resource: str) -> Column:
    def read(host: Host) -> int:
        used = len(host.pods) if resource == "pods" else host.requested[resource]
        left = host.node.allocatable.get(resource, 0) - used
        return left if -HUGE < left < HUGE else HUGE if left > 0 else -HUGE

    return columns.of_hosts(("spare", resource), read)


class Usage(NamedTuple):
    """How much of one resource each node has, and has in use."""

    resource: str
    with_stand_ins: bool
    used: Column
    capacity: Floats | float  # one number if all are alike; 1 for none, to be divided by
    has: Mask | None  # the nodes with some, unless all have

    def share(self, wanted: int, rows: Rows, whole: int = 1) -> Floats:
        """The part of `whole` that would be in use with `wanted` more."""
        share: Floats = self.used.values[rows] + float(wanted)
        if whole != 1:
            share *= whole
        share /= self.capacity if isinstance(self.capacity, float) else self.capacity[rows]
        return np.minimum(share, float(whole), out=share)

    def share_on(self, wanted: int, host: Host, whole: int = 1) -> float | None:
        """The same for one host, or None if it has none of the resource."""
        if not (capacity := host.node.allocatable.get(self.resource)):
            return None
        used = (host.scored if self.with_stand_ins else host.requested)[self.resource]
        share = (float(used) + wanted) * whole / capacity
        return min(share, whole)

    def held(self, rows: Rows) -> Mask:
        return self.used.values[rows] >= 0 if self.has is None else self.has[rows]


def usage(columns: Columns, resource: str, with_stand_ins: bool) -> Usage:
    def used(host: Host) -> int:
        return (host.scored if with_stand_ins else host.requested)[resource]

    def capacity() -> tuple[Floats | float, Mask | None]:
        sizes = columns.of_nodes(("size", resource), lambda h: h.node.allocatable.get(resource))
        each = sizes.map(lambda size: size or 0, np.float64)
        if not (present := each[columns.present]).all():
            return np.maximum(each, 1), each > 0
        alike = len(present) and present.min() == present.max()
        return float(present[0]) if alike else np.maximum(each, 1), None

    def make() -> Usage:
        column = columns.of_hosts(("used", resource, with_stand_ins), used, np.float64)
        sizes = columns.derived(("capacity", resource), capacity)
        return Usage(resource, with_stand_ins, column, *sizes)

    return columns.derived((Usage, resource, with_stand_ins), make)


def is_scored(resource: str, wanted: int) -> bool:
    """A device or a huge page counts only for a pod that asks for it."""
    return wanted > 0 or resource in ("cpu", "memory", "ephemeral-storage")
