"""How many more replicas fit, and how many nodes would be needed."""

from collections.abc import Hashable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from corefit.controllers.quotas import Quotas
from corefit.engine import shape_key
from corefit.objects.gangs import Gang
from corefit.objects.pod import Pod
from corefit.objects.workloads import Workload, workload_key
from corefit.planner.capacity.gangs import count_gangs
from corefit.planner.capacity.growth import Growth, growth
from corefit.planner.capacity.replicas import Count, count_replicas
from corefit.planner.caveats import Caveats, qualified
from corefit.planner.cluster import SimulatedCluster
from corefit.planner.plan import Planner, pending_after
from corefit.planner.progress import Progress, silently
from corefit.planner.run import concluded
from corefit.planner.scenario import Scenario


class WorkloadCapacity(msgspec.Struct, frozen=True, rename="camel"):
    """One workload, were it the only one to grow."""

    workload: str  # namespace/name
    kind: str
    pending: int
    fits: int  # on top of those that run
    ideal: int | None  # none unless they are pinned
    limited_by: str | None  # none if counting stopped first
    scattered_cpus: int


class Capacity(Caveats, frozen=True):
    results: list[WorkloadCapacity]
    fit: bool  # whether all the pending pods do, together, as the cluster is
    pools: list[Growth]  # if not, what it would take from each


class CapacityAnswer(NamedTuple):
    capacity: Capacity
    notes: list[str]


def capacity(scenario: Scenario, progress: Progress = silently) -> CapacityAnswer:
    # Room that is made by evicting others is not room.
    scenario = scenario._replace(profile=replace(scenario.profile, preempts=False))
    cluster = SimulatedCluster(scenario)
    pending = cluster.settled()
    pending_after(cluster, [pod for pod in pending if pod.tied_to_node])
    pods = [pod for pod in pending if not pod.tied_to_node]
    notes = list(cluster.notes(pods))

    workloads: dict[tuple[str, str], list[Pod]] = {}
    gangs: dict[Gang, list[Pod]] = {}
    for pod in pods:
        if gang := cluster.engine.gang_of(pod):
            gangs.setdefault(gang, []).append(pod)
        else:
            workloads.setdefault(_workload_of(pod, cluster), []).append(pod)
    results, counts = [], dict[Hashable, Count]()
    with progress("Counting replicas", len(workloads) + len(gangs)) as tick:
        for (kind, name), own in workloads.items():
            if (shape := shape_key(own[0])) not in counts:
                counts[shape] = count_replicas(own, cluster)
            count = _within_quota(counts[shape], own, scenario.quotas)
            results.append(WorkloadCapacity(name, kind, len(own), *count))
            tick()
        for gang, own in gangs.items():
            owners = {_workload_of(pod, cluster) for pod in own}
            kind, name = owners.pop() if len(owners) == 1 else ("PodGroup", str(gang))
            count = _within_quota(count_gangs(own, cluster), own, scenario.quotas, len(own))
            results.append(WorkloadCapacity(name, kind, len(own), *count))
            tick()

    with progress("Placing pods", None), cluster.engine.transaction():
        together = concluded(Planner(cluster).place(pods), cluster).plan
    fit = together.summary.placed == len(pods)
    with progress("Adding nodes", None):
        pools = [] if fit else [growth(p, pods, cluster, scenario) for p in scenario.pools]
    if not (fit or pools):
        notes.append("to learn how many nodes to add, give --machine or --pools")
    # Each node may count towards the answer, though no pod that is pending now would go there.
    answer = qualified(Capacity(results, fit, pools), [cluster, together], scenario.skipped)
    return CapacityAnswer(answer, notes)


def _within_quota(count: Count, pods: list[Pod], quotas: Quotas | None, unit: int = 1) -> Count:
    """The pending pods that can be created have been charged already, so room is on top of them."""
    if not (room := quotas and quotas.room(pods[0])):
        return count
    most = (room[0] + sum(not pod.spec.forbidden for pod in pods)) // unit * unit
    if count.fits <= most:
        return count
    return Count(most, count.ideal and min(count.ideal, most), room[1], 0)


def _workload_of(pod: Pod, cluster: SimulatedCluster) -> tuple[str, str]:
    """The kind and the name of its topmost owner that the input tells of."""
    kind, name = Pod.kind, pod.name
    if owner := pod.owner:
        key = workload_key(owner.kind, pod.namespace, owner.name)
        parent = cluster.engine.get(Workload, key)
        owner = (parent and parent.owner) or owner
        kind, name = owner.kind, owner.name
    return kind, f"{pod.namespace}/{name}"
