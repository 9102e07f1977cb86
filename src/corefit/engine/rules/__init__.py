"""One module a rule. They are listed in kube-scheduler's order, which decides a node's reason."""

from pkgutil import resolve_name

from corefit.engine.framework.rule import Rule
from corefit.objects.gangs import GANG_KINDS
from corefit.objects.policies import Budget

_IN_ORDER = (
    "creation:Creation",
    "gates:SchedulingGates",
    "unjudged:Unjudged",
    "unschedulable:NodeUnschedulable",
    "taints:TaintToleration",
    "node_affinity:NodeAffinityRule",
    "ports:NodePorts",
    "resources:NodeResourcesFit",
    "volumes.restrictions:VolumeRestrictions",
    "volumes.limits:NodeVolumeLimits",
    "volumes.binding:VolumeBinding",
    "volumes.zone:VolumeZone",
    "spread:PodTopologySpread",
    "pod_affinity:InterPodAffinity",
    "declared_features:NodeDeclaredFeatures",
    "balance:NodeResourcesBalancedAllocation",
    "images:ImageLocality",
    "claims.rule:DynamicResources",
    "require:Require",
)
RULES: list[type[Rule]] = [resolve_name(f"{__name__}.{each}") for each in _IN_ORDER]

# The kinds of object that a scheduler must watch for these rules, for preemption and for gangs.
KINDS_READ = (
    *dict.fromkeys(kind for rule in RULES for kind in rule.kinds),
    Budget.kind,
    *(each.kind for each in GANG_KINDS),
)
