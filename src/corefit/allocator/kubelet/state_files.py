"""The formats of `cpu_manager_state` and `memory_manager_state`, and their checksums.

A checksum is FNV-1a over a dump of the Go value, type names included, so we write that dump.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec

from corefit import documents, limits
from corefit.errors import InputError

_Size: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]
_Nodes: TypeAlias = Annotated[
    tuple[Annotated[int, msgspec.Meta(ge=0, lt=limits.NUMA_NODES)], ...], msgspec.Meta(min_length=1)
]


class CpuState(msgspec.Struct, rename="camel"):
    policy_name: str
    default_cpu_set: str
    entries: dict[str, dict[str, str] | str] = {}  # by pod UID; in the older format, container id
    checksum: int = 0

    def dumps(self) -> Iterator[str]:
        """An empty checkpoint could be in either format."""
        entries = _map(
            (k, v if isinstance(v, str) else _map(v.items())) for k, v in self.entries.items()
        )
        for values in ("map[string]string", "string"):
            yield (
                f"(*state.CPUManagerCheckpoint){{PolicyName:(string){self.policy_name} "
                f"DefaultCPUSet:(string){self.default_cpu_set} "
                f"Entries:(map[string]{values}){entries} Checksum:(checksum.Checksum)0}}"
            )


class Table(msgspec.Struct, rename="camel"):
    total: _Size
    system_reserved: _Size
    allocatable: _Size
    reserved: _Size  # by containers
    free: _Size

    def __str__(self) -> str:
        return (
            f"<*>{{TotalMemSize:(uint64){self.total} SystemReserved:(uint64){self.system_reserved} "
            f"Allocatable:(uint64){self.allocatable} Reserved:(uint64){self.reserved} "
            f"Free:(uint64){self.free}}}"
        )


class NodeState(msgspec.Struct, rename="camel"):
    number_of_assignments: int
    memory_map: dict[str, Table]
    cells: _Nodes

    def __str__(self) -> str:
        return (
            f"<*>{{NumberOfAssignments:(int){self.number_of_assignments} "
            f"MemoryMap:(map[v1.ResourceName]*state.MemoryTable){_map(self.memory_map.items())} "
            f"Cells:([]int){_list(self.cells)}}}"
        )


class Assignment(msgspec.Struct, rename="camel"):
    numa_affinity: _Nodes
    type: str
    size: _Size

    def __str__(self) -> str:
        return (
            f"{{NUMAAffinity:([]int){_list(self.numa_affinity)} "
            f"Type:(v1.ResourceName){self.type} Size:(uint64){self.size}}}"
        )


class MemoryState(msgspec.Struct, rename="camel"):
    policy_name: str
    machine_state: dict[int, NodeState]
    entries: dict[str, dict[str, list[Assignment]]] = {}
    checksum: int = 0

    def dumps(self) -> Iterator[str]:
        entries = _map(
            (uid, _map((name, _list(blocks)) for name, blocks in containers.items()))
            for uid, containers in self.entries.items()
        )
        yield (
            f"(*state.MemoryManagerCheckpoint){{PolicyName:(string){self.policy_name} "
            f"MachineState:(state.NUMANodeMap){_map(self.machine_state.items())} "
            f"Entries:(state.ContainerMemoryAssignments){entries} Checksum:(checksum.Checksum)0}}"
        )


State = TypeVar("State", CpuState, MemoryState)


def parse(data: bytes, kind: type[State]) -> tuple[State, list[str]]:
    """The checkpoint, and any fields in it that kubelet 1.34 does not write."""
    fields = documents.decode(documents.text(data).encode(), dict[str, Any])
    unknown = sorted(fields.keys() - set(kind.__struct_encode_fields__))
    if isinstance(payload := fields.get("data"), str):  # later kubelets nest the real checkpoint
        fields = documents.decode(payload.encode(), dict[str, Any])
    return documents.decode(msgspec.json.encode(_present(fields)), kind), unknown


def verify_checksum(state: CpuState | MemoryState) -> None:
    """Zero is accepted, as by the kubelet, from the days before checksums."""
    if state.checksum and state.checksum not in map(_fnv, state.dumps()):
        raise InputError("the checksum does not match, so the file was edited or damaged")


def _present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _fnv(text: str) -> int:
    digest = 0x811C9DC5
    for byte in text.encode():
        digest = (digest ^ byte) * 0x01000193 & 0xFFFFFFFF
    return digest


def _map(items: Iterable[tuple[Any, object]]) -> str:
    return "map" + _list(f"{key}:{value}" for key, value in sorted(items))


def _list(values: Iterable[object]) -> str:
    return f"[{' '.join(map(str, values))}]"
