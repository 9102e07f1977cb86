"""Between NRI's messages and the core's containers."""

from collections.abc import Iterator
from functools import lru_cache

from corefit.agent.cgroups import slice_path
from corefit.agent.manage.containers import (
    MOST_BY_SHARES,
    NO_QUOTA,
    CgroupSettings,
    ContainerResources,
    RuntimeContainer,
    Update,
    pod_id,
)
from corefit.agent.nri.messages import ContainerState, Message
from corefit.errors import InputError
from corefit.hardware import cpuset
from corefit.objects.pod import PROPOSED_CPUS, REQUIRE

_SHARES = 1024  # for each CPU
_USUAL_PERIOD = 100_000  # microseconds

_show = lru_cache(maxsize=16)(cpuset.show)  # most updates in a reply name the same CPUs


def listed(synchronize: Message) -> Iterator[tuple[Message, RuntimeContainer]]:
    """The living containers, each with its pod."""
    pods = {pod.id: pod for pod in synchronize.pods}
    for each in synchronize.containers:
        if each.state != ContainerState.STOPPED and each.pod_sandbox_id in pods:
            yield pods[each.pod_sandbox_id], container(pods[each.pod_sandbox_id], each)


def container(pod: Message, given: Message) -> RuntimeContainer:
    resources = given.linux.resources
    cpus, mems, quota = asked(resources)
    return RuntimeContainer(
        given.id,
        given.name,
        pod_id(f"{pod.namespace}/{pod.name}", pod.uid),
        cgroup_parent(pod),
        {key: pod.annotations[key] for key in (PROPOSED_CPUS, REQUIRE) if key in pod.annotations},
        size(pod, resources),
        CgroupSettings(cpus, mems, quota or NO_QUOTA),
        running=given.state not in (ContainerState.UNKNOWN, ContainerState.CREATED),
    )


def cgroup_parent(pod: Message) -> str:
    """Gives a path. CRI-O names only the pod's slice, whose dashes spell out the slices above."""
    given: str = pod.linux.cgroup_parent
    if "/" in given or not given.endswith(".slice"):
        return given
    return "/" + slice_path(given.removesuffix(".slice").split("-"))


def asked(resources: Message) -> CgroupSettings:
    cpu = resources.cpu
    return CgroupSettings(_mask(cpu.cpus), _mask(cpu.mems), max(cpu.quota.value, NO_QUOTA))


def size(pod: Message, resources: Message) -> ContainerResources:
    cpu, memory = resources.cpu, resources.memory.limit.value
    quota, period = cpu.quota.value, cpu.period.value or _USUAL_PERIOD
    cpus, fraction = divmod(cpu.shares.value, _SHARES)
    if cpus >= MOST_BY_SHARES and quota > 0:
        cpus, fraction = divmod(quota, period)
    elif cpus >= MOST_BY_SHARES and cpu.cpus:
        cpus = _mask(cpu.cpus).bit_count()
    if fraction or not is_guaranteed(pod):
        cpus = 0
    # A quota that we lifted can be told from the request, unless the kubelet sets none at all.
    if quota <= 0:
        quota = cpus * period if cpus and pod_quota(pod) else NO_QUOTA
    return ContainerResources(cpus, memory, quota)


def resized(pod: Message, resources: Message, old: ContainerResources) -> ContainerResources:
    """An update leaves out what it does not change."""
    cpus, memory, quota = size(pod, resources)
    if not resources.cpu.shares.value:
        cpus, quota = old.cpus, resources.cpu.quota.value or old.quota
    return ContainerResources(cpus, memory or old.memory, quota)


def is_guaranteed(pod: Message) -> bool:
    """The runtime is not told the class, but the cgroups of the other two are named for it."""
    parent = pod.linux.cgroup_parent
    return "kubepods" in parent and "burstable" not in parent and "besteffort" not in parent


def pod_quota(pod: Message) -> int:
    """As it was when the pod started, without its overhead. Zero if it has none."""
    return max(int(pod.linux.pod_resources.cpu.quota.value), 0)


def add_update(reply: Message, update: Update) -> None:
    """An update fails if its container is just ending. That must not fail the call it answers."""
    added = reply.update.add(container_id=update.container.id, ignore_failure=True)
    _fill(added.linux.resources.cpu, update)


def adjust(reply: Message, update: Update) -> None:
    """At creation a quota of zero means none too, and unlike -1 it is not misread by crun."""
    cpu = reply.adjust.linux.resources.cpu
    _fill(cpu, update)
    if cpu.quota.value == NO_QUOTA:
        cpu.quota.value = 0


def _fill(cpu: Message, update: Update) -> None:
    """Only what changes, since a field that two plugins set fails the whole operation."""
    _, before, after = update
    if after.cpus != before.cpus:
        cpu.cpus = _show(after.cpus)
    if after.mems != before.mems:
        cpu.mems = _show(after.mems)
    if after.quota != before.quota:
        cpu.quota.value = after.quota


def _mask(text: str) -> int:
    try:
        return cpuset.parse(text)
    except InputError:  # the kernel takes forms that we do not write, such as `0-7:2/4`
        return 0
