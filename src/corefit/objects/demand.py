"""What a pod asks of a node's allocator."""

from typing import Literal, NamedTuple, TypeAlias

Role: TypeAlias = Literal["init", "sidecar", "app"]
Level: TypeAlias = Literal["l3", "numa", "socket"]
Amounts: TypeAlias = tuple[tuple[str, int], ...]


class Need(NamedTuple):
    """One container."""

    name: str
    role: Role = "app"
    cpus: int = 0  # These are exclusive, so a container in the shared pool has none.
    memory: Amounts = ()  # Only a Guaranteed pod has these bytes of `memory` and `hugepages-*`.
    # These are its extended resources. A request of 0 is kept, since it still gives hints.
    devices: Amounts = ()
    # For each device that it is known to get, that device's NUMA nodes as a mask.
    near: tuple[int, ...] = ()


class Demand(NamedTuple):
    containers: tuple[Need, ...]  # They are in the order in which they start.
    require: Level | None = None  # Each pinned container must fit within one group of this level.
    pod_level: bool = False  # The pod has resources of its own, which not every kubelet reads.

    @property
    def pinned(self) -> bool:
        return any(need.cpus for need in self.containers)

    @property
    def has_devices(self) -> bool:
        return any(need.devices for need in self.containers)
