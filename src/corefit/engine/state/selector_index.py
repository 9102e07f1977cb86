"""Which selectors could match a pod, found without trying them all."""

from collections.abc import Callable, Collection, Hashable
from typing import Generic, TypeAlias, TypeVar

from corefit.objects.pod import Pod
from corefit.objects.selectors import Selector

Item = TypeVar("Item", bound=Hashable)
Label: TypeAlias = tuple[str, str]
# A namespace and a label that a pod must have to match some selector. None stands for any.
Anchor: TypeAlias = tuple[str | None, Label | None]

_MOST_NAMESPACES = 8  # A selector with more is filed as if it had all.


def anchors_of(pod: Pod) -> list[Anchor]:
    labels = None, *pod.labels.items()
    return [(namespace, label) for namespace in (pod.namespace, None) for label in labels]


class SelectorIndex(Generic[Item]):
    """Each item is filed under the rarest label that its selector demands.

    Charts put the same `component: server` on thousands of workloads, so the first will not do.
    """

    def __init__(self, pods_at: Callable[[Anchor], int] = lambda _: 0) -> None:
        self.anchors: dict[Item, list[Anchor]] = {}
        self._filed: dict[Anchor, dict[Item, None]] = {}
        self._pods_at = pods_at

    def add(
        self, item: Item, namespaces: Collection[str] | None, selector: Selector
    ) -> list[Anchor]:
        few = namespaces is not None and len(namespaces) <= _MOST_NAMESPACES
        spaces: Collection[str | None] = namespaces if few and namespaces is not None else (None,)
        choices: list[list[Anchor]] = [
            [(space, (each.key, value)) for space in spaces for value in {*each.values}]
            for each in selector
            if each.operator == "In"
        ] or [[(space, None) for space in spaces]]
        self.anchors[item] = chosen = (
            min(choices, key=self._crowding) if choices[1:] else choices[0]
        )
        for anchor in chosen:
            self._filed.setdefault(anchor, {})[item] = None
        return chosen

    def remove(self, item: Item) -> list[Anchor]:
        for anchor in (anchors := self.anchors.pop(item)):
            del self._filed[anchor][item]
            if not self._filed[anchor]:
                del self._filed[anchor]
        return anchors

    def is_empty_at(self, anchor: Anchor) -> bool:
        return anchor not in self._filed

    def near(self, pod: Pod) -> list[Item]:
        """Every item whose selector matches the pod, and perhaps a few more."""
        filed = self._filed
        return [item for a in anchors_of(pod) if a in filed for item in filed[a]] if filed else []

    def _crowding(self, anchors: list[Anchor]) -> int:
        return sum([len(self._filed.get(each, ())) + self._pods_at(each) for each in anchors])
