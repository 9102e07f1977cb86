"""What a pod asks of a node's allocator."""

from typing import Literal, NamedTuple, TypeAlias

Role: TypeAlias = Literal["init", "sidecar", "app"]
Level: TypeAlias = Literal["l3", "numa", "socket"]
Amounts: TypeAlias = tuple[tuple[str, int], ...]


class Need(NamedTuple):
    """One container."""

    name: str
    role: Role = "app"
    cpus: int = 0  # exclusive; none for a container in the shared pool
    memory: Amounts = ()  # bytes of `memory` and `hugepages-*`, in a Guaranteed pod only
    devices: Amounts = ()  # extended resources
    # For each device that it is known to get, that device's NUMA nodes as a mask.
    near: tuple[int, ...] = ()


class Demand(NamedTuple):
    containers: tuple[Need, ...]  # in the order in which they start
    require: Level | None = None  # each pinned container must fit within one of these
    pod_level: bool = False  # The pod has resources of its own, which not every kubelet reads.

    @property
    def pinned(self) -> bool:
        return any(need.cpus for need in self.containers)

    @property
    def has_devices(self) -> bool:
        return any(need.devices for need in self.containers)
