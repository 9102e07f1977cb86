"""A cloud's machines by name, such as `aws:r7a.8xlarge`, from what real ones once showed.

`lab/instance_types.py` writes the table, which carries its own credit and licence.
"""

import re
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from corefit.errors import InputError
from corefit.hardware import cpuset, devices
from corefit.hardware.build import build, with_memory
from corefit.hardware.machine import Device, Machine, NumaNode

CLOUDS = "aws", "azure", "gcp"
TABLE = Path(__file__).with_name("instance_types.json")
_SOLD_WITH_GPUS = re.compile("aws:[gp][0-9]|azure:Standard_N[CDGV]|gcp:(a[0-9]|g[2-9])")


class CloudLayout(msgspec.Struct, frozen=True, array_like=True):
    """What many instance types have in common."""

    arch: str
    exported: bool  # Otherwise only lscpu's counts were recorded.
    cpus: int
    cores: tuple[str, ...]  # Any that are not listed follow the pattern of the first.
    sockets: tuple[str, ...]
    l3: tuple[str, ...]
    numa: tuple[tuple[int, str, tuple[int, ...]], ...]  # Each has its id, CPUs and distances.
    gpu_resource: str
    gpu_nodes: tuple[int, ...]  # Each GPU has the mask of its NUMA nodes.

    def machine(self) -> Machine:
        cores = [cpuset.parse(each) for each in self.cores]
        rest = (1 << self.cpus) - 1 & ~cpuset.union(cores)
        while rest:
            cores.append(cores[0] << cpuset.lowest(rest))
            rest &= ~cores[-1]
        machine = build(
            cores=cores,
            l3=((None, cpuset.parse(each)) for each in self.l3),
            sockets=enumerate(map(cpuset.parse, self.sockets)),
            numa=[NumaNode(id_, cpuset.parse(cpus), distances=row) for id_, cpus, row in self.numa],
        )
        gpus = (Device(self.gpu_resource, n, True, f"gpu{i}") for i, n in enumerate(self.gpu_nodes))
        return devices.found_on_pci(machine, gpus)


class CloudTable(msgspec.Struct):
    credit: str
    layouts: list[msgspec.Raw]
    types: dict[str, tuple[int, int]]  # Each has the index of its layout, and MiB (0 if unknown).


class InstanceType(NamedTuple):
    machine: Machine
    arch: str  # It is the value of the label kubernetes.io/arch.


def recognises(source: str) -> bool:
    cloud, colon, _ = source.strip().lower().partition(":")
    return bool(colon) and cloud in CLOUDS


def parse(name: str) -> Machine:
    return instance_type(name).machine


def instance_type(name: str) -> InstanceType:
    if not (known := _spellings().get(name.strip().lower())):
        raise InputError(_unknown(name))
    index, mebibytes = _table().types[known]
    layout = msgspec.json.decode(_table().layouts[index], type=CloudLayout)
    machine = with_memory(layout.machine(), mebibytes << 20) if mebibytes else layout.machine()
    seen = "what hwloc showed" if layout.exported else "what lscpu counted"
    note = f"{known}: taken from {seen} on one instance; a type can land on other hardware"
    if _SOLD_WITH_GPUS.match(known) and not layout.gpu_nodes:
        note += "; its GPUs were not recorded, so list them with --devices"
    return InstanceType(replace(machine, assumptions=(note,), instance_type=known), layout.arch)


def matching(pattern: str) -> list[str]:
    """The names that fit a shell's pattern, such as `aws:*7a.*`. There is at least one."""
    wanted = pattern.strip().lower()
    found = {name for spelling, name in _spellings().items() if fnmatchcase(spelling, wanted)}
    if not found:
        raise InputError(f"{pattern}: {_unknown(wanted.replace('*', ''))}")
    return sorted(found)


def named_by_label(value: str) -> str | None:
    """The name for a node's instance-type label. No two clouds spell a type alike."""
    name = meant_by(value)
    return name if name and name.lower().endswith(f":{value.lower()}") else None


def meant_by(source: str) -> str | None:
    """The name for a type that has no cloud before it, or a wrong one, as in `gke:n2-highmem-8`."""
    last = re.split("[:/ ]", source.strip().lower())[-1]
    return next(filter(None, (_spellings().get(f"{cloud}:{last}") for cloud in CLOUDS)), None)


@cache
def _table() -> CloudTable:
    return msgspec.json.decode(TABLE.read_bytes(), type=CloudTable)


@cache
def _spellings() -> dict[str, str]:
    """Case does not matter, and Azure's users often leave out `Standard_`."""
    exact = {name.lower(): name for name in _table().types}
    return {spelling.replace(":standard_", ":"): name for spelling, name in exact.items()} | exact


def _unknown(name: str) -> str:
    if "*" in name:
        return "is a pattern, where one instance type is needed"
    if "," in name:
        return "is a list, where one instance type is needed; `advise` takes --machine for each"
    elsewhere = meant_by(name)
    close = (
        _spellings()[each] for each in get_close_matches(name.lower()[:64], _spellings(), 4, 0.8)
    )
    if suggestions := ", ".join([elsewhere] if elsewhere else dict.fromkeys(close)):
        return f"no such instance type is known; did you mean {suggestions}?"
    return "no such instance type is known; give the output of `lscpu -e` from one"
