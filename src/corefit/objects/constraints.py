"""The parts of a pod's spec that say where it may go."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, field

from corefit.objects.meta import Fields
from corefit.objects.selectors import LabelSelector, NodeSelector, NodeTerm

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_Weight = Annotated[int, Meta(ge=1, le=100)]
_Positive = Annotated[int, Meta(ge=1, lt=2**31)]


class Taint(Fields, frozen=True):
    key: str
    effect: str
    value: str = ""


class Toleration(Fields, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        same_value = self.operator in ("", "Equal") and self.value == taint.value
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (same_value or self.operator == "Exists")
        )


def untolerated(
    taints: Iterable[Taint],
    tolerations: tuple[Toleration, ...],
    effects: tuple[str, ...] = ("NoSchedule", "NoExecute"),
) -> list[Taint]:
    return [
        taint
        for taint in taints
        if taint.effect in effects and not any(each.tolerates(taint) for each in tolerations)
    ]


class NodePreference(Fields, frozen=True):
    weight: _Weight
    preference: NodeTerm = NodeTerm()


class NodeAffinity(Fields, frozen=True):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[NodePreference, ...] = field(default=(), name=_PREFERRED)


class PodTerm(Fields, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None  # A missing selector matches no pod.
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PodPreference(Fields, frozen=True):
    weight: _Weight
    pod_affinity_term: PodTerm


class PodAffinity(Fields, frozen=True):
    required: tuple[PodTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[PodPreference, ...] = field(default=(), name=_PREFERRED)


class Affinity(Fields, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()

    @property
    def pod_terms(self) -> list[PodTerm]:
        """Every term about other pods, whether it attracts or repels, and is required or not."""
        both = self.pod_affinity, self.pod_anti_affinity
        preferred = [each.pod_affinity_term for affinity in both for each in affinity.preferred]
        return [*self.pod_affinity.required, *self.pod_anti_affinity.required, *preferred]


class SpreadConstraint(Fields, frozen=True):
    max_skew: _Positive
    topology_key: str
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    min_domains: _Positive = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()
