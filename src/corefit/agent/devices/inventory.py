"""All of a node's devices, though the kubelet lists only the healthy ones.

An unhealthy device still bears on the kubelet's hints. The Node's capacity says how many there are,
and we know where they are if we saw them while they were healthy, or if a container holds them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from corefit.hardware.machine import Device


class DeviceInventory:
    def __init__(self) -> None:
        self.capacity: Mapping[str, int] = {}  # as in the Node's status
        self._healthy: list[Device] = []
        self._lost: list[Device] = []  # The one that was healthy most lately comes first.

    def update(self, healthy: Iterable[Device]) -> None:
        known, self._healthy = self._healthy + self._lost, sorted(healthy)
        listed = {(device.resource, device.id) for device in self._healthy}
        counts = Counter(device.resource for device in self._healthy)
        # A resource that is at its capacity has no unhealthy devices, so the rest were withdrawn.
        whole = {name for name, count in counts.items() if count == self.capacity.get(name)}
        self._lost = [
            device._replace(healthy=False)
            for device in known
            if (device.resource, device.id) not in listed and device.resource not in whole
        ]

    def devices(self, held: Iterable[Device]) -> list[Device]:
        found = {(device.resource, device.id): device for device in self._healthy}
        for device in held:
            found.setdefault((device.resource, device.id), device._replace(healthy=False))
        unseen = self.unseen(found.values())
        for device in self._lost:
            if unseen[device.resource] and (device.resource, device.id) not in found:
                found[device.resource, device.id] = device
                unseen[device.resource] -= 1
        return sorted(found.values())

    def unseen(self, devices: Iterable[Device]) -> Counter[str]:
        """How many of each resource the Node counts beyond these."""
        return Counter(self.capacity) - Counter(device.resource for device in devices)
