"""A plan's answer, as the JSON has it."""

from functools import lru_cache
from typing import NamedTuple

import msgspec

from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Grant, Offer, Policy
from corefit.engine.decisions import Certainty, Placement
from corefit.engine.ranking import CacheStats
from corefit.hardware import cpuset
from corefit.nrt.read import names_cpus
from corefit.planner.plan import Outcome
from corefit.planner.world import World


class Result(msgspec.Struct, frozen=True, gc=False):
    """Where one pod would go."""

    pod: str  # namespace/name
    node: str | None  # none if it stays pending
    certainty: Certainty
    cpus: dict[str, str] = {}  # these two are by pinned container
    spans: dict[str, dict[str, int]] = {}
    ideal: bool | None = None  # none unless it is pinned
    message: str = ""
    victims: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()  # why it is `estimated`


class Summary(msgspec.Struct, frozen=True, rename="camel"):
    pods: int
    placed: int
    pending: int
    rejected: int  # by a kubelet, after binding
    pinned: int
    ideal: int
    stranded_cpus: int  # held at the end for init containers that have finished
    victims: int
    nodes: int
    cache: CacheStats


class Plan(msgspec.Struct, frozen=True):
    results: list[Result]
    summary: Summary


def answer(outcomes: list[Outcome], world: World) -> Plan:
    fleet, doubts = world.certainty, world.assumptions
    results = [_result(outcome, fleet, doubts) for outcome in outcomes]
    placed = sum(result.node is not None for result in results)
    rejected = sum(outcome.rejection is not None for outcome in outcomes)
    preemptors = [outcome for outcome in outcomes if outcome.victims]
    summary = Summary(
        pods=len(results),
        placed=placed,
        pending=len(results) - placed - rejected,
        rejected=rejected,
        pinned=sum(result.ideal is not None for result in results),
        ideal=sum(result.ideal is True for result in results),
        stranded_cpus=world.held_for_init("kubelet"),
        victims=sum(len(each.victims) for one in preemptors for each in (one, *_made_again(one))),
        nodes=int(world.engine.cluster.columns.present.sum()),
        cache=world.engine.shapes.stats,
    )
    return Plan(results, summary)


class Pinned(NamedTuple):
    """As in a `Result`. Empty unless the pod is pinned to CPUs that can be named."""

    cpus: dict[str, str] = {}
    spans: dict[str, dict[str, int]] = {}
    ideal: bool | None = None


_UNPINNED = Pinned()


def pinned(ledger: Ledger | None, offer: Offer | None) -> Pinned:
    if ledger and offer and names_cpus(ledger):
        return _pinned(ledger.policy, offer.grants)
    return _UNPINNED


def is_ideal(ledger: Ledger | None, offer: Offer | None) -> bool | None:
    return pinned(ledger, offer).ideal


@lru_cache(maxsize=1 << 12)
def _pinned(policy: Policy, grants: tuple[Grant, ...]) -> Pinned:
    machine, cpus = policy.machine, {g.container: g.cpus for g in grants if g.cpus}
    spans = {container: machine.span(each) for container, each in cpus.items()}
    ideal = [
        spans[grant.container].l3 == machine.fewest_caches(grant.cpus.bit_count())
        for grant in grants
        if grant.cpus and grant.role != "init"
    ]
    return Pinned(
        {container: cpuset.show(each) for container, each in cpus.items()},
        {container: span._asdict() for container, span in spans.items()},
        all(ideal) if ideal else None,
    )


def doubting(
    certainty: Certainty, doubts: tuple[str, ...], more: tuple[str, ...]
) -> tuple[Certainty, tuple[str, ...]]:
    """An answer's certainty and assumptions, once those of a refusal are added."""
    return "estimated" if more else certainty, doubts + more


def _result(outcome: Outcome, fleet: Certainty, doubts: tuple[str, ...]) -> Result:
    key, decision, victims = outcome.pod.key, outcome.decision, outcome.victims
    if not isinstance(decision, Placement):
        message = decision.message
        certainty, doubts = doubting(fleet, doubts, decision.assumptions)
        return Result(key, None, certainty, message=message, victims=victims, assumptions=doubts)
    node, ledger, offer = decision.node, decision.ledger, decision.offer
    certainty, doubts = decision.certainty, decision.assumptions
    if outcome.rejection:
        message = f"{outcome.rejection.reason} on {node}: {outcome.rejection.message}"
        certainty, doubts = doubting(certainty, doubts, outcome.rejection.assumptions)
        return Result(key, None, certainty, message=message, victims=victims, assumptions=doubts)
    warnings = offer.warnings + outcome.warnings if offer else outcome.warnings
    if outcome.successors:
        warnings += tuple(map(_fate, _made_again(outcome)))
    return Result(key, node, certainty, *pinned(ledger, offer), "", victims, warnings, doubts)


def _made_again(outcome: Outcome) -> list[Outcome]:
    """The pods made in the place of its victims, and of theirs. They have no results."""
    found = list(outcome.successors)
    for each in found:
        found += each.successors
    return found


def _fate(outcome: Outcome) -> str:
    if not isinstance(decision := outcome.decision, Placement):
        fate = f"stays pending: {decision.message}"
    else:
        fate = f"{'is rejected by' if outcome.rejection else 'goes to'} {decision.node}"
        fate += f", where it preempts {', '.join(outcome.victims)}" if outcome.victims else ""
    return "; ".join([f"{outcome.pod.key} is made again, and {fate}", *outcome.warnings])
