"""How many replicas of one workload fit."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from corefit import limits
from corefit.controllers import replicas
from corefit.controllers.volumes import with_claims
from corefit.engine.decisions import Placement
from corefit.engine.profile import Profile
from corefit.engine.rules.resources import NodeResourcesFit
from corefit.objects.meta import ApiObject, WatchEvent
from corefit.objects.pod import Pod
from corefit.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from corefit.objects.workloads import Workload, workload_key
from corefit.planner.capacity.headroom import Headroom
from corefit.planner.capacity.trial import Trial
from corefit.planner.results import is_ideal
from corefit.planner.world import World

# Replicas that bear on one another are placed one by one. Past these many, or the number pending
# if that is more, counting stops. Those with claims of their own share no work, so are slower.
MOST_PLACED = 20_000
MOST_WITH_CLAIMS = 1_000


class Count(NamedTuple):
    fits: int
    ideal: int | None
    limited_by: str | None
    scattered_cpus: int


def count_replicas(pods: list[Pod], world: World, headroom: Headroom) -> Count:
    pod, engine = pods[0].replace(nominated=""), world.engine
    if _independent(pod, engine.profile):
        return _fill(pod, world, headroom, [])
    with Trial(world) as trial:
        placed, starting = list[bool | None](), list[str]()
        for each in _replicas(pods, world, headroom, trial):
            decision = engine.decide(each)
            if not isinstance(decision, Placement) and starting:
                while starting:  # as in a plan, it waits for init containers
                    engine.end_init(starting.pop())
                decision = engine.decide(each)
            if not isinstance(decision, Placement):
                return _fill(each, world, headroom, placed)
            engine.commit(each, decision)
            starting.append(each.key)
            placed.append(is_ideal(decision.ledger, decision.offer))
        return Count(len(placed), _ideal(placed.count(False), placed.count(True)), None, 0)


def _independent(pod: Pod, profile: Profile) -> bool:
    """Whether a replica takes nothing from the next but its requests and its CPUs."""
    spec, affinity = pod.spec, pod.spec.affinity
    spreads = spec.topology_spread_constraints or profile.default_spread or ()
    return not (
        spec.host_ports
        or spec.volumes
        or affinity.pod_affinity.required
        or affinity.pod_anti_affinity.required
        or any(each.when_unsatisfiable == "DoNotSchedule" for each in spreads)
        or NodeResourcesFit.name in profile.unfiltered
    )


def _fill(pod: Pod, world: World, headroom: Headroom, placed: list[bool | None]) -> Count:
    """Add, to the replicas placed, those that each node still has room for."""
    if veto := world.engine.shapes.of(pod).veto:
        return Count(len(placed), _ideal(placed.count(False), placed.count(True)), veto.message, 0)
    obstacles, feasible = world.engine.diagnose(pod)
    rows, passing, lasting = set(feasible.tolist()), Counter[str](), Counter[str]()
    for each in obstacles:
        if each.refusal or each.reason.startswith(("Insufficient ", "Too many pods")):
            rows.update(each.rows.tolist())
        else:
            (passing if each.curable else lasting)[each.reason] += len(each.rows)
    filled = headroom.fill(pod, np.array(sorted(rows), np.intp), pod.spec.demand)
    stops = (filled.limits + passing) or lasting or Counter(["no nodes"])
    split, ideal = filled.ideal
    return Count(
        len(placed) + int(filled.copies.sum()),
        _ideal(split + placed.count(False), ideal + placed.count(True)),
        stops.most_common(1)[0][0],
        filled.scattered,
    )


def _ideal(split: int, ideal: int) -> int | None:
    return ideal if split or ideal else None


def _replicas(pods: list[Pod], world: World, headroom: Headroom, trial: Trial) -> Iterator[Pod]:
    """The pending pods, and then more like them, with any claims that a controller would make."""
    first, cluster = pods[0].replace(nominated="", uid=""), world.engine.cluster
    more = replicas.alike(first, f"{first.name}#", limits.PODS, ())
    key = first.owner and workload_key(first.owner.kind, first.namespace, first.owner.name)
    owner = cluster.facts.peek(Workload, key or "")
    if owner and owner.claim_templates:
        taken = cluster.located.keys() | {pod.key for pod in pods}
        more = replicas.ordinals(replace(owner, replicas=limits.PODS), first, taken)
    elif not any(volume.ephemeral for volume in first.spec.volumes):
        return islice(chain(pods, more), max(MOST_PLACED, len(pods) + 1))
    # One more than there is room for, to learn what stops it.
    room = headroom.fill(first, cluster.columns.present.nonzero()[0], None).copies.sum() + 1
    extra = list(islice(more, max(1, min(int(room), MOST_WITH_CLAIMS) - len(pods))))
    storage: Iterable[ApiObject] = chain(
        cluster.facts.all(StorageClass),
        cluster.facts.all(PersistentVolume),
        cluster.facts.all(PersistentVolumeClaim, first.namespace),
        filter(None, [owner]),
    )
    events = with_claims([WatchEvent("LOADED", each) for each in chain(storage, extra)])
    trial.put(each for _, each in events if not isinstance(each, Pod))
    return chain(pods, extra)
