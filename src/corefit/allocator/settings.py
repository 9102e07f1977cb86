"""How a node hands out CPUs and memory, in the kubelet's own words."""

from typing import Literal, TypeAlias

import msgspec

from corefit.hardware.cpuset import CpuSet

PolicyName: TypeAlias = Literal["kubelet", "cachefit"]
TopologyPolicy: TypeAlias = Literal["none", "best-effort", "restricted", "single-numa-node"]

FULL_CORES = "full-pcpus-only"
ACROSS_NUMA = "distribute-cpus-across-numa"
ACROSS_CORES = "distribute-cpus-across-cores"
BY_SOCKET = "align-by-socket"
BY_CACHE = "prefer-align-cpus-by-uncorecache"
STRICT = "strict-cpu-reservation"
CLOSEST_NUMA = "prefer-closest-numa-nodes"
MAX_NUMA_NODES = "max-allowable-numa-nodes"

ASSUMED_VERSION = "1.34"  # of a kubelet that nobody gave a version for


class Settings(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Stored as JSON in NodeResourceTopology, so names and defaults are kept for ever."""

    policy: PolicyName = "kubelet"
    cpu_policy: Literal["none", "static"] = "static"
    cpu_options: frozenset[str] = frozenset()  # those that are on, such as `full-pcpus-only`
    reserved_cpus: CpuSet = 0  # `reservedSystemCPUs`, which overrides the next
    reserved_millicpus: int = 0  # `kubeReserved` plus `systemReserved`
    topology_policy: TopologyPolicy = "none"
    topology_scope: Literal["container", "pod"] = "container"
    static_memory: bool = False
    reserved_memory: tuple[tuple[int, str, int], ...] = ()  # (NUMA node, resource, bytes)
    assumptions: tuple[str, ...] = ()  # what was inferred; any makes answers `estimated`
    closest_numa: bool = False  # `prefer-closest-numa-nodes`
    max_numa_nodes: int = 8  # `max-allowable-numa-nodes`
    reserved_bytes: int = 0  # the memory in `kubeReserved` plus `systemReserved`
    eviction_bytes: int = 100 << 20  # `memory.available` in `evictionHard`, as a quantity
    eviction_percent: float = 0  # the same, as a share of the machine's memory
    max_pods: int = 110
    pods_per_core: int = 0
    kubelet_version: str = "1.34"  # without its patch number
    pod_level_resources: bool = True  # whether that feature gate is on
    # Under `cachefit`, the kubelet's own topology policy and scope still decide which devices a
    # container gets. Where they are not given, they are taken to be those above.
    device_topology: tuple[TopologyPolicy, Literal["container", "pod"]] | None = None
    # The fields that `for_version` has yet to check, as JSON. It clears them, so none are stored.
    unchecked: bytes = b""
