"""Settings with which the kubelet would not start on a machine."""

from collections import Counter

from corefit.allocator.allocatable import node_memory, withheld_memory
from corefit.allocator.settings import (
    ACROSS_CORES,
    ACROSS_NUMA,
    BY_CACHE,
    BY_SOCKET,
    FULL_CORES,
    Settings,
)
from corefit.errors import InputError, within
from corefit.hardware.machine import Machine
from corefit.objects import quantity

CONFLICTS = (
    (FULL_CORES, ACROSS_CORES),
    (ACROSS_NUMA, ACROSS_CORES),
    (BY_CACHE, ACROSS_CORES),
    (BY_CACHE, ACROSS_NUMA),
)


def check_startup(machine: Machine, settings: Settings) -> None:
    with within("cpuManagerPolicyOptions"):
        _check_options(machine, settings)
    if settings.topology_policy != "none" and len(machine.numa) > settings.max_numa_nodes:
        raise InputError(
            f"topologyManagerPolicy: {settings.topology_policy} allows {settings.max_numa_nodes} "
            f"NUMA nodes, but the machine has {len(machine.numa)}; "
            "raise max-allowable-numa-nodes in topologyManagerPolicyOptions"
        )
    ordinary = sum(node_memory(node)["memory"] for node in machine.memory_nodes)
    if (withheld := withheld_memory(machine, settings)) > ordinary:
        raise InputError(
            f"kubeReserved, systemReserved and evictionHard keep back {withheld >> 20}Mi of "
            f"memory, but the machine has {ordinary >> 20}Mi"
        )
    if settings.static_memory:
        with within("reservedMemory"):
            _check_reserved_memory(machine, settings)


def _check_options(machine: Machine, settings: Settings) -> None:
    for one, other in CONFLICTS:
        if {one, other} <= settings.cpu_options:
            raise InputError(f"{one} and {other} cannot be used together")
    if BY_SOCKET in settings.cpu_options:
        if settings.topology_policy == "single-numa-node":
            raise InputError(f"{BY_SOCKET} cannot be used with topology policy single-numa-node")
        if len(machine.sockets) > max(sum(1 for node in machine.numa if node.cpus), 1):
            raise InputError(f"{BY_SOCKET} cannot be used with more sockets than NUMA nodes")


def _check_reserved_memory(machine: Machine, settings: Settings) -> None:
    totals: Counter[str] = Counter()
    for node, resource, size in settings.reserved_memory:
        if all(node != each.id for each in machine.numa):
            raise InputError(f"the machine has no NUMA node {node}")
        totals[resource] += size
    listed, withheld = totals.pop("memory", 0), withheld_memory(machine, settings)
    if listed != withheld:
        raise InputError(
            f"memory adds up to {quantity.show('memory', listed)}, but must equal kubeReserved, "
            "systemReserved and the memory.available of evictionHard together, which is "
            f"{quantity.show('memory', withheld)}"
        )
    if not listed:
        raise InputError("memoryManagerPolicy: Static needs some memory to be reserved")
    if totals:
        raise InputError(f"{min(totals)} cannot be reserved, since kubeReserved cannot match it")
