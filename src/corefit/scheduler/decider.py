"""Give one pod its turn in the engine's attempts, asking its extenders before and after."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from corefit.engine import Bind, NodeVerdicts, Preempt, Unfinished
from corefit.objects.pod import Pod
from corefit.objects.resource_claims import ResourceClaim
from corefit.scheduler import attempts, claims
from corefit.scheduler.attempts import Binding
from corefit.scheduler.extender import Extender
from corefit.scheduler.extenders import Extenders
from corefit.scheduler.queued import QueuedPod
from corefit.scheduler.state import SchedulerState

EFFORT = 2000  # A search for victims pauses after about 10 ms of work, so that others get a turn.
_MOST_CANDIDATES = 100  # that an extender is asked to choose among
_UNAPPROVED = "node(s) didn't pass an extender's filter"

log = logging.getLogger(__name__)


class Eviction(NamedTuple):
    queued: QueuedPod
    victims: tuple[Pod, ...]


class Deallocation(NamedTuple):
    pod: Pod
    claim: ResourceClaim


class Superseded(Exception):
    """The pod changed or went while an extender was being asked."""


async def decide(
    state: SchedulerState,
    extenders: Sequence[Extender],
    queued: QueuedPod,
    clock: Callable[[], float],
) -> Binding | Eviction | Deallocation | None:
    """Suspends only to ask an extender. Raises `ExtenderError` and `Superseded`."""
    engine, began, seen = state.engine, clock(), queued.pod
    if attempts.pause_if_rejected(state, queued, began):
        return None

    def still_current() -> None:
        if queued.pod is not seen or not state.backlog.holds(queued):
            raise Superseded

    pod, asked = queued.with_nomination, Extenders(extenders, seen)
    verdicts = attempts.closed_nodes(state, pod)
    if asked.members:
        passed, failed, hopeless = await asked.filter(engine.feasible(pod, verdicts))
        bonus = await asked.prioritize(passed)
        still_current()
        closed = (attempts.closed_nodes(state, pod) or NodeVerdicts()).refused
        # This also refuses the nodes that came to fit while we asked.
        refused = {name: failed.get(name) or _UNAPPROVED for name in engine.nodes().keys() - passed}
        verdicts = NodeVerdicts({**refused, **closed}, bonus, {*hopeless, *closed})
    try:
        decision = engine.schedule(pod, verdicts, EFFORT)
    except Unfinished:
        state.backlog.set_aside(queued)
        return None
    state.metrics.deciding.observe(clock() - began)
    if isinstance(decision, Bind):
        return attempts.assume(state, queued, decision, began)

    if isinstance(decision, Preempt) or not decision.leaving:
        state.metrics.preemptions.inc()
    if isinstance(decision, Preempt) and asked.members:
        candidates = engine.candidates(pod, verdicts)[:_MOST_CANDIDATES]
        residents = {c.node: {p.uid: p for p in engine.pods_on(c.node)} for c in candidates}
        approved = await asked.preempt(candidates, residents)
        still_current()
        decision = Preempt(decision.wait, approved[0]) if approved else decision.wait
    attempts.park(state, queued, decision, clock(), alone=bool(asked.members))
    if not isinstance(decision, Preempt):
        claim = claims.in_the_way(engine, decision)
        return Deallocation(pod, claim) if claim else None
    node, victims, _ = decision.candidate
    log.info("preempting %d pods on %s for %s", len(victims), node, pod.key)
    state.metrics.victims.observe(len(victims))
    return Eviction(queued, victims)
