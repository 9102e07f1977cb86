"""One module a rule. They are listed in kube-scheduler's order, which decides a node's reason."""

from corefit.engine.checks import Rule
from corefit.engine.rules import (
    balance,
    gates,
    images,
    node_affinity,
    pod_affinity,
    ports,
    require,
    resources,
    spread,
    taints,
    unjudged,
    unschedulable,
    volume_binding,
    volume_limits,
    volume_restrictions,
    volume_zone,
)

RULES: tuple[type[Rule], ...] = (
    gates.SchedulingGates,
    unjudged.Unjudged,
    unschedulable.NodeUnschedulable,
    taints.TaintToleration,
    node_affinity.NodeAffinity,
    ports.NodePorts,
    resources.NodeResourcesFit,
    volume_restrictions.VolumeRestrictions,
    volume_limits.NodeVolumeLimits,
    volume_binding.VolumeBinding,
    volume_zone.VolumeZone,
    spread.PodTopologySpread,
    pod_affinity.InterPodAffinity,
    balance.NodeResourcesBalancedAllocation,
    images.ImageLocality,
    require.Require,
)
