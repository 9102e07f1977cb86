"""Burst's writes to cgroups, and the mark that says which pods they went to.

The mark is an extended attribute of the pod's cgroup, so it outlives the agent but not the pod.
With burst off, it is how the agent tells what it left raised from what is none of its business.
"""

import errno
import os
from collections.abc import Callable, Sequence

from corefit.agent.cgroups import Cgroup
from corefit.burst.bandwidth import QuotaRange, writes
from corefit.burst.strategy import Strategy

MARK = "user.corefit.burst"


def reconcile(
    levels: Sequence[tuple[Cgroup, QuotaRange]], before_writing: Callable[[], None] = lambda: None
) -> None:
    """Make the files of a tree, listed parents first, agree with the allowances.

    A failed write is raised only after the others have been tried: one container that has just
    gone must not leave its neighbours raised.
    """
    planned = writes([(cgroup.bandwidth(), allowance) for cgroup, allowance in levels])
    if planned:
        before_writing()
    failures = []
    for level, field, value in planned:
        cgroup = levels[level][0]
        try:
            (cgroup.set_quota if field == "quota" else cgroup.set_burst)(value)
        except OSError as error:
            failures.append(error)
    if failures:
        raise failures[0]


def without_burst(strategy: Strategy) -> str:
    outcome = "only the quota is raised" if strategy.scales else "cpuBurstOnly does nothing"
    return f"this kernel has no CPU burst, which came with Linux 5.14, so {outcome}"


def is_marked(cgroup: Cgroup) -> bool | None:
    """None before Linux 5.7, whose cgroups take no such attribute."""
    try:
        return bool(os.getxattr(cgroup.folder(), MARK))
    except OSError as error:
        return None if error.errno == errno.ENOTSUP else False


def set_mark(cgroup: Cgroup, marked: bool) -> None:
    if is_marked(cgroup) not in (marked, None):
        if marked:
            os.setxattr(cgroup.folder(), MARK, b"1")
        else:
            os.removexattr(cgroup.folder(), MARK)
