"""A folder that stands for a node's cgroups, and refuses the writes that the kernel would."""

import errno
from pathlib import Path

from corefit.agent import cgroups
from tests.burst.kernel import refusal
from tests.burst.pods import UID, container_id

POD_FOLDERS = {
    "systemd": "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{escaped}.slice",
    "cgroupfs": "kubepods/burstable/pod{uid}",
}
CONTAINER_FOLDERS = {
    ("systemd", "containerd"): "cri-containerd-{}.scope",
    ("systemd", "crio"): "crio-{}.scope",
    ("cgroupfs", "containerd"): "{}",
    ("cgroupfs", "crio"): "crio-{}",
}


class Tree:
    """Cgroups go by their path from the root. Quotas and bursts are in millicores."""

    def __init__(self, root, monkeypatch, version=2, has_burst=True):
        self.root, self.version, self.has_burst = root, version, has_burst
        self.quotas, self.bursts, self.counters = {}, {}, {}
        self.written, self.refused, self.read_only = [], [], False
        self.add("")
        monkeypatch.setattr(cgroups, "_write", self._write)

    def folder(self, name, controller="cpu"):
        return self.root / "sys/fs/cgroup" / (controller if self.version == 1 else "") / name

    def add(self, name, millicores=None, cpus=""):
        for each in map(str, [*reversed(Path(name).parents), Path(name)]):
            if each not in self.quotas:
                for controller in "cpu", "cpuacct", "cpuset":
                    self.folder(each, controller).mkdir(parents=True, exist_ok=True)
                (self.folder(each, "cpuset") / "cpuset.cpus").write_text(f"{cpus}\n")
                self.quotas[each], self.bursts[each], self.counters[each] = None, 0, (0, 0)
                self._show(each)
        self.set(str(Path(name)), quota=millicores and 100 * millicores)
        return name

    def add_pod(self, limit, containers, driver="systemd", runtime="containerd", uid=UID):
        pod = self.add(POD_FOLDERS[driver].format(uid=uid, escaped=uid.replace("-", "_")), limit)
        folder = CONTAINER_FOLDERS[driver, runtime]
        paths = {name: f"{pod}/{folder.format(container_id(name))}" for name in containers}
        return pod, *(self.add(paths[name], each) for name, each in containers.items())

    def __getitem__(self, name):
        return self.quotas[name] and self.quotas[name] // 100, self.bursts[name] // 100

    def use(self, name, microseconds, throttled=0):
        for each in map(str, [name, *Path(name).parents]):
            usage, count = self.counters[each]
            self.counters[each] = usage + microseconds, count + throttled * (each == name)
            self._show(each, counters_only=True)

    def set(self, name, **values):
        """A write, in microseconds, from anyone."""
        quota, burst = ({"quota": self.quotas[name], "burst": self.bursts[name]} | values).values()
        above = [self.quotas[str(parent)] for parent in Path(name).parents]
        below = [q for other, q in self.quotas.items() if other.startswith(f"{name}/")]
        if why := refusal(quota, burst, above, below, self.version):
            self.refused.append((name, values, why))
            raise OSError(errno.EINVAL, why)
        self.quotas[name], self.bursts[name] = quota, burst
        self._show(name)

    def _write(self, folder, file, value):
        self.written.append((file, value))
        if self.read_only:
            raise OSError(errno.EROFS, "Read-only file system")
        Path(folder, file).stat()
        field = "burst" if "burst" in file else "quota"
        name = str(Path(folder).relative_to(self.folder("")))
        self.set(name, **{field: None if value in (-1, "max") else value})

    def _show(self, name, counters_only=False):
        quota, burst, (usage, throttled) = self.quotas[name], self.bursts[name], self.counters[name]
        stat = f"nr_periods 0\nnr_throttled {throttled}"
        if self.version == 1:
            counters = {"cpu.stat": stat, "cpuacct.usage": usage * 1000}
            settings = {"cpu.cfs_quota_us": quota or -1, "cpu.cfs_period_us": 100_000}
            settings |= {"cpu.cfs_burst_us": burst} if self.has_burst else {}
        else:
            counters = {"cpu.stat": f"usage_usec {usage}\n{stat}"}
            settings = {"cpu.max": f"{quota or 'max'} 100000", "cgroup.controllers": "cpuset cpu"}
            settings |= {"cpu.max.burst": burst} if self.has_burst else {}
        for file, text in (counters if counters_only else counters | settings).items():
            # Padded and overwritten in place, because truncating a file flushes it to the disk.
            path = self.folder(name, file.split(".")[0]) / file
            with path.open("r+" if path.exists() else "w") as opened:
                opened.write(f"{text:<80}\n")
