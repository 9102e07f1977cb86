"""The same controller on one cgroup, with no Kubernetes."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from corefit.agent.bursting import files
from corefit.agent.cgroups import Cgroup
from corefit.burst import allowance, node
from corefit.burst.bandwidth import QuotaRange
from corefit.burst.controller import Controller, Sample
from corefit.burst.strategy import Strategy
from corefit.errors import InputError


class BurstReport(NamedTuple):
    """What happened since the last reading."""

    cpus_used: float
    throttled: int  # It counts the periods in which the quota ran out.
    quota_cpus: float
    node: node.LoadState
    node_percent: float


class _ProcessTimes:
    """Usage for a version 1 cgroup that has no twin under cpuacct, from its processes' clocks."""

    def __init__(self, cgroup: Cgroup) -> None:
        self._folder = cgroup.folder()
        self._clocks, self._total = dict(self._read()), 0

    def _read(self) -> Iterator[tuple[int, int]]:
        for procs in self._folder.rglob("cgroup.procs"):
            with suppress(OSError):
                for pid in map(int, procs.read_text().split()):
                    # Python lacks clock_getcpuclockid(3), so the clock's ID is made as libc does.
                    with suppress(OSError):  # The process may have ended.
                        yield pid, time.clock_gettime_ns(~pid << 3 | 2)

    def __call__(self) -> int:
        last, self._clocks = self._clocks, dict(self._read())
        # A newcomer counts from now: it may have been moved here after a long life elsewhere.
        self._total += sum(max(ns - last.get(pid, ns), 0) for pid, ns in self._clocks.items())
        return self._total // 1000


class Standalone:
    def __init__(
        self, cgroup: Cgroup, limit: int, strategy: Strategy, note: Callable[[str], None]
    ) -> None:
        self._cgroup, self._limit, self._strategy = cgroup, limit, strategy
        self._controller, self._load = Controller(), node.CpuLoad()
        self._room = cgroup.ceiling()
        self._reported: Sample | None = None
        self._usage: Callable[[], int] = cgroup.usage

        found = cgroup.bandwidth()
        if found.millicores is None:
            raise InputError("has no CPU limit, so it is never throttled; set its quota first")
        if found.millicores != limit:
            note(f"its limit is {found.millicores}m, and will be left at {limit}m")
        if found.burst is None and strategy.bursts:
            note(files.without_burst(strategy))
        if self._room and self._room * 100 < limit * strategy.cfs_quota_burst_percent:
            note(f"a cgroup above it is limited to {self._room}m, which caps the gain")
        if not cgroup.folder("cpuacct").is_dir():
            note("it has no cpuacct cgroup, so the CPU time of short-lived processes is missed")
            self._usage = _ProcessTimes(cgroup)

    def tick(self, now: float) -> BurstReport | None:
        """Call this every `TICK`. It reports each time that it reads the node's load."""
        sample, last = Sample(now, self._usage(), self._cgroup.throttled()), self._reported
        if reports := last is None or now - last.time >= node.INTERVAL:
            self._load.record(node.cpu_times(Path("/proc/stat").read_text()))
            self._reported = sample
        state = self._load.state(self._strategy.share_pool_threshold_percent)
        self._controller.step(sample, self._limit, self._strategy, state)
        raised = self._controller.raised
        allowed = allowance.for_container(self._limit, self._strategy, raised, self._room)
        files.reconcile([(self._cgroup, allowed)])
        if not (reports and last):
            return None
        used = (sample.usage - last.usage) / 1e6 / (now - last.time)
        throttled = sample.throttled - last.throttled
        return BurstReport(used, throttled, allowed.at_least / 1000, state, self._load.percent or 0)

    def restore(self) -> None:
        files.reconcile([(self._cgroup, QuotaRange(self._limit, self._limit))])
