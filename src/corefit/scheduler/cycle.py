"""One pod's turn: it is placed, or room is made for it, or it is told why it waits.

Extenders are asked between these steps, and the cluster may change while they are.
"""

from typing import NamedTuple

import msgspec

from corefit.engine.decisions import Opinion, Placement, Preemption, Unplaced
from corefit.engine.host import ABSENT
from corefit.hardware import cpuset
from corefit.objects.pod import PROPOSED_CPUS, Pod
from corefit.scheduler.reports import AWAITED
from corefit.scheduler.state import State
from corefit.scheduler.ticket import ERROR, UNSCHEDULABLE, Ticket, Verdict

MISALIGNED = "Enough CPUs are free, but not in the shape that the pod needs."
_UNCOUNTED = "node(s) had a pod that corefit cannot read"


class Bind(NamedTuple):
    ticket: Ticket
    pod: Pod  # as it will be once bound
    placement: Placement

    @property
    def annotations(self) -> dict[str, str]:
        """They replace a proposal that the pod wrote itself, even when we have none to make."""
        blank = {PROPOSED_CPUS: "{}"} if PROPOSED_CPUS in self.pod.annotations else {}
        return _proposal(self.placement) or blank


def next_ticket(state: State, now: float) -> Ticket | None:
    state.refresh()
    state.backlog.wake(state.engine.news())
    return state.backlog.pop(now)


def prepare(state: State, ticket: Ticket) -> tuple[Pod, dict[str, str]]:
    """Set the engine up for this pod. Returns it, and the nodes that we ourselves deny it."""
    pod = ticket.pod.replace(nominated=ticket.nominated) if ticket.nominated else ticket.pod
    state.refresh()
    state.engine.use(pod.spec.scheduler_name)
    state.nominations.stand_before(pod)
    closed = dict.fromkeys(state.uncounted.values(), _UNCOUNTED)
    if pod.spec.demand and pod.spec.demand.pinned:
        closed |= state.nominations.closed_to_pinning()
        if closed.get(pod.nominated) != _UNCOUNTED:
            closed.pop(pod.nominated, None)
        closed |= dict.fromkeys(state.reports.awaited, AWAITED)
    if record := state.rejections.of(pod):
        closed |= record.barred
    return pod, closed


def pause_if_rejected(state: State, ticket: Ticket, now: float) -> bool:
    record = state.rejections.of(ticket.pod)
    if not record or now >= record.held_until:
        return False
    message = (
        f"Kubelets have rejected {record.strikes} pods like this one, the last with "
        f"{record.last_reason}. After a pause of {record.pause:.0f} s, one is tried alone."
    )
    _count(state, ticket, "unschedulable")
    state.judge(ticket, Verdict(UNSCHEDULABLE, message))
    state.backlog.hold(ticket, now, record.held_until)
    return True


def assume(state: State, ticket: Ticket, placement: Placement, now: float) -> Bind:
    """Count the pod on its node from now on."""
    pod = ticket.pod.replace(node=placement.node)
    state.backlog.excuse(ticket)
    state.nominations.drop(pod.key)
    state.unshown.pop(ticket, None)
    state.engine.commit(pod, placement)
    state.rejections.try_out(pod, now)
    ticket.node = placement.node
    return Bind(ticket, pod, placement)


def objection(state: State, pod: Pod, now: float) -> str:
    """Why an assumed pod had better not be bound after all, going by what has been seen since."""
    host = state.engine.cluster.named[pod.node]
    if host.node is ABSENT:
        return "the node has gone"
    if pod.spec.demand and host.ledger and pod.key not in host.ledger.held:
        return "the node's latest report leaves no room for the pod"
    record = state.rejections.of(pod)
    if record and (pod.node in record.barred or now < record.paused_until):
        return "a kubelet has just rejected a pod like this one"
    return ""


def bound(state: State, bind: Bind, now: float) -> None:
    """The pod stays assumed until the watch shows it bound."""
    _count(state, bind.ticket, "scheduled")
    state.metrics.waited.observe(now - bind.ticket.since)
    state.metrics.count_spans(bind.placement)


def fail(state: State, ticket: Ticket, message: str, now: float) -> None:
    """The attempt went wrong. Undo what it assumed, and try again later."""
    if state.backlog.holds(ticket):
        undo(state, ticket)
        _count(state, ticket, "error")
        state.judge(ticket, Verdict(ERROR, message, ticket.nominated))
        state.backlog.hold(ticket, now)


def undo(state: State, ticket: Ticket) -> None:
    """Put the pod back in the queue, unless it has since been bound or deleted."""
    if state.backlog.holds(ticket):
        if ticket.node:
            state.engine.delete(Pod.kind, ticket.pod.key)
            state.reports.read_again(ticket.node)
            ticket.node = ""
        state.nominations.set(ticket.pod, ticket.nominated)
        state.backlog.add(ticket)


def awaits_victims(state: State, pod: Pod) -> bool:
    """Whether room is still being made on the pod's nominated node, and could yet be of use."""
    if not state.nominations.is_making_room(pod.key):
        return False
    host, obstacles = (
        state.engine.cluster.named[pod.nominated],
        state.engine.diagnose(pod).obstacles,
    )
    hopeless = any(not each.curable and host.row in each.rows for each in obstacles)
    return host.node is not ABSENT and not hopeless and not state.engine.shapes.of(pod).veto


def nominate(state: State, ticket: Ticket, plan: Preemption) -> None:
    """Keep the plan's node for the pod. Those of lower priority lose their claim to it."""
    for key in state.nominations.outranked(plan.node, ticket.pod.priority):
        other = state.backlog.tickets[key]
        state.judge(other, (other.verdict or other.shown)._replace(nominated=""))
        state.backlog.add(other)
    state.nominations.set(ticket.pod, plan.node, frozenset(each.uid for each in plan.victims))
    state.metrics.victims.observe(len(plan.victims))


def give_up_room(state: State, ticket: Ticket, message: str, now: float) -> None:
    """An eviction failed, so the pod must not wait for that victim to leave."""
    if ticket.verdict and not ticket.node:
        ticket.verdict = ticket.verdict._replace(nominated="")
        fail(state, ticket, message, now)


def explain(state: State, pod: Pod, unplaced: Unplaced, opinion: Opinion | None) -> str:
    if not unplaced.misaligned:
        return unplaced.message
    refusals = (each.refusal for each in state.engine.diagnose(pod, opinion).obstacles)
    advice = next((each.advice for each in refusals if each), "")
    return f"{unplaced.message} {MISALIGNED} {advice}".rstrip()


def park(
    state: State, ticket: Ticket, unplaced: Unplaced, nominated: str, now: float, alone: bool
) -> None:
    _count(state, ticket, "unschedulable")
    state.judge(ticket, Verdict(UNSCHEDULABLE, unplaced.message, nominated))
    ticket.misaligned = unplaced.misaligned and not nominated
    if nominated:  # each victim's leaving wakes it, and the last should not find it backed off
        ticket.failures = 0
    state.backlog.park(ticket, unplaced.helped_by, now, alone or bool(nominated))


def _count(state: State, ticket: Ticket, result: str) -> None:
    state.metrics.attempts[result, ticket.pod.spec.scheduler_name] += 1


def _proposal(placement: Placement) -> dict[str, str]:
    ledger, offer = placement.ledger, placement.offer
    if not (ledger and offer and ledger.policy.settings.policy == "cachefit"):
        return {}
    cpus = {grant.container: cpuset.show(grant.cpus) for grant in offer.grants if grant.cpus}
    return {PROPOSED_CPUS: msgspec.json.encode(cpus).decode()} if cpus else {}
