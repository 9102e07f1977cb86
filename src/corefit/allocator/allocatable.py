"""What a node offers to pods, once the kubelet has kept back its share."""

import struct
from collections import Counter

from corefit.allocator.settings import Settings
from corefit.hardware.machine import Machine, NumaNode
from corefit.objects import quantity

ASSUMED_BYTES_PER_CPU = 4 << 30


def allocatable(machine: Machine, settings: Settings) -> dict[str, int]:
    """As in a Node's status: `cpu` in millicores, memory in bytes, and pods and devices."""
    amounts: Counter[str] = Counter()
    for node in machine.memory_nodes:
        amounts.update(node_memory(node))
    for device in machine.devices:
        amounts[device.resource] += device.healthy
    amounts["memory"] -= withheld_memory(machine, settings)
    cpus = machine.online.bit_count()
    reserved = settings.reserved_cpus.bit_count() * 1000 or settings.reserved_millicpus
    amounts["cpu"] = cpus * 1000 - reserved
    amounts["pods"] = min(settings.max_pods, settings.pods_per_core * cpus or settings.max_pods)
    return {resource: max(amount, 0) for resource, amount in amounts.items()}


def node_memory(node: NumaNode) -> dict[str, int]:
    """Bytes of each size of huge page, and of the ordinary `memory` that they leave."""
    pages = {
        f"hugepages-{quantity.show('memory', size)}": size * count for size, count in node.hugepages
    }
    total = node.cpus.bit_count() * ASSUMED_BYTES_PER_CPU if node.memory is None else node.memory
    return {"memory": total - sum(pages.values()), **pages}


def memory_assumptions(machine: Machine) -> tuple[str, ...]:
    if all(node.memory is not None for node in machine.memory_nodes):
        return ()
    each = f"{ASSUMED_BYTES_PER_CPU >> 30} GiB a CPU"
    return (f"the machine's source gives no memory; {each} and no huge pages are assumed",)


def withheld_memory(machine: Machine, settings: Settings) -> int:
    """The reservations, and the hard eviction threshold."""
    total = sum(sum(node_memory(node).values()) for node in machine.memory_nodes)
    # The kubelet holds the percentage in single precision.
    (share,) = struct.unpack("f", struct.pack("f", settings.eviction_percent / 100))
    return settings.reserved_bytes + settings.eviction_bytes + int(total * share)
