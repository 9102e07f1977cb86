"""The device manager's checkpoint: which devices each container was given, and where they are.

The kubelet replaces it whole after each container that it admits, and before any is created. A pod
that has gone stays in it until the next time.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from corefit import documents, limits
from corefit.agent import kubelet
from corefit.errors import InputError, within
from corefit.hardware import cpuset
from corefit.hardware.machine import Device, NodeSet
from corefit.objects.demand import Need

# The device manager ignores --root-dir, so its checkpoint is always here.
PATH = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"


class _DeviceEntry(msgspec.Struct, rename="pascal"):
    pod: str = msgspec.field(name="PodUID")
    container_name: str
    resource_name: str
    ids_by_node: dict[int, list[str]] = msgspec.field(name="DeviceIDs")


class _DeviceData(msgspec.Struct, rename="pascal"):
    pod_device_entries: list[_DeviceEntry] | None = None
    registered_devices: dict[str, list[str] | None] | None = None


class _DeviceFile(msgspec.Struct, rename="pascal"):
    data: _DeviceData


class DeviceCheckpoint(NamedTuple):
    registered: Mapping[str, frozenset[str]] = {}  # The healthy ids of each plugin's resource.
    given: Mapping[str, Mapping[str, tuple[Device, ...]]] = {}  # by pod UID and container

    def of(self, uid: str, container: str) -> tuple[Device, ...]:
        return self.given.get(uid, {}).get(container, ())

    def owes(self, uid: str, needs: Iterable[Need]) -> bool:
        """Whether a container of the pod asks for a plugin's devices, and has yet to get them."""
        return any(
            all(device.resource != resource for device in self.of(uid, need.name))
            for need in needs
            for resource, count in need.devices
            if count and resource in self.registered
        )


def parse(contents: bytes) -> DeviceCheckpoint:
    data = documents.decode(contents, _DeviceFile).data
    given: dict[str, dict[str, tuple[Device, ...]]] = {}
    for entry in data.pod_device_entries or ():
        nodes = defaultdict[str, list[int]](list)
        for node, ids in entry.ids_by_node.items():
            for id_ in ids:
                nodes[id_].append(node)
        devices = (Device(entry.resource_name, node_set(on), True, i) for i, on in nodes.items())
        pod, name = given.setdefault(entry.pod, {}), entry.container_name
        pod[name] = tuple(sorted((*pod.get(name, ()), *devices)))
    registered = (data.registered_devices or {}).items()
    return DeviceCheckpoint({name: frozenset(ids or ()) for name, ids in registered}, given)


def node_set(ids: Iterable[int]) -> NodeSet:
    """The kubelet, and some plugins, write -1 for a device that is on no NUMA node."""
    return cpuset.of(id_ for id_ in ids if 0 <= id_ <= limits.NUMA_NODES)


class CheckpointFile:
    """It is cheap to read often, since it is parsed only when it has changed."""

    def __init__(self, root: Path) -> None:
        self.fault = ""  # Why the file could not be read last time.
        self._path = kubelet.under(root, PATH)
        self._contents = b""
        self._last = DeviceCheckpoint()

    def read(self) -> DeviceCheckpoint:
        """Gives the last that could be read. A node that never had a plugin may have no file."""
        try:
            if (contents := self._path.read_bytes()) != self._contents:
                with within(self._path):
                    self._last, self._contents = parse(contents), contents
        except OSError as error:
            ordinary = isinstance(error, FileNotFoundError) and not self._contents
            self.fault = "" if ordinary else f"{self._path}: {error.strerror}"
        except InputError as error:
            self.fault = str(error)
        else:
            self.fault = ""
        return self._last
