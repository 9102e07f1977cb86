"""Judge each pending pod alone against the same cluster."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import msgspec

from corefit.engine.core import Engine
from corefit.engine.decisions import Certainty, Placement, Preemption
from corefit.engine.explanation import explain, placement_on
from corefit.engine.shapes import shape_key
from corefit.errors import InputError
from corefit.hardware import cpuset
from corefit.hardware.machine import Span
from corefit.nrt.read import names_cpus
from corefit.objects.pod import Pod
from corefit.planner.world import World


class Alike(NamedTuple):
    """Pods that get the same answer."""

    pods: list[Pod]
    fit: bool


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """Why one pod goes where it does."""

    pod: str  # namespace/name
    node: str | None = None
    certainty: Certainty
    cpus: dict[str, str] = {}  # on that node, by pinned container
    feasible: list[str] = []
    scores: dict[str, dict[str, int]] = {}  # by node, then by rule
    totals: dict[str, int] = {}
    spans: dict[str, dict[str, dict[str, int]]] = {}  # by node, then by pinned container
    message: str = ""
    preemption: dict[str, object] | None = None


def pick(world: World, pending: list[Pod], name: str) -> Pod:
    """The pending pod that a `name` or a `namespace/name` means."""
    found = [pod for pod in pending if name in (pod.key, pod.name)]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"--pod: {name} could be any of {_some(found)}")
    for key, host in world.engine.cluster.located.items():
        if name in (key, host.pods[key].name):
            raise InputError(f"--pod: {key} is not pending: it is bound to {host.name}")
    like = [pod for pod in pending if name in pod.key] or pending
    others = f"; there is {_some(like)}" if like else ""
    raise InputError(f"--pod: no pending pod is named {name}{others}")


def _some(pods: list[Pod]) -> str:
    return ", ".join(pod.key for pod in pods[:5]) + ", ..." * (len(pods) > 5)


def judge(engine: Engine, pods: Iterable[Pod]) -> list[Alike]:
    groups: dict[Hashable, list[Pod]] = {}
    for pod in pods:
        groups.setdefault((shape_key(pod), pod.nominated), []).append(pod)
    return [Alike(each, isinstance(engine.decide(each[0]), Placement)) for each in groups.values()]


def results(world: World, pods: list[Pod]) -> list[Result]:
    found: dict[str, Result] = {}
    for alike, _ in judge(world.engine, pods):
        result = _result(world, alike[0])
        found |= {pod.key: msgspec.structs.replace(result, pod=pod.key) for pod in alike}
    return [found[pod.key] for pod in pods]


def cpus_of(placement: Placement) -> dict[str, str]:
    """Empty where the node's report counts its CPUs, but does not name them."""
    if not (placement.ledger and placement.offer and names_cpus(placement.ledger)):
        return {}
    return {g.container: cpuset.show(g.cpus) for g in placement.offer.grants if g.cpus}


def spans_of(placement: Placement) -> dict[str, Span]:
    if not (placement.ledger and placement.offer and names_cpus(placement.ledger)):
        return {}
    machine = placement.ledger.policy.machine
    return {g.container: machine.span(g.cpus) for g in placement.offer.grants if g.cpus}


def _result(world: World, pod: Pod) -> Result:
    decision, scores, _, preemptions = explain(world.engine, pod)
    if not isinstance(decision, Placement):
        # That a pod fits nowhere is as certain as the least certain node.
        known: Certainty = "estimated" if world.assumptions else "exact"
        return Result(
            pod=pod.key,
            certainty=known if world.ledgers else "unknown",
            message=decision.message,
            preemption=_preemption(preemptions) if preemptions else None,
        )
    hosts = (world.engine.cluster.named[name] for name in scores if pod.spec.demand)
    spans = {host.name: spans_of(placement_on(host, pod)) for host in hosts}
    return Result(
        pod=pod.key,
        node=decision.node,
        certainty=decision.certainty,
        cpus=cpus_of(decision),
        feasible=list(scores),
        scores=scores,
        totals={node: sum(points.values()) for node, points in scores.items()},
        spans={
            node: {container: span._asdict() for container, span in each.items()}
            for node, each in spans.items()
            if each
        },
    )


def _preemption(plans: list[Preemption]) -> dict[str, object]:
    candidates = {
        node: {"victims": [pod.key for pod in victims], "pdbViolations": violations}
        for node, victims, violations in plans
    }
    best = plans[0].node
    return {"node": best, "victims": candidates[best]["victims"], "candidates": candidates}
