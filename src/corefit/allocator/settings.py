"""How a node hands out CPUs and memory, in the kubelet's own words."""

from typing import Literal

import msgspec

from corefit.hardware.cpuset import CpuSet


class Settings(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    policy: Literal["kubelet", "cachefit"] = "kubelet"
    cpu_policy: Literal["none", "static"] = "static"
    cpu_options: frozenset[str] = frozenset()  # those that are on, such as `full-pcpus-only`
    reserved_cpus: CpuSet = 0  # `reservedSystemCPUs`, which overrides the next
    reserved_millicpus: int = 0  # `kubeReserved` plus `systemReserved`
    topology_policy: Literal["none", "best-effort", "restricted", "single-numa-node"] = "none"
    topology_scope: Literal["container", "pod"] = "container"
    static_memory: bool = False
    reserved_memory: tuple[tuple[int, str, int], ...] = ()  # (NUMA node, resource, bytes)
    assumptions: tuple[str, ...] = ()  # what was inferred; any makes answers `estimated`
