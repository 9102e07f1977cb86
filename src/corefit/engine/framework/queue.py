"""Pending pods: which is next, and which wait for what."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count

from corefit.engine.framework.rule import shape_key
from corefit.engine.state.store import Topic
from corefit.objects.gangs import Gang, gang_of
from corefit.objects.pod import Pod

_FIRST = -1 << 32  # beyond any priority


@dataclass(slots=True, eq=False)
class _Line:
    """Waiting pods of one shape. If the first still does not fit, neither do the rest."""

    shape: Hashable
    pods: dict[str, None] = field(default_factory=dict)
    helped_by: frozenset[Topic] = frozenset()


class Queue:
    """Pods come out by priority, and then in the order that they first went in.

    But the rest of a gang that is half bound goes before all, since its other half is idle.
    """

    def __init__(self, is_half_bound: Callable[[Pod], bool] = lambda pod: False) -> None:
        self.pods: dict[str, Pod] = {}
        self._is_half_bound = is_half_bound
        self._gangs: dict[str, Gang] = {}  # by the key of each pod that is in one
        self._members: dict[Gang, dict[str, Pod]] = {}
        self._places: dict[str, int] = {}
        self._next_place = count()
        self._heap: list[tuple[int, int, str]] = []
        self._ready: set[str] = set()
        self._lines: dict[Hashable, _Line] = {}
        self._line_of: dict[str, _Line] = {}
        self._listeners: defaultdict[Topic, set[_Line]] = defaultdict(set)

    def add(self, pod: Pod) -> None:
        """A new pod, or a changed one, gets a try of its own."""
        self._leave_line(pod.key)
        self.pods[pod.key] = pod
        self._places.setdefault(pod.key, next(self._next_place))
        if (gang := gang_of(pod)) != self._gangs.get(pod.key):
            self._leave_gang(pod.key)
        if gang:
            self._gangs[pod.key] = gang
            self._members.setdefault(gang, {})[pod.key] = pod
            self._ready.discard(pod.key)  # Its gang may have come to be half bound.
        self._make_ready(pod.key)

    def members(self, key: str) -> Collection[Pod]:
        """The queued members of the pod's gang, itself among them. None if it is in no gang."""
        return self._members[gang].values() if (gang := self._gangs.get(key)) else ()

    def pop(self) -> Pod | None:
        """The next pod to try. Follow with `remove` or `park`."""
        while self._heap:
            _, place, key = heapq.heappop(self._heap)
            if key in self._ready and self._places[key] == place:
                self._ready.remove(key)
                return self.pods[key]
        return None

    def remove(self, key: str) -> None:
        if self.pods.pop(key, None):
            self._ready.discard(key)
            self._leave_line(key)
            del self._places[key]
            if key in self._gangs:
                self._leave_gang(key)
            if len(self._heap) > 2 * len(self.pods):  # A standby replica never pops.
                live = [each for each in self._heap if self._places.get(each[2]) == each[1]]
                self._heap = sorted(set(live))

    def park(self, pod: Pod, helped_by: frozenset[Topic], alone: bool = False) -> None:
        """`alone` is for a pod whose fate may differ from that of others of its shape."""
        shape = pod.key if alone else (shape_key(pod), self._gangs.get(pod.key))
        if self._line_of.get(pod.key) is not self._lines.get(shape):
            self._leave_line(pod.key)
        line = self._line_of[pod.key] = self._lines.setdefault(shape, _Line(shape))
        line.pods[pod.key] = None
        self._listen(line, helped_by)
        # A gang's members are parked together, some before their turn.
        self._ready.discard(pod.key)

    def wake(self, news: Iterable[Topic]) -> None:
        for topic in news:
            for line in tuple(self._listeners.get(topic, ())):
                self._listen(line, frozenset())
                self._make_ready(next(iter(line.pods)))

    def retry(self, key: str) -> None:
        """Give a waiting pod a try of its own. It keeps its place in its line."""
        self._make_ready(key)

    def _make_ready(self, key: str) -> None:
        if key not in self._ready:
            self._ready.add(key)
            pod = self.pods[key]
            rank = _FIRST if key in self._gangs and self._is_half_bound(pod) else -pod.priority
            heapq.heappush(self._heap, (rank, self._places[key], key))

    def _leave_gang(self, key: str) -> None:
        if gang := self._gangs.pop(key, None):
            del self._members[gang][key]
            if not self._members[gang]:
                del self._members[gang]
            self.wake([gang])  # A gang of unstated size may fit without this member.

    def _leave_line(self, key: str) -> None:
        if line := self._line_of.pop(key, None):
            del line.pods[key]
            if not line.pods:
                self._listen(line, frozenset())
                del self._lines[line.shape]
            elif not line.helped_by:  # The line is awake, so the next pod has its turn.
                self._make_ready(next(iter(line.pods)))

    def _listen(self, line: _Line, topics: frozenset[Topic]) -> None:
        for topic in line.helped_by - topics:
            self._listeners[topic].remove(line)
            if not self._listeners[topic]:
                del self._listeners[topic]
        for topic in topics - line.helped_by:
            self._listeners[topic].add(line)
        line.helped_by = topics
