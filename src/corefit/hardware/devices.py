"""A machine's devices: as its plugins list them, or as its PCI bus suggests."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, TypeAlias

import msgspec

from corefit import limits
from corefit.errors import InputError, within
from corefit.hardware import cpuset
from corefit.hardware.machine import Device, Machine, NodeSet

# Only these have the same resource name everywhere. Each site names its NICs for itself.
_RESOURCE_BY_VENDOR_AND_CLASS = {
    ("10de", "0300"): "nvidia.com/gpu",
    ("10de", "0302"): "nvidia.com/gpu",
    ("1002", "0380"): "amd.com/gpu",
    ("1002", "1200"): "amd.com/gpu",
    ("1da3", "1200"): "habana.ai/gaudi",
}

_NodeId: TypeAlias = Annotated[int, msgspec.Meta(ge=-1, le=limits.NUMA_NODES)]


class ListedDevice(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A misspelt `numa` would otherwise put the device on no node, and change every answer."""

    id: str | int
    numa: tuple[_NodeId, ...] | _NodeId | None = ()  # The kernel writes -1 for none.
    healthy: bool = True


DeviceList: TypeAlias = dict[str, list[ListedDevice]]  # Its keys are the resources' names.


def from_list(listed: DeviceList) -> Iterator[Device]:
    for resource, devices in listed.items():
        if "/" not in resource:
            raise InputError(f"{resource[:60]!r} is not a resource name such as nvidia.com/gpu")
        for each in devices:
            nodes = [each.numa] if isinstance(each.numa, int) else each.numa or ()
            numa = cpuset.of(node for node in nodes if node >= 0)
            yield Device(resource, numa, each.healthy, str(each.id))


def to_list(devices: Iterable[Device]) -> DeviceList:
    listed: DeviceList = {}
    for resource, numa, healthy, id_ in devices:
        entry = ListedDevice(id_, tuple(cpuset.members(numa)), healthy)
        listed.setdefault(resource, []).append(entry)
    return listed


def in_order(devices: Iterable[Device]) -> tuple[Device, ...]:
    """Ids have no say, so that like machines have like devices in each position."""
    return tuple(sorted(devices, key=lambda each: (each.resource, each.numa, each.healthy)))


def attached(machine: Machine, devices: Iterable[Device], from_pci: bool = False) -> Machine:
    """The machine with these devices, in place of any that it had."""
    ordered, seen = in_order(devices), set()
    if len(ordered) > limits.DEVICES:
        raise InputError(f"more than the limit of {limits.DEVICES:,} devices a machine")
    nodes = cpuset.of(node.id for node in machine.memory_nodes)
    for resource, numa, _, id_ in ordered:
        with within(f"{resource[:60]} {id_[:60]}"):
            if (resource, id_) in seen:
                raise InputError("is listed twice")
            if absent := numa & ~nodes:
                raise InputError(
                    f"is on NUMA node {cpuset.lowest(absent)}, "
                    f"but the machine's nodes are {cpuset.show(nodes)}"
                )
        seen.add((resource, id_))
    return replace(machine, devices=ordered, devices_from_pci=from_pci)


def found_on_pci(machine: Machine, devices: Iterable[Device]) -> Machine:
    return attached(machine, found, from_pci=True) if (found := list(devices)) else machine


def on_the_bus(address: str, vendor: str, pci_class: str, numa: NodeSet) -> Iterator[Device]:
    """The device that a plugin would offer for this PCI function, if we know of one."""
    if resource := _RESOURCE_BY_VENDOR_AND_CLASS.get((vendor.lower(), pci_class[:4])):
        yield Device(resource, numa, True, address)


def as_counted(machine: Machine, allocatable: Mapping[str, int]) -> Machine:
    """The machine as one Node has it. Devices that its count contradicts are left unknown.

    A plugin that shares its devices, as by time-slicing, offers each of them several times.
    """
    devices: list[Device] = []
    for resource in machine.device_groups:
        own = [device for device in machine.devices if device.resource == resource]
        healthy, count = sum(device.healthy for device in own), allocatable.get(resource, 0)
        if count == healthy:
            devices += own
        elif healthy and not count % healthy and count <= limits.DEVICES // 2:
            shares = range(count // healthy)
            devices += [each._replace(id=f"{each.id}::{n}") for each in own for n in shares]
    if tuple(devices) == machine.devices:
        return machine
    return attached(machine, devices, machine.devices_from_pci)
