"""Columns of resource amounts, for the rules that fit and score them."""

from typing import NamedTuple

import numpy as np

from corefit.engine.columns import Column, Columns, Ints, Rows
from corefit.engine.host import Host

# Larger amounts are taken as this, so that a hundred times one still fits in 64 bits.
HUGE = 1 << 55


def spare(columns: Columns, resource: str) -> Column:
    def read(host: Host) -> int:
        used = len(host.pods) if resource == "pods" else host.requested[resource]
        return max(-HUGE, min(HUGE, host.node.allocatable.get(resource, 0) - used))

    return columns.of_hosts(("spare", resource), read)


class Use(NamedTuple):
    """How much of one resource each node would have in use, with the pod on it."""

    resource: str
    wanted: int
    with_stand_ins: bool
    used: Column
    capacity: Ints

    def over(self, rows: Rows) -> tuple[Ints, Ints]:
        """The amounts in use, at most the capacities, and the capacities."""
        capacity = self.capacity[rows]
        return np.minimum(self.used.values[rows] + self.wanted, capacity), capacity

    def on(self, host: Host) -> tuple[int, int]:
        resource, wanted, with_stand_ins, _, _ = self
        capacity = min(HUGE, host.node.allocatable.get(resource, 0))
        used = (host.scored if with_stand_ins else host.requested)[resource] + wanted
        return min(used, capacity), capacity


def use(columns: Columns, resource: str, wanted: int, with_stand_ins: bool) -> Use:
    def used(host: Host) -> int:
        return min(HUGE, (host.scored if with_stand_ins else host.requested)[resource])

    def capacity() -> Ints:
        sizes = columns.of_nodes(("size", resource), lambda h: h.node.allocatable.get(resource))
        return sizes.map(lambda size: min(HUGE, size or 0))

    column = columns.of_hosts(("used", resource, with_stand_ins), used)
    sizes = columns.derived(("capacity", resource), capacity)
    return Use(resource, min(HUGE, wanted), with_stand_ins, column, sizes)


def is_scored(resource: str, wanted: int) -> bool:
    """A device or a huge page counts only for a pod that asks for it."""
    return wanted > 0 or resource in ("cpu", "memory", "ephemeral-storage")
