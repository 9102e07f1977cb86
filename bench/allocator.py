"""How long `cachefit` takes to make an offer, with no memoised answer to fall back on."""

import random
import time
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from statistics import mean
from timeit import Timer

from bench.figure import Figure
from corefit.allocator.cachefit import Cachefit
from corefit.allocator.offer import Offer, Room
from corefit.allocator.settings import Settings
from corefit.hardware import cpuset
from corefit.hardware.sources import read_machine
from corefit.objects.demand import Demand, Need

EPYC = "package:2 numa:4 l3:2 core:8 pu:2"
WIDE = {
    "34 NUMA nodes": "package:2 numa:17 l3:1 core:8 pu:2",
    "34 NUMA nodes of 4 caches": "package:34 numa:1 l3:4 core:3 pu:2",
    "64 sockets": "package:64 numa:1 l3:1 core:4 pu:2",
    "64 sockets in one NUMA node": "numa:1 package:64 l3:1 core:4 pu:2",
}
STATES = ("empty", "fragmented by core", "fragmented by thread")


def rooms(policy: Cachefit, state: str) -> list[Room]:
    online, rng = policy.machine.online, random.Random(1)
    if state == "empty":
        return [Room(online)]
    threads = [1 << cpu for cpu in cpuset.members(online)]
    units = policy.machine.cores if state == "fragmented by core" else threads
    busy = [rng.sample(units, int(len(units) * share)) for share in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)]
    return [Room(online & ~cpuset.union(each) | policy.reserved) for each in busy]


def microseconds(policy: Cachefit, state: str, sizes: Iterable[int], calls: int) -> list[float]:
    """For each size in each room. Its five runs lie apart, so that one stall cannot spoil all."""
    cases = list(product(rooms(policy, state), [Demand((Need("app", cpus=n),)) for n in sizes]))
    assert all(isinstance(policy.offer(*case), Offer) for case in cases)
    timers = [Timer(partial(policy.offer, *case), timer=time.process_time) for case in cases]
    runs = [[timer.timeit(calls) for timer in timers] for _ in range(5)]
    return [min(times) / calls * 1e6 for times in zip(*runs, strict=True)]


def policy_on(machine: str) -> Cachefit:
    return Cachefit(read_machine(machine), Settings(policy="cachefit", reserved_millicpus=2000))


def run() -> Iterator[Figure]:
    policy = policy_on(EPYC)
    for state, cpus in product(STATES, (4, 16, 32, 33, 64)):
        typical = mean(microseconds(policy, state, [cpus], calls=10))
        yield Figure(f"EPYC, {state}: {cpus} CPUs", typical, "µs")
    for (name, machine), state in product(WIDE.items(), STATES):
        worst = max(microseconds(policy_on(machine), state, range(1, 33), calls=1))
        yield Figure(f"{name}, {state}: worst of 1-32 CPUs", worst, "µs", at_most=2000)
