"""Configurations that some kubelets start with and others refuse."""

import random
from collections.abc import Iterator

from corefit.allocator.kubelet.versions import CPU_OPTIONS, Release
from corefit.allocator.settings import CLOSEST_NUMA, FULL_CORES, MAX_NUMA_NODES

_STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
_FIELDS = {
    "quota-period": {"cpuCFSQuotaPeriod": "10ms"},
    "quota-period-gate": {
        "cpuCFSQuotaPeriod": "10ms",
        "featureGates": {"CustomCPUCFSQuotaPeriod": True},
    },
    "enforce-without-qos": {"enforceNodeAllocatable": ["pods"], "cgroupsPerQOS": False},
    "enforce-without-cgroup": {"enforceNodeAllocatable": ["kube-reserved"], "cgroupsPerQOS": True},
    "enforce-unknown": {"enforceNodeAllocatable": ["all"], "cgroupsPerQOS": True},
    "enforce-none-and-more": {"enforceNodeAllocatable": ["none", "pods"], "cgroupsPerQOS": True},
    "eviction-zero": {"evictionHard": {"memory.available": "0"}},
    "eviction-off": {"evictionHard": {"memory.available": "0%"}},
    "eviction-unknown": {"evictionHard": {"memory.free": "1Gi"}},
    "eviction-soft-without-period": {"evictionSoft": {"memory.available": "1Gi"}},
    "system-cgroups": {"systemCgroups": "/system.slice"},
    "image-thresholds": {"imageGCHighThresholdPercent": 70},
    "image-pulls": {"serializeImagePulls": True, "maxParallelImagePulls": 4},
    "swap": {"memorySwap": {"swapBehavior": "UnlimitedSwap"}},
    "memory-manager-off": {
        "memoryManagerPolicy": "Static",
        "featureGates": {"MemoryManager": False},
    },
}


def configurations() -> Iterator[tuple[str, dict]]:
    yield from _FIELDS.items()
    for option in CPU_OPTIONS:
        asked = {"cpuManagerPolicyOptions": {option: "true"}}
        yield option, asked
        yield f"{option}-alpha", asked | {"featureGates": {"CPUManagerPolicyAlphaOptions": True}}
        yield f"{option}-no-beta", asked | {"featureGates": {"CPUManagerPolicyBetaOptions": False}}
    no_options = {"featureGates": {"CPUManagerPolicyOptions": False}}
    yield "no-cpu-options", no_options | {"cpuManagerPolicyOptions": {FULL_CORES: "true"}}
    for option, value in {CLOSEST_NUMA: "true", MAX_NUMA_NODES: "16"}.items():
        asked = {
            "topologyManagerPolicy": "best-effort",
            "topologyManagerPolicyOptions": {option: value},
        }
        yield option, asked
        for gate in "TopologyManagerPolicyOptions", "TopologyManagerPolicyBetaOptions":
            yield f"{option}-no-{gate}", asked | {"featureGates": {gate: False}}
    for gate in "CPUManager", "TopologyManager", "PodLevelResources":
        yield gate, {"featureGates": {gate: True}}


def startup(seed: int, count: int, pool: list[dict], release: Release) -> Iterator[dict]:
    """Cases with no pods. A count of 50 or more gives every one."""
    machine = min(pool, key=lambda each: (len(each["numa"]) != 2, len(each["cpus"])))
    every = list(configurations())
    for name, fields in random.Random(seed).sample(every, min(count, len(every))):
        yield {
            "name": f"startup-{name}",
            "machine": machine["name"],
            "kubeletConfig": _STATIC | fields,
        }
