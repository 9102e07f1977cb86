"""What a container and its pod may have, given what their controllers decided. In millicores."""

from collections.abc import Sequence

from corefit.burst.bandwidth import QuotaRange
from corefit.burst.strategy import Strategy


def for_container(limit: int, strategy: Strategy, raised: bool, room: int | None) -> QuotaRange:
    """`room` is the tightest limit above it that is not ours to move."""
    quota = limit * strategy.cfs_quota_burst_percent // 100 if raised else limit
    # Capped at the base and not at the raised quota: the runtime writes the base at any update.
    burst = limit * min(strategy.cpu_burst_percent, 100) // 100 if strategy.bursts else 0
    quota = max(limit, min(quota, room or quota))
    return QuotaRange(quota, quota, burst)


def for_pod(
    limit: int, strategy: Strategy, containers: Sequence[tuple[int, QuotaRange]], room: int | None
) -> QuotaRange:
    """What its containers have beyond their limits, within what one container that size could."""
    most = for_container(limit, strategy, True, room)
    extra = sum(max(given.at_least - base, 0) for base, given in containers)
    quota = min(limit + extra, most.at_least)
    return QuotaRange(quota, quota, min(sum(given.burst for _, given in containers), most.burst))
