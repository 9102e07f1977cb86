"""A container's placement, as its cgroup's files have it. Any call may raise `OSError`."""

from corefit.agent.cgroups import Cgroup
from corefit.agent.manage.containers import NO_QUOTA, CgroupSettings
from corefit.agent.manage.core import Repair


def read(cgroup: Cgroup, pinned: bool) -> CgroupSettings:
    inner = cgroup.levels()[-1]
    quota = inner.bandwidth().quota if pinned else None
    return CgroupSettings(inner.cpus(), inner.mems(), quota or NO_QUOTA)


def write(cgroup: Cgroup, repair: Repair) -> None:
    found, wanted, _ = repair
    if found.cpus != wanted.cpus:
        cgroup.set_cpus(wanted.cpus)
    if found.mems != wanted.mems:
        cgroup.set_mems(wanted.mems)
    if found.quota != wanted.quota:
        cgroup.lift_quota()


def lift_pod_quota(pod: Cgroup) -> bool:
    """The runtime cannot, since this cgroup is the kubelet's. Says whether there was one."""
    if limited := pod.bandwidth().quota is not None:
        pod.lift_quota()
    return limited
