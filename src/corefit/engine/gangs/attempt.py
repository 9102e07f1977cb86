"""One try at placing a gang's members, in a transaction that is then dropped."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from corefit.engine.framework.decisions import Bind, NodeVerdicts, Preempt, Wait
from corefit.engine.framework.rule import shape_key
from corefit.objects.gangs import gang_of, task_of
from corefit.objects.pod import Pod
from corefit.objects.spec import PodSpec

if TYPE_CHECKING:
    from corefit.engine.core import Engine

VerdictsOf: TypeAlias = Callable[[Pod], NodeVerdicts | None]


class Quorum(NamedTuple):
    """How many of the pending members must be placed: in all, and of each task."""

    members: int
    tasks: Mapping[str, int] = {}

    def is_met(self, pods: Collection[Pod]) -> bool:
        if len(pods) < self.members or not self.tasks:
            return len(pods) >= self.members
        return Counter(map(task_of, pods)) >= Counter(self.tasks)


@dataclass(slots=True)
class Attempt:
    placed: list[Pod] = field(default_factory=list)  # as they were while pending
    binds: dict[str, Bind] = field(default_factory=dict)
    waits: dict[str, Wait] = field(default_factory=dict)  # of those that did not fit
    preemptions: list[Preempt] = field(default_factory=list)
    leaving: dict[str, Pod] = field(default_factory=dict)  # earlier victims that it counts on
    could_evict: bool = False  # Evictions, past or to come, could help one of the others.


def attempt(
    engine: "Engine",
    members: Sequence[Pod],
    confined: Callable[[Pod], PodSpec],
    verdicts: VerdictsOf,
    evict_for: Quorum | None,
    effort: float,
) -> Attempt:
    """Place as many as fit, in order. With a quorum, evict others until that is met."""
    tried = Attempt()
    with engine.transaction():
        for pod in members if evict_for else ():
            tried.leaving |= {victim.key: victim for victim in engine.leaving(pod)}
        for key in tried.leaving:
            engine.delete(Pod.kind, key)
        left: Sequence[Pod] = members
        while left:
            before, failed = len(tried.placed), dict[Hashable, Wait]()
            for pod in left:
                evicting = evict_for is not None and not evict_for.is_met(tried.placed)
                if not evicting and (tried.preemptions or tried.leaving):
                    return tried
                spec = confined(pod)
                if not (failed and (wait := failed.get(_likeness(pod, spec)))):
                    wait = _place(engine, pod, spec, verdicts(pod), evicting, tried, effort)
                if wait:
                    failed[_likeness(pod, spec)] = tried.waits[pod.key] = wait
            # A member may have to be near one that came after it.
            again = len(tried.placed) > before
            left = [p for p in left if again and p.key in tried.waits and _may_follow(p)]
    return tried


def _place(
    engine: "Engine",
    pod: Pod,
    spec: PodSpec,
    verdicts: NodeVerdicts | None,
    evicting: bool,
    tried: Attempt,
    effort: float,
) -> Wait | None:
    asked = pod if spec is pod.spec else pod.replace(spec=spec)
    decision = engine.schedule(asked, verdicts, effort)
    if isinstance(decision, Preempt) and evicting and not _evicts_its_own(decision):
        engine.commit(preempt := decision)
        for victim in preempt.candidate.victims:
            engine.evict(victim)
        tried.preemptions.append(preempt)
        decision = engine.schedule(asked.replace(nominated=preempt.candidate.node), verdicts)
    if not isinstance(decision, Bind):
        tried.could_evict |= isinstance(decision, Preempt) or bool(decision.leaving)
        return decision.wait if isinstance(decision, Preempt) else decision
    if asked is not pod:
        decision = decision._replace(pod=decision.pod.replace(spec=pod.spec))
    engine.commit(decision)
    tried.placed.append(pod)
    tried.binds[pod.key] = decision
    tried.waits.pop(pod.key, None)
    return None


def _likeness(pod: Pod, spec: PodSpec) -> Hashable:
    """If one member does not fit, then nor does the next like it, though its index differs."""
    claims = shape_key(pod) if spec.volumes or spec.resource_claims else None
    return spec, claims, pod.owner, pod.nominated


def _may_follow(pod: Pod) -> bool:
    return bool(pod.spec.affinity.pod_affinity.required or pod.spec.topology_spread_constraints)


def _evicts_its_own(preempt: Preempt) -> bool:
    return gang_of(preempt.wait.pod) in map(gang_of, preempt.candidate.victims)
