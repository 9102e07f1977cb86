"""Judge each pending pod alone against the same cluster."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from corefit.engine import Bind, Candidate, Certainty, Engine, shape_key
from corefit.errors import InputError
from corefit.objects.pod import Pod
from corefit.planner.caveats import Caveats, qualified
from corefit.planner.cluster import SimulatedCluster
from corefit.planner.results import doubting, pinned, rejection_message, warnings_of


class Alike(NamedTuple):
    """Pods that get the same answer."""

    pods: list[Pod]
    fit: bool


class Explained(msgspec.Struct, frozen=True, kw_only=True):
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
    warnings: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()  # why it is `estimated`


class Explanations(Caveats, frozen=True):
    results: list[Explained]


def pick(cluster: SimulatedCluster, pending: list[Pod], name: str) -> Pod:
    """The pending pod that a `name` or a `namespace/name` means."""
    found = [pod for pod in pending if name in (pod.key, pod.name)]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"--pod: {name} could be any of {_some(found)}")
    for info in cluster.engine.nodes().values():
        for pod in info.pods.values():
            if name in (pod.key, pod.name):
                raise InputError(f"--pod: {pod.key} is not pending: it is bound to {info.name}")
    like = [pod for pod in pending if name in pod.key] or pending
    others = f"; there is {_some(like)}" if like else ""
    raise InputError(f"--pod: no pending pod is named {name}{others}")


def _some(pods: list[Pod]) -> str:
    return ", ".join(pod.key for pod in pods[:5]) + ", ..." * (len(pods) > 5)


def _grouped(pods: Iterable[Pod]) -> Iterable[list[Pod]]:
    groups: dict[Hashable, list[Pod]] = {}
    for pod in pods:
        groups.setdefault((shape_key(pod), pod.nominated), []).append(pod)
    return groups.values()


def judge(engine: Engine, pods: Iterable[Pod]) -> list[Alike]:
    return [Alike(each, isinstance(engine.schedule(each[0]), Bind)) for each in _grouped(pods)]


def explain(cluster: SimulatedCluster, pods: list[Pod]) -> Explanations:
    nowhere = Explained(pod="", certainty=cluster.certainty, assumptions=cluster.assumptions)
    found: dict[str, Explained] = {}
    for alike in _grouped(pods):
        result = _result(cluster.engine, alike[0], nowhere)
        found |= {pod.key: replace(result, pod=pod.key) for pod in alike}
    results = [found[pod.key] for pod in pods]
    return qualified(Explanations(results), results or [cluster], cluster.scenario.skipped)


def _result(engine: Engine, pod: Pod, nowhere: Explained) -> Explained:
    explanation = engine.explain(pod)
    decision, scores = explanation.decision, explanation.scores
    if not isinstance(decision, Bind):
        preemption = _preemption(explanation.candidates) if explanation.candidates else None
        certainty, doubts = doubting(nowhere.certainty, nowhere.assumptions, decision.assumptions)
        nowhere = replace(nowhere, certainty=certainty, assumptions=doubts)
        return replace(nowhere, message=decision.message, preemption=preemption)
    offers = (explanation.on(name) for name in scores if pod.spec.demand)
    return Explained(
        pod=pod.key,
        node=None if decision.rejection else decision.node,
        message=rejection_message(decision),
        certainty=decision.certainty,
        cpus=pinned(decision.ledger, decision.offer).cpus,
        feasible=list(scores),
        scores=scores,
        totals={node: sum(points.values()) for node, points in scores.items()},
        spans={p.node: spans for p in offers if (spans := pinned(p.ledger, p.offer).spans)},
        warnings=warnings_of(decision),
        assumptions=decision.assumptions,
    )


def _preemption(plans: list[Candidate]) -> dict[str, object]:
    candidates = {
        node: {"victims": [pod.key for pod in victims], "pdbViolations": violations}
        for node, victims, violations in plans
    }
    best = plans[0].node
    return {"node": best, "victims": candidates[best]["victims"], "candidates": candidates}
