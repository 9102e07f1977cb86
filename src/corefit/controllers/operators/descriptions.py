"""What an operator's description gives, and the means to write one.

A description is a function from a custom object to the sets of like pods that its operator makes.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import msgspec

from corefit import documents
from corefit.objects import quantity
from corefit.objects.custom import CustomObject
from corefit.objects.gangs import VOLCANO_MINIMUM, VOLCANO_NAME
from corefit.objects.meta import ApiObject, Count
from corefit.objects.node import HOSTNAME, Node
from corefit.objects.pod import Pod
from corefit.objects.workloads import UpdateStrategy

T = TypeVar("T")
Json: TypeAlias = dict[str, Any]
# By its path, each mapping that a description has looked into, and the names that it asked for.
Lookups: TypeAlias = dict[str, tuple[Json, set[str]]]

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_PLACEMENT = (
    "affinity",
    "nodeSelector",
    "priorityClassName",
    "runtimeClassName",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
)
_ENDINGS = ("Complete", "Completed", "Succeeded", "Failed")


class NotPlanned(Exception):
    """The object may run pods, but we cannot tell which. The message says why."""


class OperatorPods(NamedTuple):
    name: str
    replicas: int
    template: Json
    labels: Mapping[str, str]  # the operator puts these on the set's pods, and on no others
    claims: Sequence[Json] = ()  # as a StatefulSet's volumeClaimTemplates
    # The name and the labels of the pod with an index, where that is not just `name-index`.
    identify: Callable[[int], tuple[str, dict[str, str]]] | None = None
    completes: bool = False  # a pod that has succeeded is not made again
    restarts: bool = True  # a change to the object replaces the pods that run
    strategy: UpdateStrategy | None = None  # if it replaces them as a Deployment does
    switches: bool = False  # old pods stay until every pod of the surge runs
    rollout_assumption: str = ""  # what that strategy leaves out
    paused: bool = False  # it runs its pods, but does not replace them
    memory_slack: int = 0  # the bytes by which a real pod may differ, and still be like these
    per_node: bool = False
    pod: Pod | None = None  # stands in for the template, where another workload has lent one
    omitted: str = ""  # why its pods are not planned, if they are not


class Subtree:
    """A place in an object's JSON. It knows its path, so that an error can name the field."""

    def __init__(self, value: Any, path: str = "", lookups: Lookups | None = None) -> None:
        self.value, self.path = value, path
        self._lookups = {} if lookups is None else lookups

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, path: str) -> "Subtree":
        """Follow a dotted path. What is missing or null gives a subtree that is false."""
        found = self
        for name in filter(None, path.split(".")):
            found = found.field(name)
        return found

    def field(self, name: str) -> "Subtree":
        fields = self.mapping()
        self._lookups.setdefault(self.path, (fields, set()))[1].add(name)
        return Subtree(fields.get(name), f"{self.path}.{name}".lstrip("."), self._lookups)

    def holding(self, value: Any) -> "Subtree":
        """The same place, once the operator has filled it in."""
        return Subtree(value, self.path, self._lookups)

    def __iter__(self) -> Iterator["Subtree"]:
        for number, each in enumerate(self.items()):
            yield Subtree(each, f"{self.path}[{number}]", self._lookups)

    def read(self, into: type[T], default: T) -> T:
        if self.value is None:
            return default
        return documents.decode(msgspec.json.encode(self.value), into, field=self.path)

    def mapping(self) -> Json:
        return self.value if isinstance(self.value, dict) else self.read(Json, {})

    def items(self) -> list[Any]:
        return [each for each in self.read(list[Any], []) if each is not None]

    def labels(self) -> dict[str, str]:
        return self.read(dict[str, str], {})

    def count(self, default: int = 1) -> int:
        return self.read(Count, default)

    def text(self, default: str = "") -> str:
        return self.read(str, "") or default

    def flag(self, default: bool = False) -> bool:
        return self.read(bool, default)

    def amounts(self) -> dict[str, int]:
        """A mapping of resources to quantities, in millicpus, bytes and pieces."""
        return quantity.amounts(quantity.in_milli(self.mapping(), self.path))


