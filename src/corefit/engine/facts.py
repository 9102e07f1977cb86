"""The objects that are neither nodes nor pods, and who has read which.

Nothing is invalidated by hand. While a shape is built, each topic that it reads is noted with the
version that it had, and the shape holds for as long as those versions do.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import Any, TypeAlias, TypeVar

from corefit.objects.meta import ApiObject

T = TypeVar("T", bound=ApiObject)
Topic: TypeAlias = Hashable
Reads: TypeAlias = dict[Topic, int]

NODES = "a node changed"
ROOM = "a pod left a node, or a ledger changed"
TAKEN = "CPUs were taken"


class Facts:
    def __init__(self) -> None:
        self.clock = 0  # moves whenever any topic does
        self.reads: Reads = {}  # whoever wants to know what is read puts an empty one here
        self.news: set[Topic] = set()  # what has happened that could help a waiting pod
        self._versions: dict[Topic, int] = {}
        self._objects: defaultdict[tuple[str, str], dict[str, Any]] = defaultdict(dict)

    def read(self, topic: Topic) -> None:
        self.reads[topic] = self._versions.get(topic, 0)

    def change(self, topic: Topic, *, gone: bool = False, helpful: bool = True) -> None:
        self.clock += 1
        self._versions[topic] = self.clock
        if gone:
            del self._versions[topic]
        if helpful:
            self.news.add(topic)

    def hold(self, reads: Mapping[Topic, int]) -> bool:
        return all(self._versions.get(topic, 0) == seen for topic, seen in reads.items())

    def get(self, kind: type[T], key: str) -> T | None:
        self.read((kind.kind, key))
        return self.peek(kind, key)

    def peek(self, kind: type[T], key: str) -> T | None:
        """Like `get`, for a reader whose result is not cached."""
        return self._objects.get(_shelf(kind.kind, key), {}).get(key)

    def all(self, kind: type[T], namespace: str = "") -> Collection[T]:
        self.read((kind.kind, namespace, "*"))
        return self._objects.get((kind.kind, namespace), {}).values()

    def store(self, kind: str, key: str, new: ApiObject | None) -> ApiObject | None:
        """Put or, with None, delete an object. Returns what was there."""
        shelf = _shelf(kind, key)
        objects = self._objects[shelf]
        old: ApiObject | None = objects.get(key)
        if new is None:
            objects.pop(key, None)
        else:
            objects[key] = new
        if new != old:
            self.change((kind, key), gone=new is None)
            self.change((*shelf, "*"), gone=not objects)
        if not objects:
            del self._objects[shelf]
        return old


def _shelf(kind: str, key: str) -> tuple[str, str]:
    return kind, key.rpartition("/")[0]
