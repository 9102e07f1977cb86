"""Operators' stand-ins for a Deployment that need more than paths to describe."""

from collections.abc import Iterator

from corefit.controllers.operators.described import selected
from corefit.controllers.operators.pod_sets import (
    Branch,
    NotPlanned,
    PodSet,
    Surroundings,
    merged,
    on_nodes_with,
    pod_template,
)
from corefit.objects.custom import CustomObject
from corefit.objects.meta import Count, Percentage
from corefit.objects.workloads import Workload, workload_key

_SUBSET_TEMPLATES = ("deployment", "statefulSet", "advancedStatefulSet", "cloneSet")


def argo_rollout(custom: CustomObject, root: Branch, around: Surroundings) -> Iterator[PodSet]:
    """A Rollout has a template of its own, or borrows that of a workload which it names."""
    replicas, labels = root["spec.replicas"].count(), selected(root["spec.selector"])
    if not (ref := root["spec.workloadRef"]):
        yield PodSet(custom.name, replicas, pod_template(root["spec.template"]), labels)
        return
    key = workload_key(ref["kind"].text(), custom.namespace, ref["name"].text())
    if not isinstance(lender := around.get(Workload.kind, key), Workload):
        raise NotPlanned(f"its template is in {key}, which is not in the input")
    yield PodSet(custom.name, replicas, {}, labels or lender.template.labels, pod=lender.template)


def united_deployment(custom: CustomObject, root: Branch, _: Surroundings) -> Iterator[PodSet]:
    """Kruise shares the replicas out among subsets, each with its own nodes."""
    templates = (root[f"spec.template.{each}Template.spec"] for each in _SUBSET_TEMPLATES)
    spec, subsets = next(filter(None, templates), root["spec"]), list(root["spec.topology.subsets"])
    if not subsets or any(s["patch"] or s["minReplicas"] or s["maxReplicas"] for s in subsets):
        raise NotPlanned("only subsets with fixed or even shares, and no patch, are understood")
    total = root["spec.replicas"].count()
    shares = {n: _share(s["replicas"], total) for n, s in enumerate(subsets) if s["replicas"]}
    others = [n for n in range(len(subsets)) if n not in shares]
    left = max(0, total - sum(shares.values()))
    shares |= {n: (left + rank) // len(others) for rank, n in enumerate(others)}
    for number, subset in enumerate(subsets):
        tolerating = {"spec": {"tolerations": subset["tolerations"].items()}}
        template, part = merged(pod_template(spec["template"]), tolerating), subset["name"].text()
        for each in subset["nodeSelectorTerm.matchExpressions"]:
            template = on_nodes_with(template, each.mapping())
        labels = selected(root["spec.selector"]) | {"apps.kruise.io/subset-name": part}
        claims = spec["volumeClaimTemplates"].items()
        yield PodSet(f"{custom.name}-{part}", shares[number], template, labels, claims)


def _share(given: Branch, total: int) -> int:
    share = given.read(Count | Percentage, 0)  # type: ignore[arg-type]
    return (int(share[:-1]) * total + 50) // 100 if isinstance(share, str) else share
