"""CPU burst, in simulation: the real controller and its writes, on a model of the kernel.

One single-threaded server is limited to a quarter of a CPU. Nothing here is timed, so the figures
are the same on every machine.
"""

import csv
import gzip
import random
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from statistics import fmean

from bench.figure import Figure
from corefit.burst import allowance, node
from corefit.burst.bandwidth import Bandwidth, writes
from corefit.burst.controller import Controller, Sample
from corefit.burst.strategy import Strategy

TRACE = Path(__file__).resolve().parents[2] / "shared/traces/azure-llm-code-arrivals.csv.gz"

# Microseconds, except the limit, which is in millicores.
SECOND, PERIOD, STEP = 1_000_000, 100_000, 10_000
LIMIT, BASE, MEAN_WORK = 250, 25_000, 10_000

Request = tuple[int, int]  # when it arrives, and the CPU time that it takes


@dataclass
class Cgroup:
    """The kernel's bandwidth control for one thread."""

    quota: int = BASE
    burst: int = 0
    runtime: int = BASE
    usage: int = 0
    throttled: int = 0

    def refill(self) -> None:
        self.runtime = min(self.runtime + self.quota, self.quota + self.burst)

    def write(self, name: str, value: int) -> None:
        setattr(self, name, value)
        if self.burst > self.quota:
            raise ValueError("the kernel refuses a burst above the quota")
        self.refill()


Rule = Callable[[Cgroup, int], None]


@dataclass
class Corefit:
    strategy: Strategy
    others: Callable[[int], float] = lambda now: 0.0  # the share of the node that others use
    controller: Controller = field(default_factory=Controller)
    load: node.CpuLoad = field(default_factory=node.CpuLoad)
    busy: int = 0

    def __call__(self, cgroup: Cgroup, now: int) -> None:
        if now % PERIOD != PERIOD // 2:  # out of step with the kernel, as it would be
            return
        self.busy += int(self.others(now) * PERIOD)
        if now % SECOND < PERIOD:
            self.load.record({0: node.CpuTime(self.busy, now)})
        state = self.load.state(self.strategy.share_pool_threshold_percent)
        sample = Sample(now / SECOND, cgroup.usage, cgroup.throttled)
        self.controller.step(sample, LIMIT, self.strategy, state)
        allowed = allowance.for_container(LIMIT, self.strategy, self.controller.raised, None)
        for _, name, value in writes([(Bandwidth(cgroup.quota, PERIOD, cgroup.burst), allowed)]):
            cgroup.write(name, value)


