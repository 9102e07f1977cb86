"""Where a pod's and a container's cgroups are, and their CPU files, on cgroup v1 and v2.

A cgroup can vanish at any moment, so every read and write may raise `OSError`.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Self

from corefit.burst.bandwidth import Bandwidth
from corefit.errors import InputError
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet

# These are the names that containerd, CRI-O and cri-dockerd give, under systemd and then cgroupfs.
_CONTAINER_FOLDERS = (
    "cri-containerd-{}.scope",
    "crio-{}.scope",
    "docker-{}.scope",
    "{}",
    "crio-{}",
)


def slice_path(parts: Sequence[str]) -> str:
    """Where systemd puts a cgroup: `a`, `b-c` is at `a.slice/a-b_c.slice`."""
    escaped = [part.replace("-", "_") for part in parts]
    return "/".join("-".join(escaped[: n + 1]) + ".slice" for n in range(len(parts)))


def _read(folder: str, name: str) -> str:
    # Burst reads ten times a second, and Path.read_text costs several times as much as this.
    file = os.open(f"{folder}/{name}", os.O_RDONLY)
    try:
        return os.read(file, 1 << 16).decode()
    finally:
        os.close(file)


def _write(folder: str, name: str, value: object) -> None:
    Path(folder, name).write_text(f"{value}\n")


@dataclass(frozen=True)
class Cgroup:
    """One cgroup. Version 1 keeps a folder for it under each controller, and version 2 just one."""

    mount: Path
    version: int
    name: PurePosixPath

    @classmethod
    def top(cls, root: Path) -> Self:
        """The root cgroup of the machine whose files are under `root`."""
        mount = root / "sys/fs/cgroup"
        return cls(mount, 2 if (mount / "cgroup.controllers").exists() else 1, PurePosixPath())

    @classmethod
    def at(cls, folder: Path) -> Self:
        """The cgroup that has this folder, which on version 1 is under the cpu controller."""
        folder = folder.resolve()
        for version, sign in (2, "cgroup.controllers"), (1, "cpu.cfs_quota_us"):
            if cgroups := [f for f in (folder, *folder.parents) if (f / sign).exists()]:
                top = cgroups[-1]
                name = PurePosixPath(folder.relative_to(top))
                found = cls(top if version == 2 else top.parent, version, name)
                if found.limitable:
                    return found
        raise InputError("not the folder of a cgroup with the cpu controller")

    def __truediv__(self, name: str) -> "Cgroup":
        return Cgroup(self.mount, self.version, self.name / name.lstrip("/"))

    @property
    def parents(self) -> list["Cgroup"]:
        return [Cgroup(self.mount, self.version, name) for name in self.name.parents]

    def folder(self, controller: str = "cpu") -> Path:
        return self.mount / (controller if self.version == 1 else "") / self.name

    @cached_property
    def _cpu(self) -> str:
        return str(self.folder("cpu"))

    @cached_property
    def _cpuacct(self) -> str:
        return str(self.folder("cpuacct"))

    @property
    def _quota_file(self) -> str:
        return "cpu.cfs_quota_us" if self.version == 1 else "cpu.max"

    @property
    def _burst_file(self) -> str:
        return "cpu.cfs_burst_us" if self.version == 1 else "cpu.max.burst"

    # Kubernetes' cgroups

    def pod(self, uid: str, cgroup_root: str = "/") -> "Cgroup | None":
        """A pod's cgroup, whatever its QoS class and the driver. Ask this of the root cgroup.

        `cgroup_root` is the kubelet's setting of that name. A static pod goes by the UID in its
        mirror's `kubernetes.io/config.mirror` annotation.
        """
        classes = ("burstable",), (), ("besteffort",)
        return next(filter(None, (self.pods(cgroup_root, *c, f"pod{uid}") for c in classes)), None)

    def pods(self, cgroup_root: str = "/", *below: str) -> "Cgroup | None":
        """The cgroup that holds every pod, or one below it, under either driver."""
        parts = [*filter(None, cgroup_root.split("/")), "kubepods", *below]
        return self._child(slice_path(parts)) or self._child("/".join(parts))

    def container(self, container_id: str) -> "Cgroup | None":
        """A container's cgroup, by its ID with or without `containerd://`. Ask this of a pod's."""
        bare = container_id.rpartition("/")[2]
        if not bare.isalnum():
            return None
        return next(filter(None, (self._child(f.format(bare)) for f in _CONTAINER_FOLDERS)), None)

    def levels(self) -> list["Cgroup"]:
        """A container's cgroup, then the one that crun makes inside it with the same limits."""
        inner = self / "container"
        return [self, inner] if inner.limitable else [self]

    def _child(self, name: str) -> "Cgroup | None":
        return self / name if Path(self._cpu, name).is_dir() else None

    # CPU sets

    def cpus(self) -> CpuSet:
        """The CPUs that it was given. On version 2, none means all of its parent's."""
        return cpuset.parse(_read(str(self.folder("cpuset")), "cpuset.cpus"))

    def mems(self) -> int:
        """The NUMA nodes that it was given, as a mask."""
        return cpuset.parse(_read(str(self.folder("cpuset")), "cpuset.mems"))

    def set_cpus(self, cpus: CpuSet) -> None:
        for level in self.levels():
            _write(str(level.folder("cpuset")), "cpuset.cpus", cpuset.show(cpus))

    def set_mems(self, nodes: int) -> None:
        for level in self.levels():
            _write(str(level.folder("cpuset")), "cpuset.mems", cpuset.show(nodes))

    # Bandwidth, in microseconds unless it says otherwise

    @property
    def limitable(self) -> bool:
        return Path(self._cpu, self._quota_file).exists()

    def bandwidth(self) -> Bandwidth:
        if self.version == 1:
            quota, period = (
                _read(self._cpu, f"cpu.cfs_{n}_us").strip() for n in ("quota", "period")
            )
        else:
            quota, period = _read(self._cpu, "cpu.max").split()
        try:
            burst = int(_read(self._cpu, self._burst_file))
        except FileNotFoundError:
            burst = None
        return Bandwidth(int(quota) if quota.isdigit() else None, int(period), burst)

    def ceiling(self) -> int | None:
        """The tightest limit of the cgroups above it, in millicores."""
        limits = (parent.bandwidth().millicores for parent in self.parents if parent.limitable)
        return min(filter(None, limits), default=None)

    def set_quota(self, quota: int) -> None:
        _write(self._cpu, self._quota_file, quota)  # Version 2 keeps its period if none is given.

    def set_burst(self, burst: int) -> None:
        _write(self._cpu, self._burst_file, burst)

    def lift_quota(self) -> None:
        """Remove the limit, and any burst, which would block a lower limit later."""
        for level in self.levels():
            now = level.bandwidth()
            if now.burst:
                level.set_burst(0)
            if now.quota is not None:
                _write(level._cpu, self._quota_file, -1 if self.version == 1 else "max")

    # Counters

    def usage(self) -> int:
        """Microseconds of CPU time used so far, by it and all inside it."""
        if self.version == 1:
            return int(_read(self._cpuacct, "cpuacct.usage")) // 1000
        return self._stat("usage_usec")

    def throttled(self) -> int:
        """Periods in which its own quota ran out."""
        return self._stat("nr_throttled")

    def _stat(self, key: str) -> int:
        words = _read(self._cpu, "cpu.stat").split()
        return int(words[words.index(key) + 1])
