"""The way back: leave every container as a kubelet with the policy `none` would have it.

It goes through the runtime, which would otherwise write the old values again at its next update.
Each connection's Synchronize shows what is left to do, and its reply does the next step. Limits
come back before CPUs are opened up, so that no container is ever free of both.
"""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from corefit.agent import kubelet
from corefit.agent.cgroups import Cgroup
from corefit.agent.manage import files, guard, translate
from corefit.agent.manage.containers import NO_QUOTA, CgroupSettings, RuntimeContainer, Update
from corefit.agent.manage.core import Repair
from corefit.agent.nri import plugin
from corefit.agent.nri.messages import Message, RuntimeEvent
from corefit.errors import InputError, within
from corefit.hardware import sysfs

_CONNECTIONS = 5  # two steps, a check, and some to spare


class UnpinOutcome(NamedTuple):
    containers: int
    changed: int
    failures: list[str]


async def unpin(root: Path) -> UnpinOutcome:
    if objection := guard.objection(root):
        raise InputError(f"there is nothing of corefit's to undo: {objection.partition(';')[0]}")
    with within(root):
        steps = _Steps(Cgroup.top(root), CgroupSettings.anywhere(sysfs.read_folder(root)))
    socket = kubelet.under(root, plugin.SOCKET)
    for _ in range(_CONNECTIONS):
        try:
            # No events would mean all of them.
            async with plugin.connect(socket, [RuntimeEvent.STOP_CONTAINER], steps.take):
                pass
        except plugin.Taken as error:
            raise InputError(f"{error}; stop the agent, or start it with --mode observe") from None
        except OSError as error:
            raise InputError(f"{socket}: {error.strerror or error}") from None
        if not steps.due:
            break
    late = [f"{_name(update.container)}: the runtime did not update it" for update in steps.due]
    return UnpinOutcome(steps.containers, len(steps.changed), steps.failures + late)


class _Steps:
    def __init__(self, top: Cgroup, anywhere: CgroupSettings) -> None:
        self._top, self._anywhere = top, anywhere
        self.containers = 0
        self.due: list[Update] = []
        self.changed: set[str] = set()
        self.failures: list[str] = []

    def take(self, method: str, request: Message, reply: Message) -> None:
        if method != "Synchronize":
            return
        listed, self.failures = list(translate.listed(request)), []
        containers = [container for _, container in listed]
        self.containers = len(containers)
        self._limit_pods(request.pods, containers)
        updates = [Update(c, c.told.spelled_out(self._anywhere), self._free(c)) for c in containers]
        limits = [u._replace(after=u.after._replace(cpus=u.before.cpus)) for u in updates]
        self.due = _changing(limits) or _changing(updates)
        for update in self.due:
            translate.add_update(reply, update)
            self.changed.add(update.container.id)
        for container in () if self.due else containers:
            self._check_files(container)

    def _free(self, container: RuntimeContainer) -> CgroupSettings:
        return self._anywhere._replace(quota=container.size.quota)

    def _limit_pods(self, pods: list[Message], containers: list[RuntimeContainer]) -> None:
        inside = Counter[str]()  # more than the pod began with, if it has been resized
        for container in containers:
            inside[container.cgroup_parent] += max(container.size.quota, 0)
        for pod in filter(translate.is_guaranteed, pods):
            if quota := translate.pod_quota(pod):
                parent = translate.cgroup_parent(pod)
                overhead = pod.linux.pod_overhead.cpu.quota.value
                try:
                    if (cgroup := self._top / parent).bandwidth().quota is None:
                        cgroup.set_quota(max(quota, inside[parent]) + max(overhead, 0))
                except FileNotFoundError:  # it has ended
                    pass
                except OSError as error:
                    self.failures.append(f"{pod.namespace}/{pod.name}: {error}")

    def _check_files(self, container: RuntimeContainer) -> None:
        """The agent may have written what it had no reply to tell the runtime in."""
        if not (cgroup := (self._top / container.cgroup_parent).container(container.id)):
            return
        try:
            with suppress(FileNotFoundError):
                found = files.read(cgroup, pinned=True).spelled_out(self._anywhere)
                if lifted := found.quota == NO_QUOTA != container.size.quota:
                    for level in cgroup.levels():
                        level.set_quota(container.size.quota)
                wanted = self._anywhere._replace(quota=found.quota)
                files.write(cgroup, Repair(found, wanted, drifted=False))
                if lifted or found != wanted:
                    self.changed.add(container.id)
        except OSError as error:
            self.failures.append(f"{_name(container)}: {error}")


def _changing(updates: list[Update]) -> list[Update]:
    return [update for update in updates if update.before != update.after]


def _name(container: RuntimeContainer) -> str:
    return f"{container.pod.rpartition('/')[0]}/{container.name}"
