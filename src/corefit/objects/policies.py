"""The small objects that give pods their defaults, their peers and their protection."""

from typing import Annotated, ClassVar

from msgspec import Meta, field

from corefit.objects import quantity
from corefit.objects.constraints import Toleration
from corefit.objects.meta import Fields, Global, Int32, Namespaced
from corefit.objects.quantity import Quantity
from corefit.objects.selectors import LabelSelector

_Percentage = Annotated[str, Meta(pattern="^[0-9]{1,3}%$")]


class Namespace(Global, frozen=True):
    kind: ClassVar[str] = "Namespace"


class _ServiceSpec(Fields, frozen=True):
    selector: dict[str, str] = {}


class Service(Namespaced, frozen=True):
    kind: ClassVar[str] = "Service"
    spec: _ServiceSpec = field(default_factory=_ServiceSpec)


class _BudgetSpec(Fields, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | _Percentage | None = None
    max_unavailable: int | _Percentage | None = None


class BudgetStatus(Fields, frozen=True):
    disruptions_allowed: int | None = None  # none until its controller has seen it
    disrupted_pods: dict[str, str] = {}


class Budget(Namespaced, frozen=True):
    kind: ClassVar[str] = "PodDisruptionBudget"
    spec: _BudgetSpec = _BudgetSpec()
    status: BudgetStatus = field(default_factory=BudgetStatus)


class PriorityClass(Global, frozen=True):
    kind: ClassVar[str] = "PriorityClass"
    value: Int32 = 0
    global_default: bool = False
    preemption_policy: str = ""


class _Overhead(Fields, frozen=True):
    pod_fixed: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        quantity.in_milli(self.pod_fixed, "podFixed")


class _Scheduling(Fields, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Global, frozen=True):
    kind: ClassVar[str] = "RuntimeClass"
    overhead: _Overhead = field(default_factory=_Overhead)
    scheduling: _Scheduling = field(default_factory=_Scheduling)


class _LimitRangeItem(Fields, frozen=True):
    type: str = ""
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        for name in ("min", "max", "default", "default_request"):
            quantity.in_milli(getattr(self, name), name.replace("_r", "R"))


class _LimitRangeSpec(Fields, frozen=True):
    limits: tuple[_LimitRangeItem, ...] = ()


class LimitRange(Namespaced, frozen=True):
    kind: ClassVar[str] = "LimitRange"
    spec: _LimitRangeSpec = _LimitRangeSpec()
