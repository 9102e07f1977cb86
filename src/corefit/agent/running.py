"""The containers that run on a node, found without asking the cluster or the runtime.

Cgroups give each container's pod and ID. The kubelet's log folders give their names.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from corefit.agent.cgroups import Cgroup
from corefit.agent.kubelet import under
from corefit.hardware.cpuset import CpuSet

_POD = re.compile(r"(?:^|-)pod([^.]+)(?:\.slice)?$")
_CONTAINER = re.compile(r"(?:cri-containerd-|crio-|docker-)?([0-9A-Za-z]+)(?:\.scope)?")
# The kubelet names these NAMESPACE_POD_UID and POD_NAMESPACE_CONTAINER-ID.log.
_POD_LOGS = re.compile(r"([^_]+)_([^_]+)_(.+)")
_CONTAINER_LOG = re.compile(r"[^_]+_[^_]+_(.+)-([0-9A-Za-z]+)\.log")
_ID_DIGITS = 12


class RunningContainer(NamedTuple):
    id: str
    name: str  # It is empty for a pod's sandbox, or if the logs are out of sight.
    cpus: CpuSet  # It is empty if the container may use them all.

    def __str__(self) -> str:
        return self.name or self.id[:_ID_DIGITS]


class RunningPod(NamedTuple):
    guaranteed: bool
    containers: tuple[RunningContainer, ...]


class Logged(NamedTuple):
    key: str  # It has the form namespace/name.
    started: frozenset[str]  # These containers have a log, so they have run at some time.


def pods(root: Path, cgroup_root: str) -> dict[str, RunningPod] | None:
    """Gives the pods by UID, or None if their cgroups are out of sight."""
    top = Cgroup.top(root)
    if not top.pods(cgroup_root):
        return None
    logs = (_CONTAINER_LOG.fullmatch(f.name) for f in under(root, "/var/log/containers").glob("*"))
    # Only the start of an ID is compared, because the kubelet cuts a long file name short.
    names = {log[2][:_ID_DIGITS]: log[1] for log in logs if log}
    found = {}
    for qos in (), ("burstable",), ("besteffort",):
        for pod in _children(top.pods(cgroup_root, *qos)):
            if uid := _POD.search(pod.name.name):
                containers = tuple(_containers(pod, names))
                found[uid[1].replace("_", "-")] = RunningPod(not qos, containers)
    return found


def logged(root: Path) -> dict[str, Logged]:
    """Gives, by UID, the pods that have a folder of logs."""
    return {
        name[3]: Logged(f"{name[1]}/{name[2]}", frozenset(each.name for each in folder.glob("*")))
        for folder in under(root, "/var/log/pods").glob("*")
        if (name := _POD_LOGS.fullmatch(folder.name))
    }


def _children(cgroup: Cgroup | None) -> list[Cgroup]:
    with suppress(FileNotFoundError):  # The cgroup may have just gone.
        if cgroup:
            return [cgroup / f.name for f in sorted(cgroup.folder().iterdir()) if f.is_dir()]
    return []


def _containers(pod: Cgroup, names: dict[str, str]) -> Iterator[RunningContainer]:
    for cgroup in _children(pod):
        if id_ := _CONTAINER.fullmatch(cgroup.name.name):
            cpus = 0
            for level in cgroup.levels():
                with suppress(FileNotFoundError):  # The cpuset controller may be off.
                    cpus = level.cpus() or cpus
            if cgroup.folder().exists():
                yield RunningContainer(id_[1], names.get(id_[1][:_ID_DIGITS], ""), cpus)
