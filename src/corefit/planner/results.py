"""A plan's answer, as the JSON has it."""

from collections.abc import Collection
from functools import lru_cache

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
    ledgers = world.ledgers.values()
    doubts = world.assumptions
    fleet: Certainty = "unknown" if not ledgers else "estimated" if doubts else "exact"
    results = [_result(outcome, fleet, doubts) for outcome in outcomes]
    placed = sum(result.node is not None for result in results)
    rejected = sum(outcome.rejection is not None for outcome in outcomes)
    summary = Summary(
        pods=len(results),
        placed=placed,
        pending=len(results) - placed - rejected,
        rejected=rejected,
        pinned=sum(result.ideal is not None for result in results),
        ideal=sum(result.ideal is True for result in results),
        stranded_cpus=sum(map(stranded, ledgers)),
        victims=sum(len(result.victims) for result in results),
        nodes=int(world.engine.cluster.columns.present.sum()),
        cache=world.engine.shapes.stats,
    )
    return Plan(results, summary)


def stranded(ledger: Ledger) -> int:
    """The kubelet keeps an init container's CPUs for as long as its pod lives."""
    if ledger.policy.settings.policy != "kubelet":
        return 0
    grants = [grant for each in ledger.held.values() for grant in each]
    idle = cpuset.union(grant.cpus for grant in grants if grant.role == "init")
    return (idle & ~cpuset.union(grant.cpus for grant in _lasting(grants))).bit_count()


def is_ideal(ledger: Ledger | None, offer: Offer | None) -> bool | None:
    """None unless the pod is pinned to CPUs that can be named."""
    named = ledger and offer and names_cpus(ledger)
    return _pinning(ledger.policy, offer.grants)[2] if ledger and offer and named else None


def _lasting(grants: Collection[Grant]) -> list[Grant]:
    return [grant for grant in grants if grant.cpus and grant.role != "init"]


def _result(outcome: Outcome, fleet: Certainty, doubts: tuple[str, ...]) -> Result:
    """That a pod fits nowhere is as certain as the least certain node."""
    key, decision, victims = outcome.pod.key, outcome.decision, outcome.victims
    if not isinstance(decision, Placement):
        message = decision.message
        return Result(key, None, fleet, message=message, victims=victims, assumptions=doubts)
    node, ledger, offer = decision.node, decision.ledger, decision.offer
    certainty, doubts = decision.certainty, decision.assumptions
    if outcome.rejection:
        message = f"{outcome.rejection.reason} on {node}: {outcome.rejection.message}"
        return Result(key, None, certainty, message=message, victims=victims, assumptions=doubts)
    warnings = offer.warnings if offer else ()
    if outcome.preempted_by:
        warnings += (f"it is later preempted by {outcome.preempted_by}",)
    named = ledger and offer and names_cpus(ledger)
    pinning = _pinning(ledger.policy, offer.grants) if ledger and offer and named else _UNPINNED
    return Result(key, node, certainty, *pinning, "", victims, warnings, doubts)


_Pinning = tuple[dict[str, str], dict[str, dict[str, int]], bool | None]
_UNPINNED: _Pinning = {}, {}, None


@lru_cache(maxsize=1 << 12)
def _pinning(policy: Policy, grants: tuple[Grant, ...]) -> _Pinning:
    machine, cpus = policy.machine, {g.container: g.cpus for g in grants if g.cpus}
    spans = {container: machine.span(each) for container, each in cpus.items()}
    ideal = [
        spans[grant.container].l3 == machine.fewest_caches(grant.cpus.bit_count())
        for grant in _lasting(grants)
    ]
    return (
        {container: cpuset.show(each) for container, each in cpus.items()},
        {container: span._asdict() for container, span in spans.items()},
        all(ideal) if ideal else None,
    )
