"""Read a KubeSchedulerConfiguration. A setting that we cannot honour is refused by name."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, field
from msgspec.structs import force_setattr

from corefit import documents
from corefit.engine.config.plugin_args import PluginConfig, Strict, settings
from corefit.engine.config.plugins import Plugins, PluginSet, Point
from corefit.engine.config.profile import Profile
from corefit.errors import InputError, within
from corefit.objects.containers import is_extended
from corefit.objects.meta import Fields

_KIND, _VERSION = "KubeSchedulerConfiguration", "kubescheduler.config.k8s.io/v1"
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PIECE = re.compile(rf"([0-9]{{1,18}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")


class Seconds(float):
    """A duration, written as Go writes one: `1m30s`."""


class TlsConfig(Strict, frozen=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""  # PEM, and preferred to the file
    key_data: bytes = b""
    ca_data: bytes = b""


class ManagedResource(Strict, frozen=True):
    name: str
    ignored_by_scheduler: bool = False

    def __post_init__(self) -> None:
        if not is_extended(self.name):
            raise InputError(f"{self.name} is not an extended resource")


class ExtenderConfig(Strict, frozen=True):
    url_prefix: str
    filter_verb: str = ""
    preempt_verb: str = ""
    prioritize_verb: str = ""
    weight: Annotated[int, Meta(ge=0, le=1_000_000)] = 0
    bind_verb: str = ""
    enable_https: bool = field(default=False, name="enableHTTPS")
    tls_config: TlsConfig | None = None
    http_timeout: Seconds = Seconds(0)  # 0 stands for the default of 5
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False

    def __post_init__(self) -> None:
        if self.prioritize_verb and not self.weight:
            raise InputError("an extender with a prioritizeVerb needs a positive weight")
        force_setattr(self, "http_timeout", self.http_timeout or Seconds(5))


class ClientConnection(Strict, frozen=True):
    kubeconfig: str | None = None
    qps: float | None = None
    burst: Annotated[int, Meta(ge=0)] | None = None
    accept_content_types: str | None = None
    content_type: str | None = None


class LeaderElection(Strict, frozen=True):
    leader_elect: bool | None = None
    lease_duration: Seconds | None = None
    renew_deadline: Seconds | None = None
    retry_period: Seconds | None = None
    resource_lock: Literal["", "leases"] | None = None
    resource_name: str | None = None
    resource_namespace: str | None = None


class SchedulerConfig(NamedTuple):
    profiles: dict[str, Profile]  # by scheduler name; "" for one that has none
    extenders: tuple[ExtenderConfig, ...] = ()
    client_connection: ClientConnection = ClientConnection()
    leader_election: LeaderElection = LeaderElection()
    pod_initial_backoff_seconds: int = 1
    pod_max_backoff_seconds: int = 10


class _Sampling(Strict, frozen=True):
    percentage_of_nodes_to_score: int = 0

    def __post_init__(self) -> None:
        if self.percentage_of_nodes_to_score not in (0, 100):
            raise InputError("percentageOfNodesToScore: corefit scores every node; give 100")


class _Profile(_Sampling, frozen=True):
    scheduler_name: str = ""
    plugins: dict[Point, PluginSet] = {}
    plugin_config: tuple[PluginConfig, ...] = ()


class _TypeMeta(Fields, frozen=True):
    kind: str = ""
    api_version: str = ""


class _Configuration(_Sampling, frozen=True):
    kind: str = ""
    api_version: str = ""
    profiles: tuple[_Profile, ...] = ()
    extenders: tuple[ExtenderConfig, ...] = ()
    client_connection: ClientConnection = ClientConnection()
    leader_election: LeaderElection = LeaderElection()
    pod_initial_backoff_seconds: Annotated[int, Meta(gt=0)] = 1
    pod_max_backoff_seconds: Annotated[int, Meta(gt=0)] = 10
    # These tune kube-scheduler's own process, and bear on no answer.
    parallelism: int = 16
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    delay_cache_until_active: bool = False


def parse_config(document: bytes) -> SchedulerConfig:
    """From the JSON of the one document."""
    head = documents.decode(document, _TypeMeta)
    if (head.kind, head.api_version) != (_KIND, _VERSION):
        found = f"kind {head.kind!r} of apiVersion {head.api_version!r}"
        raise InputError(f"expected kind {_KIND} of apiVersion {_VERSION}, found {found}")
    given = documents.decode(document, _Configuration, _seconds)
    _once("profiles: schedulerName", (each.scheduler_name for each in given.profiles))
    managed = [each for extender in given.extenders for each in extender.managed_resources]
    _once("extenders: managed resource", (each.name for each in managed))
    if sum(bool(each.bind_verb) for each in given.extenders) > 1:
        raise InputError("extenders: only one may have a bindVerb")
    ignored = [each.name for each in managed if each.ignored_by_scheduler]
    profiles = {}
    for index, profile in enumerate(given.profiles or [_Profile()]):
        with within(f"profiles[{index}]"):
            profiles[profile.scheduler_name] = _profile(profile, ignored)
    return SchedulerConfig(
        profiles,
        given.extenders,
        given.client_connection,
        given.leader_election,
        given.pod_initial_backoff_seconds,
        given.pod_max_backoff_seconds,
    )


def _profile(given: _Profile, left_to_extenders: list[str]) -> Profile:
    with within("plugins"):
        plugins = Plugins(given.plugins)
    _once("pluginConfig: name", (each.name for each in given.plugin_config))
    fields: dict[str, Any] = {}
    for each in given.plugin_config:
        with within(f"pluginConfig: {each.name}"):
            fields |= settings(each)
    if left_to_extenders:  # as in kube-scheduler, they replace ignoredResources, but not the groups
        groups = [name for name in fields.get("ignored_resources", ()) if "/" not in name]
        fields["ignored_resources"] = frozenset(groups + left_to_extenders)
    return Profile(
        weights=plugins.weights,
        unfiltered=plugins.off("filter"),
        deallocates=plugins.runs("DynamicResources", "postFilter"),
        preempts=plugins.runs("DefaultPreemption", "postFilter"),
        **fields,
    )


def _once(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{what} {name!r} is given {count} times")


def _seconds(_: type, text: object) -> Seconds:
    if not isinstance(text, str) or not text or (text != "0" and _PIECE.sub("", text)):
        raise InputError(f"{text!r} is not a duration such as 30s or 1m30s")
    return Seconds(sum(float(amount) * _UNITS[unit] for amount, unit in _PIECE.findall(text)))
