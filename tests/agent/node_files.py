"""A folder that stands for a node's files, as `audit` and `doctor` read them."""

import hashlib
import json
from pathlib import Path

from tests.hardware.samples import sysfs_files

STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}


class Node:
    """Its L3 caches, which are also its NUMA nodes, have CPUs 0-1,4-5 and 2-3,6-7."""

    def __init__(self, root: Path, version=2, driver="systemd"):
        self.root, self.version, self.driver = root, version, driver
        for path, text in sysfs_files().items():
            self.write(path, text)
        self.write("proc/sys/kernel/osrelease", "6.1.0-13-amd64\n")
        if version == 2:
            self.write("sys/fs/cgroup/cgroup.controllers", "cpuset cpu memory\n")
        self.configure(**STATIC)
        self.checkpoint("0-7")

    def write(self, path, text=""):
        (file := self.root / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def configure(self, **fields):
        config = {"kind": "KubeletConfiguration", **fields}
        self.write("var/lib/kubelet/config.yaml", json.dumps(config))

    def checkpoint(self, shared, policy="static", checksum=0, **pods):
        entries = {f"uid-{name}": containers for name, containers in pods.items()}
        state = {"policyName": policy, "defaultCpuSet": shared, "entries": entries}
        self.write("var/lib/kubelet/cpu_manager_state", json.dumps(state | {"checksum": checksum}))

    def run(self, pod, qos="", logs=True, **containers):
        """Each container's cpuset, or None if it has ended."""
        if self.driver == "systemd":
            parent = f"kubepods-{qos}" if qos else "kubepods"
            above = "kubepods.slice" + (f"/{parent}.slice" if qos else "")
            folder, form = f"{above}/{parent}-poduid_{pod}.slice", "cri-containerd-{}.scope"
        else:
            folder, form = f"kubepods/{qos}/poduid-{pod}", "{}"
        self._cgroup(f"{folder}/{form.format('5a4d' * 16)}", "" if self.version == 2 else "0-7")
        for name, cpus in containers.items():
            id_ = hashlib.sha256(f"{pod}/{name}".encode()).hexdigest()
            if cpus is not None:
                self._cgroup(f"{folder}/{form.format(id_)}", cpus)
            if logs:
                self.write(f"var/log/pods/shop_{pod}_uid-{pod}/{name}/0.log")
                self.write(f"var/log/containers/{pod}_shop_{name}-{id_}.log")

    def _cgroup(self, name, cpus):
        for controller in ("cpu", "cpuset") if self.version == 1 else ("",):
            self.write(f"sys/fs/cgroup/{controller}/{name}/cpuset.cpus", f"{cpus}\n")