@dataclass
class Koordinator:
    """Its defaults on an idle node: a fifth more after each throttled second, and never less.

    Mainline kernels refuse its default burst, so it has none.
    """

    throttled: int = 0

    def __call__(self, cgroup: Cgroup, now: int) -> None:
        if now % SECOND == PERIOD // 2:
            if cgroup.throttled > self.throttled and cgroup.quota < 3 * BASE:
                cgroup.write("quota", min(cgroup.quota * 6 // 5, 3 * BASE))
            self.throttled = cgroup.throttled


@dataclass
class Outcome:
    latencies: list[int]
    quotas: list[int]  # at each step
    usage: int

    @property
    def p99_ms(self) -> float:
        return sorted(self.latencies)[int(0.99 * len(self.latencies))] / 1000

    @property
    def percent_raised(self) -> float:
        return 100 * fmean(quota > BASE for quota in self.quotas)


def simulate(requests: list[Request], rule: Rule | None, end: int, quota: int = BASE) -> Outcome:
    cgroup, queue = Cgroup(quota, runtime=quota), deque(requests)
    latencies, quotas, done = [], [], 0
    for start in range(0, end, STEP):
        if start % PERIOD == 0:
            cgroup.throttled += bool(queue and queue[0][0] < start and not cgroup.runtime)
            cgroup.refill()
        if rule:
            rule(cgroup, start)
        quotas.append(cgroup.quota)
        now = start
        while queue and cgroup.runtime and (now := max(now, queue[0][0])) < start + STEP:
            arrived, work = queue[0]
            ran = min(work - done, cgroup.runtime, start + STEP - now)
            now, done = now + ran, done + ran
            cgroup.runtime -= ran
            cgroup.usage += ran
            if done == work:
                latencies.append(now - arrived)
                queue.popleft()
                done = 0
    return Outcome(latencies, quotas, cgroup.usage)


def busy_loop(rule: Rule, seconds: int) -> Outcome:
    return simulate([(0, seconds * SECOND)], rule, seconds * SECOND)


def azure_requests() -> list[Request]:
    """The trace has no CPU times, so each is in proportion to the size of the request's input."""
    with gzip.open(TRACE, "rt") as file:
        rows = list(csv.DictReader(file))
    times = [datetime.fromisoformat(row["TIMESTAMP"]) for row in rows]
    sizes = [int(row["ContextTokens"]) for row in rows]
    scale = MEAN_WORK / fmean(sizes)
    return [
        (int((time - times[0]).total_seconds() * SECOND), int(size * scale) + 1)
        for time, size in zip(times, sizes, strict=True)
    ]


def clumped_requests() -> list[Request]:
    """Ten minutes of clumps of 1 to 15 requests, 2.5 clumps a second."""
    rng, now, requests = random.Random(1), 0.0, []
    while (now := now + rng.expovariate(2.5)) < 600:
        requests += [(int(now * SECOND), 4000)] * rng.randint(1, 15)
    return requests


def replay(name: str, requests: list[Request]) -> Iterator[Figure]:
    end = requests[-1][0] + 60 * SECOND
    rules = {
        "no burst": None,
        "kernel burst": Corefit(Strategy("cpuBurstOnly")),
        "Koordinator's steps": Koordinator(),
        "corefit": Corefit(Strategy("auto")),
    }
    outcomes = {label: simulate(requests, rule, end) for label, rule in rules.items()}
    outcomes["no limit"] = simulate(requests, None, end, quota=PERIOD)
    for label, outcome in outcomes.items():
        yield Figure(f"simulated, {name}: p99 with {label}", outcome.p99_ms, "ms")
    for label in "Koordinator's steps", "corefit":
        raised = outcomes[label].percent_raised
        yield Figure(f"simulated, {name}: time raised with {label}", raised, "%")
    ratio = outcomes["corefit"].p99_ms / outcomes["no limit"].p99_ms
    yield Figure(f"simulated, {name}: corefit's p99 over no limit's", ratio, "x", at_most=1.3)


def run() -> Iterator[Figure]:
    yield from replay("clumps", clumped_requests())
    if TRACE.exists():
        yield from replay("Azure trace", azure_requests())

    auto = Strategy("auto")
    for label, rule, most in ("Koordinator", Koordinator(), None), ("corefit", Corefit(auto), 0.2):
        quotas = simulate([(5 * SECOND, 20 * SECOND)], rule, 25 * SECOND).quotas
        reached = round(quotas.index(3 * BASE) * STEP / SECOND - 5, 2)
        name = f"simulated busy loop: from its start to the ceiling, with {label}"
        yield Figure(name, reached, "s", at_most=most)

    seconds, bucket = 600, Strategy("auto", cfs_quota_burst_period_seconds=10)
    promise = 100 * (seconds + bucket.capacity + 1) / seconds
    used = 100 * busy_loop(Corefit(bucket), seconds).usage / (seconds * LIMIT * 1000)
    name = "simulated busy loop: ten minutes' use with a 10 s bucket"
    yield Figure(name, used, "% of limit", at_least=100.5, at_most=round(promise, 2))

    onset = 20 * SECOND
    quotas = busy_loop(Corefit(auto, lambda now: 0.9 if now >= onset else 0.1), 60).quotas
    back = max(step for step, quota in enumerate(quotas) if quota > BASE) * STEP
    name = "simulated node going from 10% to 90% busy: back at base after"
    yield Figure(name, (back - onset) / SECOND, "s", at_least=0, at_most=6)
