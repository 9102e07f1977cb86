"""A cgroup's CPU bandwidth, and how to change it in an order that the kernel accepts.

The kernel refuses a burst above the quota and, on cgroup v1, a quota above the parent's. Every
write also refills the quota, so a value that is already there is never written again.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

# The kernel's bounds, in microseconds. The upper one holds quota and burst together.
MIN_QUOTA = 1000
MAX_QUOTA = ((1 << 44) - 1) // 2


class Bandwidth(NamedTuple):
    """What the files say, in microseconds."""

    quota: int | None  # None: no limit
    period: int
    burst: int | None  # None: this kernel has no burst

    @property
    def millicores(self) -> int | None:
        return None if self.quota is None else self.quota * 1000 // self.period


class QuotaRange(NamedTuple):
    """What a cgroup should have, in millicores. A quota between the bounds is left as it is."""

    at_least: int = 0
    at_most: int | None = None
    burst: int = 0  # The kernel refuses a burst above the quota, so this never exceeds `at_least`.


class Write(NamedTuple):
    level: int
    field: Literal["quota", "burst"]
    value: int


def _quota(millicores: int, period: int) -> int:
    return min(max(millicores * period // 1000, MIN_QUOTA), MAX_QUOTA)


def _wanted(now: Bandwidth, allowance: QuotaRange) -> tuple[int, int]:
    if now.quota is None:
        return 0, 0  # Someone has lifted the quota on purpose, so it is left alone.
    quota = max(now.quota, _quota(allowance.at_least, now.period))
    if allowance.at_most is not None:
        quota = min(quota, _quota(allowance.at_most, now.period))
    return quota, min(allowance.burst * now.period // 1000, MAX_QUOTA)


def writes(levels: Sequence[tuple[Bandwidth, QuotaRange]]) -> list[Write]:
    """The way from what is to what should be, for a tree of cgroups listed parents first.

    Each rule says that one value may not pass another: a burst its quota, a quota its parent's.
    What falls goes first, from the inside out, and then what rises, from the outside in. So if
    the kernel accepts both ends, it accepts every state between them.
    """
    rising: list[Write] = []
    falling: list[Write] = []
    for level, (now, allowance) in enumerate(levels):
        quota, burst = _wanted(now, allowance)
        if now.quota is not None and quota != now.quota:
            (rising if quota > now.quota else falling).append(Write(level, "quota", quota))
        if now.burst is not None and burst != now.burst:
            (rising if burst > now.burst else falling).append(Write(level, "burst", burst))
    return falling[::-1] + rising
