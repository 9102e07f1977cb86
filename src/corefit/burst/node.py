"""Has the node CPU to spare? Judged by how busy its shared CPUs have been for a few seconds."""

from collections import deque
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from corefit.hardware.cpuset import CpuSet

INTERVAL = 1.0  # Readings are this many seconds apart.
_WINDOW = 5  # Load is the mean of this many intervals.
_COOLING = 0.9  # Cooling starts at this share of the threshold.


class LoadState(StrEnum):
    IDLE = "idle"  # Quotas may rise.
    COOLING = "cooling"  # Quotas that are raised may stay so.
    OVERLOAD = "overload"  # All quotas return to their base.


class CpuTime(NamedTuple):
    busy: int
    total: int


def cpu_times(proc_stat: str) -> dict[int, CpuTime]:
    """Each online CPU's counters, from the text of /proc/stat."""
    times = {}
    for line in proc_stat.splitlines():
        if line.startswith("cpu") and line[3].isdigit():
            name, *fields = line.split()
            # The time of guests, which follows, is already counted in these.
            ticks = list(map(int, fields[:8]))
            idle = ticks[3] + ticks[4]
            times[int(name[3:])] = CpuTime(sum(ticks) - idle, sum(ticks))
    return times


class CpuLoad:
    def __init__(self) -> None:
        self._last: Mapping[int, CpuTime] = {}
        self._intervals: deque[CpuTime] = deque(maxlen=_WINDOW)

    def record(self, times: Mapping[int, CpuTime], pinned: CpuSet = 0) -> None:
        shared = [cpu for cpu in times.keys() & self._last.keys() if not pinned >> cpu & 1]
        busy = sum(times[cpu].busy - self._last[cpu].busy for cpu in shared)
        total = sum(times[cpu].total - self._last[cpu].total for cpu in shared)
        self._intervals.append(CpuTime(busy, total))
        self._last = times

    @property
    def percent(self) -> float | None:
        total = sum(interval.total for interval in self._intervals)
        return 100 * sum(interval.busy for interval in self._intervals) / total if total else None

    def state(self, threshold_percent: int) -> LoadState:
        percent = self.percent
        if percent is not None and percent >= threshold_percent:
            return LoadState.OVERLOAD
        if percent is None or percent >= _COOLING * threshold_percent:
            return LoadState.COOLING
        return LoadState.IDLE