class Surroundings:
    """The rest of the input, which some operators consult."""

    def __init__(self, objects: Iterable[ApiObject]) -> None:
        self._objects = list(objects)
        self._keyed = {(each.kind, each.key): each for each in self._objects}
        self._custom: dict[str, dict[tuple[str, str], CustomObject]] = {}
        for each in self._objects:
            if isinstance(each, CustomObject):
                self._custom.setdefault(each.type, {})[each.namespace, each.name] = each
        nodes = [each for each in self._objects if isinstance(each, Node)]
        self.node_labels = {key for node in nodes for key in node.labels}
        self.node_resources = {name for node in nodes for name in node.allocatable}
        self._values: dict[str, set[tuple[str, str]]] = {}

    def get(self, kind: str, key: str) -> ApiObject | None:
        return self._keyed.get((kind, key))

    def custom(self, kind: str, name: str, namespace: str | None) -> Subtree:
        """The custom object of this name. One with no namespace is looked for in all."""
        known = self._custom.get(kind, {})
        if namespace is None:
            return Subtree(next((each.body for each in known.values() if each.name == name), None))
        return Subtree(found.body if (found := known.get((namespace, name))) else None)

    def all_custom(self, kind: str, namespace: str) -> list[Subtree]:
        known = self._custom.get(kind, {}).values()
        return [Subtree(each.body) for each in known if each.namespace == namespace]

    def label_values(self, key: str, namespace: str) -> list[str]:
        """The values that the pods of a namespace have for a label."""
        if key not in self._values:
            pods = (each for each in self._objects if isinstance(each, Pod) and key in each.labels)
            self._values[key] = {(pod.namespace, pod.labels[key]) for pod in pods}
        return sorted(value for where, value in self._values[key] if where == namespace)


Description: TypeAlias = Callable[[CustomObject, Subtree, Surroundings], Iterable[OperatorPods]]


def has_ended(job: Subtree) -> bool:
    return any(
        each["type"].value in _ENDINGS and each["status"].value == "True"
        for each in job["status.conditions"]
    )


def refuse_if_suspended(suspend: Subtree) -> None:
    if suspend.flag():
        raise NotPlanned("it is suspended")


def uncounted(custom: CustomObject, *counts: Subtree) -> str:
    """Why a set has no pods, if a manifest leaves out a number whose default is 0."""
    return "" if custom.metadata.uid or any(counts) else f"it states no {counts[0].path}"


def as_gang(
    sets: Iterable[OperatorPods], custom: CustomObject, minimum: int = 0
) -> list[OperatorPods]:
    """The operator would make a PodGroup, which is named here as Volcano's would be."""
    sets = list(sets)
    minimum = minimum or sum(pods.replicas for pods in sets if not pods.omitted)
    name = "-".join(filter(None, (custom.name, custom.metadata.uid)))
    marks = {"metadata": {"annotations": {VOLCANO_NAME: name, VOLCANO_MINIMUM: str(minimum)}}}
    return [pods._replace(template=merged(marks, pods.template)) for pods in sets]


def pod_template(subtree: Subtree) -> Json:
    if not subtree["spec.containers"].items():
        raise NotPlanned(f"it has no pod template at {subtree.path}")
    return subtree.mapping()


def placement(subtree: Subtree) -> Json:
    """Those of a mapping's fields that have the name and meaning of a pod's constraints."""
    return {name: subtree[name].value for name in _PLACEMENT if subtree[name]}


def container(name: str, resources: Subtree) -> Json:
    return {"name": name, "resources": resources.mapping()}


def helper(name: str, cpu: str, memory: str) -> Json:
    """A container that an operator adds, whose requests equal its limits."""
    return {"name": name, "resources": {"limits": {"cpu": cpu, "memory": memory}}}


def claim(name: str, size: Subtree, storage_class: Subtree) -> Json:
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size.value or 0}},
        "storageClassName": storage_class.value,
    }
    return {"metadata": {"name": name}, "spec": spec}


def merged(base: Json, more: Json) -> Json:
    """Mappings are merged at every depth, lists are joined, and otherwise the second wins."""
    result = dict(base)
    for name, value in more.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            result[name] = merged(base[name], value)
        elif isinstance(value, list) and isinstance(base.get(name), list):
            result[name] = base[name] + value
        elif value is not None:
            result[name] = value
    return result


def apart(labels: Mapping[str, str], key: str = HOSTNAME, required: bool = False) -> Json:
    """An affinity that keeps a pod away from those with these labels."""
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    wish = {"weight": 100, "podAffinityTerm": term}
    return {"podAntiAffinity": {REQUIRED: [term]} if required else {PREFERRED: [wish]}}


def on_nodes_with(template: Json, requirement: Json) -> Json:
    """Terms of node affinity are alternatives, so the requirement is added to each of them."""
    given = Subtree(template)[f"spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"]
    terms = [
        merged(t.mapping(), {"matchExpressions": [requirement]}) for t in given or Subtree([{}])
    ]
    spec = Subtree(template)["spec"]
    of_nodes = spec["affinity.nodeAffinity"].mapping() | {REQUIRED: {"nodeSelectorTerms": terms}}
    affinity = spec["affinity"].mapping() | {"nodeAffinity": of_nodes}
    return template | {"spec": spec.mapping() | {"affinity": affinity}}
