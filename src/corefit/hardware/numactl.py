"""A machine from `numactl --hardware`, which shows NUMA nodes and nothing within them."""

import re

from corefit.errors import InputError, within
from corefit.hardware import cpuset
from corefit.hardware.build import build, number
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine, NumaNode

# A long list of CPUs is often wrapped onto further lines on its way through a mail or a ticket.
_CPUS = re.compile(r"^[ \t]*node ([0-9]+) cpus:(.*(?:\n[0-9 \t]+$)*)", re.MULTILINE)
_SIZE = re.compile(r"^[ \t]*node ([0-9]+) size: ([0-9]+) MB", re.MULTILINE)
_DISTANCES = re.compile(r"^[ \t]*([0-9]+):([0-9 \t]+)$", re.MULTILINE)
_AVAILABLE = re.compile(r"available: ([0-9]+) nodes")
_ANOTHER_SOCKET = 20  # Firmware puts the nodes of one socket closer together than this.


def recognises(text: str) -> bool:
    return bool(_CPUS.search(text, 0, 1 << 16))


def nodes(text: str) -> list[NumaNode]:
    sizes = {id_: number(size) << 20 for id_, size in _SIZE.findall(text)}
    rows = {id_: tuple(map(number, row.split())) for id_, row in _DISTANCES.findall(text)}
    found = []
    for id_, listed in _CPUS.findall(text):
        with within(f"node {id_} cpus"):
            cpus = cpuset.of(map(number, listed.split()))
        found.append(NumaNode(number(id_), cpus, sizes.get(id_), (), rows.get(id_, ())))
    if (said := _AVAILABLE.search(text)) and number(said[1]) != len(found):
        raise InputError(f"numactl counts {said[1]} nodes, but {len(found)} are listed")
    return found


def parse(text: str) -> Machine:
    found = nodes(text)
    places = [node.cpus for node in found if node.cpus]
    cores = _paired(places) or list(map(cpuset.single, cpuset.members(cpuset.union(places))))
    sockets: list[CpuSet] = []
    for node in found:
        if node.cpus & ~cpuset.union(sockets):
            distances = zip(found, node.distances, strict=False)
            near = cpuset.union(other.cpus for other, far in distances if far < _ANOTHER_SOCKET)
            sockets.append((node.cpus | near) & ~cpuset.union(sockets))
    threads = "two threads" if cores and cores[0].bit_count() > 1 else "one thread"
    note = (
        f"numactl shows only NUMA nodes; assuming {threads} a core, that near nodes share a "
        "socket, and one L3 cache a socket. `lscpu -e` shows the truth"
    )
    return build(cores, (), enumerate(sockets), found, assumptions=[note])


def _paired(places: list[CpuSet]) -> list[CpuSet]:
    """Second threads betray themselves as a second run in each node, as in 0-7,16-23."""
    cpus = cpuset.members(cpuset.union(places))
    half = len(cpus) // 2
    pairs = [cpuset.of(cpus[first::half]) for first in range(half)]
    two_runs = all(cpuset.show(p).count("-") == 2 == cpuset.show(p).count(",") + 1 for p in places)
    whole = all(pair & place in (0, pair) for pair in pairs for place in places)
    return pairs if two_runs and whole and not len(cpus) % 2 else []
