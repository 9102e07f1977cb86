"""Label selectors and node selectors."""

import re
from collections.abc import Mapping
from typing import TypeAlias

from corefit.objects.meta import Fields

Labels: TypeAlias = Mapping[str, str]

LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
NODE_OPERATORS = (*LABEL_OPERATORS, "Gt", "Lt")

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(Fields, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def admits(self, value: str | None) -> bool:
        """Whether a label's value will do. None stands for a missing label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value and len(self.values) == 1:
                if _INTEGER.fullmatch(value) and _INTEGER.fullmatch(self.values[0]):
                    excess = int(value) - int(self.values[0])
                    return excess > 0 if self.operator == "Gt" else excess < 0
        return False


# All must hold, so the empty selector matches everything.
Selector: TypeAlias = tuple[Requirement, ...]


def matches(selector: Selector, labels: Labels) -> bool:
    for each in selector:  # noqa: SIM110, as a plain loop takes a third of the time of `all`.
        if not each.admits(labels.get(each.key)):
            return False
    return True


def equal_to(labels: Labels) -> Selector:
    return tuple([Requirement(key, "In", (value,)) for key, value in labels.items()])


def same_as(labels: Labels, keys: tuple[str, ...], operator: str = "In") -> Selector:
    """Ask for the values that `labels` has under `keys`, as `matchLabelKeys` does."""
    return tuple(Requirement(key, operator, (labels[key],)) for key in keys if key in labels)


class LabelSelector(Fields, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: Selector = ()

    @property
    def requirements(self) -> Selector:
        return equal_to(self.match_labels) + self.match_expressions

    def matches(self, labels: Labels) -> bool:
        return matches(self.requirements, labels)


class NodeTerm(Fields, frozen=True):
    """Unlike a label selector, an empty term matches nothing."""

    match_expressions: Selector = ()
    match_fields: Selector = ()

    def matches(self, name: str, labels: Labels) -> bool:
        return (
            bool(self.match_expressions or self.match_fields)
            and matches(self.match_expressions, labels)
            and matches(self.match_fields, {"metadata.name": name})
        )


class NodeSelector(Fields, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] = ()

    def matches(self, name: str, labels: Labels) -> bool:
        return any(term.matches(name, labels) for term in self.node_selector_terms)
