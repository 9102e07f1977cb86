"""Random scheduler profiles."""

from lab.scheduler_oracle.parts import HOSTNAME, PREFERRED, REQUIRED, ZONE, Parts, expression

_RESOURCES = ["cpu", "memory", "ephemeral-storage", "example.com/gpu", "hugepages-2Mi"]
_FILTERING = ["NodeUnschedulable", "TaintToleration", "NodePorts", "PodTopologySpread"]
_SCORING = [
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
]


def profile(seed):
    parts = Parts(f"profile {seed}", {})
    chosen = {name: make(parts) for name, make in _ARGS.items() if parts.chance(0.6)}
    chosen["NodeResourcesFit"] = _fit(parts)
    return {
        "plugins": _plugins(parts),
        "pluginConfig": [{"name": name, "args": args} for name, args in chosen.items()],
    }


def _plugins(parts):
    def named(names, most):
        return [{"name": name} for name in parts.some(names, most, 0)]

    def weighted(most):
        return [each | {"weight": parts.randint(0, 9)} for each in named(_SCORING, most)]

    return {
        "multiPoint": {
            "enabled": weighted(2),
            "disabled": named(["ImageLocality", "NodePorts"], 1),
        },
        "filter": {"disabled": named(_FILTERING, 1)},
        "score": {"enabled": weighted(3), "disabled": named([*_SCORING, "*"], 1)},
    }


def _fit(parts):
    strategy = {
        "type": parts.choice(
            ["LeastAllocated", *["MostAllocated", "RequestedToCapacityRatio"] * 2]
        ),
        "resources": [
            {"name": name, "weight": parts.randint(0, 5)} for name in parts.some(_RESOURCES, 4, 0)
        ],
    }
    if strategy["type"] == "RequestedToCapacityRatio":
        uses = sorted(parts.some(range(101), 4))
        shape = [{"utilization": use, "score": parts.randint(0, 10)} for use in uses]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    ignored = [
        {"ignoredResources": ["example.com/gpu"]},
        {"ignoredResourceGroups": ["example.com"]},
    ]
    return {"scoringStrategy": strategy} | parts.choice([{}, *ignored])


def _balance(parts):
    return {"resources": [{"name": name} for name in parts.some(_RESOURCES, 5)]}


def _added_affinity(parts):
    required = {"nodeSelectorTerms": [{"matchExpressions": [expression("rack", "NotIn", "r1")]}]}
    preferred = [{"weight": 30, "preference": {"matchExpressions": [expression("disk", "Exists")]}}]
    return {"addedAffinity": dict(parts.some([(REQUIRED, required), (PREFERRED, preferred)], 2))}


def _pod_affinity(parts):
    return {
        "hardPodAffinityWeight": parts.choice([0, 1, 40]),
        "ignorePreferredTermsOfExistingPods": parts.chance(0.5),
    }


def _default_spread(parts):
    actions = ["DoNotSchedule", "ScheduleAnyway"]
    constraints = [
        {
            "topologyKey": key,
            "maxSkew": parts.randint(1, 3),
            "whenUnsatisfiable": parts.choice(actions),
        }
        for key in parts.some([HOSTNAME, ZONE, "rack"], 2, 0)
    ]
    return {"defaultingType": "List", "defaultConstraints": constraints}


_ARGS = {
    "NodeResourcesBalancedAllocation": _balance,
    "NodeAffinity": _added_affinity,
    "InterPodAffinity": _pod_affinity,
    "PodTopologySpread": _default_spread,
}
