"""Machines, pods and ledgers for the tests of `cachefit`."""

from itertools import pairwise

from corefit.allocator.cachefit import Cachefit
from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Grant, Offer
from corefit.allocator.settings import Settings
from corefit.hardware import cpuset
from corefit.hardware.machine import CpuGroup, Machine, NumaNode
from corefit.objects.demand import Demand, Need

GIB = 1 << 30
WHOLE_CORES = frozenset({"full-pcpus-only"})


def machine(cores, l3=(), numa=(), sockets=(), slow=0):
    """Each NUMA node has 8 GiB, of which one is a huge page."""
    online = cpuset.union(cores)
    return Machine(
        cores=tuple(sorted(cores, key=cpuset.lowest)),
        l3=tuple(CpuGroup(*each) for each in enumerate(l3)),
        sockets=tuple(CpuGroup(*each) for each in enumerate(sockets or [online])),
        numa=tuple(NumaNode(*each, 8 * GIB, ((GIB, 1),)) for each in enumerate(numa or [online])),
        slow=slow,
    )


def runs(*sizes):
    """Groups of consecutive CPUs."""
    return [((1 << size) - 1) << sum(sizes[:i]) for i, size in enumerate(sizes)]


def regular(nodes, caches, cpus, threads=1):
    """So many NUMA nodes, caches a node and CPUs a cache, numbered consecutively."""
    total = nodes * caches * cpus
    return machine(*[runs(*[n] * (total // n)) for n in (threads, cpus, caches * cpus)])


def random_machine(rng, most=11, nested=True):
    """Uneven cores, numbered out of order, in groups that may contain one another any way."""
    numbers = rng.sample(range(most + 3), rng.randint(2, most))
    threads, cores = rng.choice([[1], [2], [2], [3], [4], [1, 2], [2, 3], [1, 2, 4]]), []
    while len(numbers) >= (size := rng.choice(threads)) or not cores:
        cores.append(cpuset.of(numbers[:size]))
        del numbers[:size]

    def divide(units, levels):
        """Give the whole to some levels, and divide it further for the rest."""
        here = [level for level in levels if len(units) == 1 or rng.random() < 0.3]
        for level in here:
            level.append(cpuset.union(units))
        if rest := [level for level in levels if not any(level is each for each in here)]:
            cut = rng.randint(1, len(units) - 1)
            divide(units[:cut], rest)
            divide(units[cut:], rest)

    l3, numa, sockets = levels = [], [], []
    if nested and rng.random() < 0.4:  # as on most machines, no cache spans a node or a socket
        cuts = sorted({0, len(cores), *rng.choices(range(len(cores)), k=1 + len(cores) // 2)})
        l3 += [cpuset.union(cores[start:end]) for start, end in pairwise(cuts)]
        divide(l3, [numa, sockets])
    elif nested:
        divide(cores, levels)
    else:
        threads = [1 << cpu for cpu in cpuset.members(cpuset.union(cores))]
        for level in levels:
            units = rng.choice([cores, cores, cores, threads])
            divide(rng.sample(units, len(units)), [level])
    slow = cpuset.union(core for core in cores if rng.random() < 0.4) if rng.random() < 0.2 else 0
    return machine(
        cores, l3 if rng.random() < 0.9 else (), numa[rng.random() < 0.1 :], sockets, slow
    )


def ledger(machine, busy="", **settings):
    """Unless told otherwise, nothing is reserved."""
    empty = Ledger.empty(Cachefit(machine, Settings(policy="cachefit", **settings)))
    return empty.commit("busy", Offer(empty.room, (Grant("app", "app", cpuset.parse(busy)),)))


def pod(*sizes, require=None):
    """Each container is a number of CPUs, or (role, CPUs), or (role, CPUs, GiB of memory)."""
    needs = []
    for index, size in enumerate(sizes):
        role, cpus, *memory = ("app", size) if isinstance(size, int) else size
        needs.append(Need(f"c{index}", role, cpus, tuple(("memory", n * GIB) for n in memory)))
    return Demand(tuple(needs), require)


def lists(offer):
    return [cpuset.show(grant.cpus) for grant in offer.grants]
