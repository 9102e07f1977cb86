"""What a pod would do to a node's free devices, judged NUMA node by NUMA node.

Two things make free devices useless. They can be scattered, so that no NUMA node has enough for a
large pod, or stranded, because other pods have pinned the CPUs beside them.
"""

from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from corefit.allocator.offer import Grants, Policy
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import DeviceSet
from corefit.objects.demand import Amounts


class Waste(NamedTuple):
    stranded: int = 0  # How many more free devices would lack CPUs beside them.
    hole: int = 0  # How many would be left free on the NUMA nodes that the pod takes some from.


class _DeviceGroup(NamedTuple):
    """The devices of one resource that are on the same NUMA nodes."""

    devices: DeviceSet
    cpus: CpuSet
    # A device is stranded with fewer CPUs than this, which is half of its share of those beside it.
    least_cpus: int

    def stranded(self, devices: int, cpus: int) -> int:
        return max(devices - cpus // self.least_cpus, 0) if self.least_cpus else 0


@lru_cache(maxsize=1 << 10)
def scarcest(policy: Policy, wanted: Amounts) -> tuple[str, int]:
    """Of the devices that a pod wants and the machine shows, the kind that it has fewest of."""
    known = dict(wanted)
    return next(((name, known[name]) for name in _groups(policy) if known.get(name)), ("", 0))


def at_best(
    policy: Policy, free: CpuSet, devices: DeviceSet, cpus: int, resource: str, count: int
) -> tuple[int, Waste]:
    """The fewest NUMA nodes that the pod could span, and the least waste in doing so."""
    groups = _groups(policy)[resource]
    spare = [
        ((group.devices & devices).bit_count(), (group.cpus & free).bit_count()) for group in groups
    ]
    if (with_any := sum(has > 0 for has, _ in spare)) > 1 and not policy.aligns_devices:
        # The kubelet may pick from any of them, so the worst is assumed, and all are one hole.
        apart = cpus > 0 and not policy.follows_devices
        left = sum(has for has, _ in spare) - count
        return min(count + apart, with_any), Waste(hole=max(left, 0))
    wastes = [
        Waste(
            max(group.stranded(has - count, beside - cpus) - group.stranded(has, beside), 0),
            has - count,
        )
        for group, (has, beside) in zip(groups, spare, strict=True)
        if has >= count and (beside >= cpus or not group.cpus)
    ]
    if wastes:
        return 1, min(wastes)
    reach = accumulate(sorted((has for has, _ in spare), reverse=True))
    return max(1 + sum(total < count for total in reach), 2), Waste()


def of_grants(
    policy: Policy, free: CpuSet, devices: DeviceSet, grants: Grants, resource: str
) -> Waste:
    cpus = cpuset.union(grant.cpus for grant in grants)
    taken = cpuset.union(grant.devices for grant in grants)
    stranded = hole = 0
    for name, groups in _groups(policy).items():
        for group in groups:
            has, beside = group.devices & devices, group.cpus & free
            left = (has & ~taken).bit_count()
            stranded += group.stranded(left, (beside & ~cpus).bit_count())
            stranded -= group.stranded(has.bit_count(), beside.bit_count())
            hole += left if name == resource and has & taken else 0
    return Waste(max(stranded, 0), hole)


@lru_cache(maxsize=1 << 10)
def _groups(policy: Policy) -> dict[str, list[_DeviceGroup]]:
    """By resource, the scarcest first. A resource that is on no NUMA node is left out."""
    machine, found = policy.machine, dict[str, list[_DeviceGroup]]()
    for resource, by_nodes in machine.device_groups.items():
        for nodes, devices in by_nodes.items() if any(by_nodes) else ():
            cpus = machine.cpus_on(nodes) & ~policy.reserved
            least = (cpus.bit_count() // devices.bit_count() + 1) // 2
            found.setdefault(resource, []).append(_DeviceGroup(devices, cpus, least))
    return dict(sorted(found.items(), key=lambda each: sum(g.devices.bit_count() for g in each[1])))
