"""Operators' stand-ins for a Deployment that need more than paths to describe."""

from collections.abc import Iterator

from corefit.controllers.operators.as_data import built_in, selected
from corefit.controllers.operators.descriptions import (
    NotPlanned,
    OperatorPods,
    Subtree,
    Surroundings,
    merged,
    on_nodes_with,
    pod_template,
)
from corefit.objects.custom import CustomObject
from corefit.objects.meta import Count, Percentage
from corefit.objects.workloads import RollingUpdate, UpdateStrategy, Workload, workload_key

_SUBSET_TEMPLATES = ("deployment", "statefulSet", "advancedStatefulSet", "cloneSet")


def argo_rollout(
    custom: CustomObject, root: Subtree, around: Surroundings
) -> Iterator[OperatorPods]:
    """A Rollout has a template of its own, or borrows that of a workload which it names."""
    spec, ref = root["spec"], root["spec.workloadRef"]
    # A blue-green rollout starts all its new pods before it stops any old one.
    whole = Subtree({"maxSurge": "100%", "maxUnavailable": 0})
    strategy = _rolling(whole if spec["strategy.blueGreen"] else spec["strategy.canary"])
    pods = OperatorPods(
        custom.name, spec["replicas"].count(), {}, selected(spec["selector"]), strategy=strategy
    )
    if not ref:
        yield pods._replace(template=pod_template(spec["template"]))
        return
    key = workload_key(ref["kind"].text(), custom.namespace, ref["name"].text())
    if not isinstance(lender := around.get(Workload.kind, key), Workload):
        raise NotPlanned(f"its template is in {key}, which is not in the input")
    yield pods._replace(labels=pods.labels or lender.template.labels, pod=lender.template)


def deployment_config(
    custom: CustomObject, root: Subtree, around: Surroundings
) -> Iterator[OperatorPods]:
    (pods,) = built_in()[custom.group, custom.type](custom, root, around)
    recreates = root["spec.strategy.type"].text() == "Recreate"
    rolling = _rolling(root["spec.strategy.rollingParams"])
    yield pods._replace(strategy=UpdateStrategy("Recreate") if recreates else rolling)


def _rolling(bounds: Subtree) -> UpdateStrategy:
    return UpdateStrategy(rolling_update=bounds.read(RollingUpdate, RollingUpdate()))


def united_deployment(
    custom: CustomObject, root: Subtree, _: Surroundings
) -> Iterator[OperatorPods]:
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
        yield OperatorPods(f"{custom.name}-{part}", shares[number], template, labels, claims)


def _share(given: Subtree, total: int) -> int:
    share = given.read(Count | Percentage, 0)  # type: ignore[arg-type]
    return (int(share[:-1]) * total + 50) // 100 if isinstance(share, str) else share
