"""Koordinator's burst settings, and their layers: the cluster's, the node's, then the pod's."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self, TypeAlias

import msgspec
from msgspec import Meta, Struct

from corefit import documents
from corefit.errors import InputError, within
from corefit.objects.selectors import LABEL_OPERATORS, LabelSelector

BurstPolicy: TypeAlias = Literal["none", "cpuBurstOnly", "cfsQuotaBurstOnly", "auto"]

# The first of these that a pod has is the one that counts.
ANNOTATIONS = ("corefit.dev/cpu-burst", "koordinator.sh/cpuBurst")

_INT32 = 2**31 - 1
_LONGEST = 512  # So many characters have room for every field, twice over.


class Overrides(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """One layer. What it leaves out comes from the layer below."""

    policy: BurstPolicy | None = None
    cpu_burst_percent: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    cfs_quota_burst_percent: Annotated[int, Meta(ge=100, le=_INT32)] | None = None
    cfs_quota_burst_period_seconds: Annotated[int, Meta(le=_INT32)] | None = None
    share_pool_threshold_percent: Annotated[int, Meta(ge=0, le=100)] | None = None


def read_overrides(text: str) -> Overrides:
    if len(text) > _LONGEST:
        raise InputError(f"longer than the limit of {_LONGEST} characters")
    return documents.decode(text.encode(errors="replace"), Overrides)


class Strategy(Struct, frozen=True):
    policy: BurstPolicy = "none"
    cpu_burst_percent: int = 1000
    cfs_quota_burst_percent: int = 300
    cfs_quota_burst_period_seconds: int = -1
    share_pool_threshold_percent: int = 50

    @property
    def bursts(self) -> bool:
        return self.policy in ("cpuBurstOnly", "auto")

    @property
    def scales(self) -> bool:
        return self.policy in ("cfsQuotaBurstOnly", "auto")

    @property
    def capacity(self) -> float | None:
        """The bucket's size, in seconds' use of the limit. None if there is no bucket."""
        seconds = self.cfs_quota_burst_period_seconds
        return None if seconds < 0 else seconds * (self.cfs_quota_burst_percent - 100) / 100

    def overridden(self, layer: Overrides | None) -> Self:
        given = {name: getattr(layer, name, None) for name in self.__struct_fields__}
        return msgspec.structs.replace(self, **{k: v for k, v in given.items() if v is not None})

    def narrowed(self, layer: Overrides) -> "Strategy":
        """What a pod that asks for `layer` gets on a node with this strategy: never more."""
        asked = self.overridden(layer)
        # Of two different policies, `auto` holds the other one; any other two share nothing.
        policies = {self.policy, asked.policy} - {"auto"} or {"auto"}
        buckets = (s.cfs_quota_burst_period_seconds for s in (self, asked))
        return Strategy(
            policies.pop() if len(policies) == 1 else "none",
            min(self.cpu_burst_percent, asked.cpu_burst_percent),
            min(self.cfs_quota_burst_percent, asked.cfs_quota_burst_percent),
            min((seconds for seconds in buckets if seconds >= 0), default=-1),
            self.share_pool_threshold_percent,
        )

    def for_pod(self, annotations: Mapping[str, str]) -> "Strategy":
        for name in ANNOTATIONS:
            if name in annotations:
                with within(f"annotation {name}"):
                    return self.narrowed(read_overrides(annotations[name]))
        return self


class StrictSelector(LabelSelector, frozen=True, forbid_unknown_fields=True):
    """Strict, because a misspelt selector would be an empty one and turn burst on everywhere."""

    def __post_init__(self) -> None:
        if any(each.operator not in LABEL_OPERATORS for each in self.match_expressions):
            raise ValueError(f"the operators are {', '.join(LABEL_OPERATORS)}")


class NodeOverrides(Overrides, frozen=True):
    name: str | None = None
    # A missing selector matches no node, and an empty one matches all.
    node_selector: StrictSelector | None = None


class BurstConfig(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Koordinator's `cpu-burst-config`. The default leaves burst off."""

    cluster_strategy: Overrides | None = None
    node_strategies: tuple[NodeOverrides, ...] | None = None

    def for_node(self, labels: Mapping[str, str]) -> Strategy:
        matching = (
            layer
            for layer in self.node_strategies or ()
            if layer.node_selector is not None and layer.node_selector.matches(labels)
        )
        return Strategy().overridden(self.cluster_strategy).overridden(next(matching, None))


def read_config(section: bytes | msgspec.Raw) -> BurstConfig:
    """From JSON: the object, a string that holds it as Koordinator's ConfigMap does, or null."""
    found: BurstConfig | str | None = documents.decode(section, BurstConfig | str | None)  # type: ignore[arg-type]
    return (
        documents.decode(found.encode(), BurstConfig)
        if isinstance(found, str)
        else found or BurstConfig()
    )
