"""A container's placement, as its cgroup's files have it. Any call may raise `OSError`."""

from collections.abc import Iterable
from functools import reduce
from operator import and_

from corefit.agent.cgroups import Cgroup
from corefit.agent.manage.containers import NO_QUOTA, CgroupSettings
from corefit.agent.manage.core import Repair


def read(cgroup: Cgroup, pinned: bool) -> CgroupSettings:
    """Under crun a container has two cgroups, one inside the other, and both of them bind it."""
    levels = cgroup.levels()
    quotas = (level.bandwidth().quota for level in levels if pinned)
    return CgroupSettings(
        _in_common(level.cpus() for level in levels),
        _in_common(level.mems() for level in levels),
        min(filter(None, quotas), default=NO_QUOTA),
    )


def _in_common(masks: Iterable[int]) -> int:
    """An empty mask restricts nothing."""
    return reduce(and_, [mask for mask in masks if mask] or [0])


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
