"""From a KubeletConfiguration to settings, refusing what the kubelet would refuse."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from corefit.allocator import config_forms
from corefit.allocator.kubelet.gates import KNOWN_GATES
from corefit.allocator.settings import (
    ACROSS_CORES,
    ACROSS_NUMA,
    BY_CACHE,
    BY_SOCKET,
    FULL_CORES,
    STRICT,
    PolicyName,
    Settings,
    TopologyPolicy,
)
from corefit.documents import decode
from corefit.errors import InputError, within
from corefit.hardware import cpuset
from corefit.hardware.machine import Machine
from corefit.objects import quantity

T = TypeVar("T", bound=str)

RECORDED_VERSION = "1.34"

_ALPHA, _BETA = "CPUManagerPolicyAlphaOptions", "CPUManagerPolicyBetaOptions"
_CLOSEST, _MAX_NODES = "prefer-closest-numa-nodes", "max-allowable-numa-nodes"
# Each option, and the feature gate that it needs.
_CPU_OPTIONS = {
    FULL_CORES: "",
    ACROSS_NUMA: _BETA,
    BY_CACHE: _BETA,
    STRICT: _BETA,
    ACROSS_CORES: _ALPHA,
    BY_SOCKET: _ALPHA,
}
_TOPOLOGY_OPTIONS = {_CLOSEST: "", _MAX_NODES: "TopologyManagerPolicyBetaOptions"}
_TRUE, _FALSE = ("1", "t", "T", "true", "True", "TRUE"), ("0", "f", "F", "false", "False", "FALSE")
_RESERVABLE = ("cpu", "memory", "ephemeral-storage", "pid")


class _Reservation(msgspec.Struct, rename="camel"):
    numa_node: int = 0
    limits: dict[str, quantity.Quantity] = {}


class _Config(msgspec.Struct, rename="camel"):
    running: bool = False  # it came from a kubelet, which therefore accepts it
    cpu_manager_policy: str = ""
    cpu_manager_policy_options: dict[str, str] = {}
    reserved_system_cpus: str = msgspec.field(name="reservedSystemCPUs", default="")
    kube_reserved: dict[str, str] = {}
    system_reserved: dict[str, str] = {}
    kube_reserved_cgroup: str = ""
    system_reserved_cgroup: str = ""
    eviction_hard: dict[str, str] = {}
    topology_manager_policy: str = ""
    topology_manager_scope: str = ""
    topology_manager_policy_options: dict[str, str] = {}
    memory_manager_policy: str = ""
    reserved_memory: list[_Reservation] = []
    feature_gates: dict[str, bool] = {}
    max_pods: Annotated[int, msgspec.Meta(ge=0)] = 0
    pods_per_core: Annotated[int, msgspec.Meta(ge=0)] = 0


FIELDS = _Config.__struct_encode_fields__  # of a KubeletConfiguration, those that are read


def settings_from(
    documents: Sequence[bytes | msgspec.Raw], policy: PolicyName, flags: Sequence[str] = ()
) -> Settings:
    """The file, then its drop-ins, as YAML or JSON; `flags` is the kubelet's command line.

    `for_version` finishes the checks that depend on the kubelet, and `policy_for` on the machine.
    """
    config = decode(msgspec.json.encode(config_forms.merged(documents, flags)), _Config)
    settings = Settings(
        policy=policy,
        max_pods=config.max_pods or 110,
        pods_per_core=config.pods_per_core,
        assumptions=tuple(_doubtful_gates(config)),
    )
    for part in (_with_cpu_manager, _with_topology_manager, _with_memory):
        settings = part(settings, config)
    return _trusting(settings) if config.running else settings


def assumed_settings(machine: Machine, policy: PolicyName) -> Settings:
    assumption = "no kubelet configuration was given: assuming the static policy, one core reserved"
    return Settings(policy=policy, reserved_cpus=machine.cores[0], assumptions=(assumption,))


def for_version(settings: Settings, kubelet_version: str) -> Settings:
    """The settings as this kubelet takes them. With no version, it is the one we know."""
    if not kubelet_version or re.match(rf"v?{re.escape(RECORDED_VERSION)}\b", kubelet_version):
        if settings.unknown_options:
            unknown = ", ".join(settings.unknown_options)
            raise InputError(f"kubelet {RECORDED_VERSION} has no policy option {unknown}")
        return settings
    if settings.policy == "kubelet":
        doubt = f"kubelet {kubelet_version} is assumed to decide as {RECORDED_VERSION} does"
        settings = replace(settings, assumptions=(*settings.assumptions, doubt))
    return _trusting(settings)


def _trusting(settings: Settings) -> Settings:
    doubts = [f"policy option {name} is unknown, and ignored" for name in settings.unknown_options]
    return replace(settings, assumptions=(*settings.assumptions, *doubts), unknown_options=())


def _with_cpu_manager(settings: Settings, config: _Config) -> Settings:
    with within("cpuManagerPolicy"):
        name: Literal["none", "static"] = _one_of(config.cpu_manager_policy, "none", "static")
    if settings.policy == "cachefit":  # the kubelet beside it runs with `none`
        name = "static"
    with within("cpuManagerPolicyOptions"):
        options = config.cpu_manager_policy_options
        if options and name == "none":
            raise InputError(f"{', '.join(options)} needs cpuManagerPolicy: static")
        unknown = _unknown(options, _CPU_OPTIONS, config)
        on = frozenset(key for key in options if key in _CPU_OPTIONS and _is_on(key, options[key]))
    with within("reservedSystemCPUs"):
        listed = cpuset.parse(config.reserved_system_cpus)
        if re.search(r"\s", config.reserved_system_cpus):
            raise InputError("the kubelet allows no spaces in a CPU list")
        if listed and (config.kube_reserved_cgroup or config.system_reserved_cgroup):
            raise InputError("cannot be used with kubeReservedCgroup or systemReservedCgroup")
    return replace(
        settings,
        cpu_policy=name,
        cpu_options=on,
        reserved_cpus=listed,
        reserved_millicpus=_reserved(config, "cpu"),
        unknown_options=unknown,
    )


def _with_topology_manager(settings: Settings, config: _Config) -> Settings:
    with within("topologyManagerPolicy"):
        name = _one_of(config.topology_manager_policy, *get_args(TopologyPolicy))
    with within("topologyManagerScope"):
        scope: Literal["container", "pod"] = _one_of(
            config.topology_manager_scope, "container", "pod"
        )
    with within("topologyManagerPolicyOptions"):
        options = config.topology_manager_policy_options if name != "none" else {}
        most = options.get(_MAX_NODES, "8")
        if not re.fullmatch("[0-9]{1,18}", most) or int(most) < 8:
            raise InputError(f"{_MAX_NODES} must be a number, 8 or more, not {most!r}")
        return replace(
            settings,
            topology_policy=name,
            topology_scope=scope,
            closest_numa=_is_on(_CLOSEST, options.get(_CLOSEST, "false")),
            max_numa_nodes=int(most),
            unknown_options=settings.unknown_options + _unknown(options, _TOPOLOGY_OPTIONS, config),
        )


def _with_memory(settings: Settings, config: _Config) -> Settings:
    with within("memoryManagerPolicy"):
        static = _one_of(config.memory_manager_policy, "None", "Static") == "Static"
    by_node: dict[tuple[int, str], int] = {}
    for reservation in config.reserved_memory:
        for resource, size in reservation.limits.items():
            with within(f"reservedMemory: {resource} on NUMA node {reservation.numa_node}"):
                if resource != "memory" and not resource.startswith("hugepages-"):
                    raise InputError("only memory and huge pages can be reserved")
                if (reservation.numa_node, resource) in by_node or not quantity.whole(size):
                    raise InputError("must be given only once, and be more than zero")
                by_node[reservation.numa_node, resource] = quantity.whole(size)
    with within("evictionHard.memory.available"):
        threshold = config.eviction_hard.get("memory.available", "0")
        share, amount = threshold.endswith("%"), quantity.milli(threshold.removesuffix("%"))
        if share and amount > 100_000:
            raise InputError(f"{threshold} is more than all of it")
    return replace(
        settings,
        static_memory=static,
        reserved_memory=tuple((*key, size) for key, size in sorted(by_node.items())),
        reserved_bytes=_reserved(config, "memory"),
        eviction_bytes=0 if share else quantity.whole(threshold),
        eviction_percent=amount / 1000 % 100 if share else 0,  # 100% turns the threshold off
    )


def _reserved(config: _Config, resource: str) -> int:
    total = 0
    for field, amounts in (
        ("kubeReserved", config.kube_reserved),
        ("systemReserved", config.system_reserved),
    ):
        if others := amounts.keys() - set(_RESERVABLE):
            raise InputError(f"{field}: {min(others)!r} is not one of {', '.join(_RESERVABLE)}")
        if config.reserved_system_cpus:  # the list replaces any quantity, unread
            amounts = amounts | {"cpu": "0"}
        total += quantity.in_milli(amounts, field).get(resource, 0)
    return quantity.amounts({resource: total})[resource]


def _one_of(value: str, *choices: T) -> T:
    """The first choice is the default."""
    for choice in choices:
        if value in (choice, ""):
            return choice
    raise InputError(f"{value!r} is not one of {', '.join(choices)}")


def _is_on(option: str, value: str) -> bool:
    if value not in _TRUE + _FALSE:
        raise InputError(f'{option} must be "true" or "false", not {value!r}')
    return value in _TRUE


def _unknown(options: dict[str, str], known: dict[str, str], config: _Config) -> tuple[str, ...]:
    """The options that we do not know, having checked the gates of those that we do."""
    for option in options:
        if (gate := known.get(option)) and not (config.running or _gate_is_on(config, gate)):
            raise InputError(f"{option} needs the feature gate {gate}")
    return tuple(option for option in options if option not in known)


def _gate_is_on(config: _Config, gate: str) -> bool:
    alpha, gates = gate == _ALPHA, config.feature_gates
    return gates.get(gate, gates.get("AllAlpha" if alpha else "AllBeta", not alpha))


def _doubtful_gates(config: _Config) -> Iterator[str]:
    for gate in sorted(config.feature_gates.keys() - KNOWN_GATES):
        yield f"feature gate {gate} is unknown, and ignored"
    if not _gate_is_on(config, "PodLevelResources"):
        yield "feature gate PodLevelResources is off, but pods are judged as if it were on"
