"""Give one pod its turn, asking its extenders on the way."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from corefit.engine.decisions import Opinion, Placement, Preemption
from corefit.objects.pod import Pod
from corefit.scheduler import cycle
from corefit.scheduler.cycle import Bind
from corefit.scheduler.extender import Extender
from corefit.scheduler.panel import Panel
from corefit.scheduler.state import State
from corefit.scheduler.ticket import Ticket

_MOST_CANDIDATES = 100  # that an extender is asked to choose among
_UNAPPROVED = "node(s) didn't pass an extender's filter"

log = logging.getLogger(__name__)


class Evict(NamedTuple):
    ticket: Ticket
    victims: tuple[Pod, ...]


class Superseded(Exception):
    """The pod changed or went while an extender was being asked."""


async def decide(
    state: State, extenders: Sequence[Extender], ticket: Ticket, clock: Callable[[], float]
) -> Bind | Evict | None:
    """Suspends only to ask an extender. Raises `ExtenderError` and `Superseded`."""
    engine, began, seen = state.engine, clock(), ticket.pod
    if cycle.pause_if_rejected(state, ticket, began):
        return None

    def prepared() -> tuple[Pod, dict[str, str]]:
        if ticket.pod is not seen or not state.backlog.holds(ticket):
            raise Superseded
        return cycle.prepare(state, ticket)

    pod, closed = prepared()
    opinion, hopeless = Opinion(closed) if closed else None, set[str]()
    panel = Panel(extenders, pod)
    if panel.members:
        rows = [] if engine.shapes.of(pod).veto else engine.diagnose(pod, opinion).feasible.tolist()
        passed, failed, hopeless = await panel.filter([engine.cluster.hosts[r].name for r in rows])
        bonus = await panel.prioritize(passed)
        pod, closed = prepared()
        # This also refuses the nodes that came to fit while we asked.
        refused = {n: failed.get(n) or _UNAPPROVED for n in engine.cluster.named.keys() - passed}
        opinion = Opinion(refused | closed, bonus)
    answer = engine.decide(pod, opinion)
    state.metrics.deciding.observe(clock() - began)
    if isinstance(answer, Placement):
        return cycle.assume(state, ticket, answer, began)

    answer = answer._replace(message=cycle.explain(state, pod, answer, opinion))
    nominated, plan = pod.nominated, None
    if not cycle.awaits_victims(state, pod):
        state.metrics.preemptions.inc()
        plans = [p for p in engine.preemptions(pod) if not (p.node in closed or p.node in hopeless)]
        if plans and panel.members:
            plans = plans[:_MOST_CANDIDATES]
            plans = await panel.preempt(plans, _residents(state, plans))
            prepared()
        plan = plans[0] if plans else None
        nominated = plan.node if plan else ""
    if plan:
        log.info("preempting %d pods on %s for %s", len(plan.victims), plan.node, pod.key)
        cycle.nominate(state, ticket, plan)
    cycle.park(state, ticket, answer, nominated, clock(), alone=bool(panel.members))
    return Evict(ticket, plan.victims) if plan else None


def _residents(state: State, plans: list[Preemption]) -> dict[str, dict[str, Pod]]:
    hosts, nominees = (state.engine.cluster.named[p.node] for p in plans), state.nominations.all
    return {h.name: {p.uid: p for p in h.pods.values() if p.key not in nominees} for h in hosts}
