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

ASSUMED_VERSION = "1.34"  # A kubelet whose version nobody gave is taken to have this one.


class Settings(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Stored as JSON in NodeResourceTopology, so names and defaults are kept for ever."""

    policy: PolicyName = "kubelet"
    cpu_policy: Literal["none", "static"] = "static"
    # These are the options that are on, such as `full-pcpus-only`.
    cpu_options: frozenset[str] = frozenset()
    reserved_cpus: CpuSet = 0  # This is `reservedSystemCPUs`, which overrides the next.
    reserved_millicpus: int = 0  # This is `kubeReserved` plus `systemReserved`.
    topology_policy: TopologyPolicy = "none"
    topology_scope: Literal["container", "pod"] = "container"
    static_memory: bool = False
    # Each is a NUMA node, a resource and bytes.
    reserved_memory: tuple[tuple[int, str, int], ...] = ()
    assumptions: tuple[str, ...] = ()  # Anything that was inferred makes answers `estimated`.
    closest_numa: bool = False  # This is `prefer-closest-numa-nodes`.
    max_numa_nodes: int = 8  # This is `max-allowable-numa-nodes`.
    reserved_bytes: int = 0  # This is the memory in `kubeReserved` plus `systemReserved`.
    # `memory.available` in `evictionHard` is either a quantity or a share of the machine's memory.
    eviction_bytes: int = 100 << 20
    eviction_percent: float = 0
    max_pods: int = 110
    pods_per_core: int = 0
    kubelet_version: str = "1.34"  # The patch number is left out, since it changes no decision.
    pod_level_resources: bool = True  # This says whether the feature gate of that name is on.
    # Under `cachefit`, the kubelet's own topology policy and scope still decide which devices a
    # container gets. Where they are not given, they are taken to be those above.
    device_topology: tuple[TopologyPolicy, Literal["container", "pod"]] | None = None
    # The fields that `for_version` has yet to check, as JSON. It clears them, so none are stored.
    unchecked: bytes = b""
