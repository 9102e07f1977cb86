"""The engine's queue, with a clock: back-off, and a retry for what no event announces."""

import heapq
import math
from collections.abc import Iterable
from itertools import takewhile

from corefit.engine.facts import Topic
from corefit.engine.queue import Queue
from corefit.engine.shapes import shape_key
from corefit.scheduler.ticket import Ticket

RETRY_ANYWAY = 300
_TICKS_A_SECOND = 10


class Backlog:
    """A moment is a topic like any other: it is in the news once it has come."""

    def __init__(self, first_backoff: float, longest_backoff: float) -> None:
        self.tickets: dict[str, Ticket] = {}
        self.waiting: dict[Ticket, float] = {}  # when each was last tried, the earliest first
        self._first_backoff, self._longest_backoff = first_backoff, longest_backoff
        self._queue = Queue()
        self._alarms: list[int] = []
        self._alarms_set: set[int] = set()

    def holds(self, ticket: Ticket) -> bool:
        return self.tickets.get(ticket.pod.key) is ticket

    def add(self, ticket: Ticket) -> None:
        """A new or changed pod is tried at once."""
        self.tickets[ticket.pod.key] = ticket
        self.waiting.pop(ticket, None)
        ticket.not_before = 0
        self._queue.add(ticket.pod)

    def remove(self, key: str) -> Ticket | None:
        if ticket := self.tickets.pop(key, None):
            self.excuse(ticket)
        return ticket

    def excuse(self, ticket: Ticket) -> None:
        """Take the pod out of the queue, but keep its ticket."""
        self.waiting.pop(ticket, None)
        self._queue.remove(ticket.pod.key)

    def wake(self, news: Iterable[Topic]) -> None:
        self._queue.wake(news)

    def retry_overdue(self, now: float) -> None:
        for ticket in takewhile(lambda t: self.waiting[t] + RETRY_ANYWAY <= now, self.waiting):
            if ticket.not_before <= now:
                self._queue.retry(ticket.pod.key)

    def misaligned(self) -> int:
        """Of like pods only the first is woken, so the one tried last speaks for them all."""
        shapes = [each if each.alone else shape_key(each.pod) for each in self.waiting]
        latest = {shape: each.misaligned for shape, each in zip(shapes, self.waiting, strict=True)}
        return sum(latest[shape] for shape in shapes)

    def pop(self, now: float) -> Ticket | None:
        """The next pod to try. Follow with `add`, `excuse`, `park` or `hold`."""
        while self._alarms and self._alarms[0] <= now * _TICKS_A_SECOND:
            self._alarms_set.remove(tick := heapq.heappop(self._alarms))
            self._queue.wake([tick])
        while pod := self._queue.pop():
            ticket = self.tickets[pod.key]
            if ticket.not_before <= now:
                return ticket
            self._wait_out_backoff(ticket)
        return None

    def park(self, ticket: Ticket, helped_by: frozenset[Topic], now: float, alone: bool) -> None:
        """The pod did not fit. It is tried again when that may have changed."""
        self._back_off(ticket, now)
        ticket.alone = alone
        self._queue.park(ticket.pod, helped_by, alone)

    def hold(self, ticket: Ticket, now: float, until: float = 0) -> None:
        """The attempt went wrong. The pod is tried again after its back-off, and no sooner."""
        self._queue.add(ticket.pod)
        self._back_off(ticket, now)
        ticket.not_before = max(ticket.not_before, until)
        ticket.alone = True

    def _back_off(self, ticket: Ticket, now: float) -> None:
        pause = self._first_backoff * 2 ** min(ticket.failures, 30)
        ticket.not_before = now + min(pause, self._longest_backoff)
        ticket.failures += 1
        self.waiting.pop(ticket, None)
        self.waiting[ticket] = now

    def _wait_out_backoff(self, ticket: Ticket) -> None:
        tick = math.ceil(ticket.not_before * _TICKS_A_SECOND)
        if tick not in self._alarms_set:
            self._alarms_set.add(tick)
            heapq.heappush(self._alarms, tick)
        self._queue.park(ticket.pod, frozenset([tick]), ticket.alone)
