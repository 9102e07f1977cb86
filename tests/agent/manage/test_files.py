from corefit.agent.cgroups import Cgroup
from corefit.agent.manage import files
from lab.kubelet_oracle.machine import write_files


def test_under_crun_the_outer_cgroup_binds_too(tmp_path):
    top = tmp_path / "sys/fs/cgroup"
    write_files(top, {"cgroup.controllers": "cpuset cpu"})
    write_files(top / "c", {"cpuset.cpus": "0-1", "cpuset.mems": "", "cpu.max": "200000 100000"})
    inner = {"cpuset.cpus": "1-2", "cpuset.mems": "0", "cpu.max": "max 100000"}
    write_files(top / "c/container", inner)
    assert files.read(Cgroup.top(tmp_path) / "c", pinned=True) == (0b10, 0b1, 200_000)
