"""Containers as the runtime describes them, and where they run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine

NO_QUOTA = -1
MISREAD_NO_QUOTA = 1000  # Under systemd, crun before 1.22 sets this quota when it is told of none.
UNKNOWN = -2  # differs from every value of a `CgroupSettings`'s field
MOST_BY_SHARES = 256  # CPU shares stop growing at this many CPUs


class CgroupSettings(NamedTuple):
    cpus: CpuSet  # none, where it is read, means all
    mems: int  # NUMA nodes, as a mask; likewise
    quota: int  # microseconds in each period

    @classmethod
    def anywhere(cls, machine: Machine) -> Self:
        mems = cpuset.of(node.id for node in machine.numa if node.memory != 0)
        return cls(machine.online, mems or 1, NO_QUOTA)

    def spelled_out(self, anywhere: "CgroupSettings") -> "CgroupSettings":
        return CgroupSettings(self.cpus or anywhere.cpus, self.mems or anywhere.mems, self.quota)


class ContainerResources(NamedTuple):
    """What the kubelet asked for."""

    cpus: int  # none unless a whole number, in a Guaranteed pod
    memory: int
    quota: int


@dataclass(slots=True, eq=False)
class RuntimeContainer:
    id: str
    name: str
    pod: str  # as `pod_id` gives it
    cgroup_parent: str
    annotations: Mapping[str, str]  # its pod's
    size: ContainerResources
    told: CgroupSettings  # what the runtime believes, and writes again at every update
    running: bool = False
    given: CgroupSettings | None = None  # our last word, in a reply or in its cgroup's files


class Update(NamedTuple):
    """For the runtime, in a reply."""

    container: RuntimeContainer
    before: CgroupSettings
    after: CgroupSettings


def pod_id(key: str, uid: str) -> str:
    """A name alone will not do: a pod deleted by force runs on beside its successor."""
    return f"{key}/{uid}"
