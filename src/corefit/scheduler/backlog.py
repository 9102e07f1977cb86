"""The engine's queue, with a clock: back-off, and a retry for what no event announces."""

import heapq
import math
from collections.abc import Iterable

from corefit.engine.facts import Topic
from corefit.engine.queue import Queue
from corefit.scheduler.ticket import Ticket

RETRY_ANYWAY = 300
_TICKS_A_SECOND = 10


class Backlog:
    """A moment is a topic like any other: it is in the news once it has come."""

    def __init__(self, first_backoff: float, longest_backoff: float) -> None:
        self.tickets: dict[str, Ticket] = {}
        self.waiting: set[Ticket] = set()  # tried, and not yet tried again
        self._first_backoff, self._longest_backoff = first_backoff, longest_backoff
        self._queue = Queue()
        self._alarms: list[int] = []
        self._alarms_set: set[int] = set()

    def holds(self, ticket: Ticket) -> bool:
        return self.tickets.get(ticket.pod.key) is ticket

    def add(self, ticket: Ticket) -> None:
        """A new or changed pod is tried at once."""
        self.tickets[ticket.pod.key] = ticket
        self.waiting.discard(ticket)
        ticket.not_before = 0
        self._queue.add(ticket.pod)

    def remove(self, key: str) -> Ticket | None:
        if ticket := self.tickets.pop(key, None):
            self.excuse(ticket)
        return ticket

    def excuse(self, ticket: Ticket) -> None:
        """Take the pod out of the queue, but keep its ticket."""
        self.waiting.discard(ticket)
        self._queue.remove(ticket.pod.key)

    def wake(self, news: Iterable[Topic]) -> None:
        self._queue.wake(news)

    def pop(self, now: float) -> Ticket | None:
        """The next pod to try. Follow with `add`, `excuse`, `park` or `hold`."""
        while self._alarms and self._alarms[0] <= now * _TICKS_A_SECOND:
            self._alarms_set.remove(tick := heapq.heappop(self._alarms))
            self._queue.wake([tick])
        while pod := self._queue.pop():
            ticket = self.tickets[pod.key]
            if ticket.not_before <= now:
                return ticket
            self._wait(ticket, ticket.not_before)
        return None

    def park(self, ticket: Ticket, helped_by: Iterable[Topic], now: float, alone: bool) -> None:
        """The pod did not fit. It is tried again when that may have changed."""
        self._back_off(ticket, now)
        ticket.alone = alone
        self._wait(ticket, now + RETRY_ANYWAY, helped_by)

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
        self.waiting.add(ticket)

    def _wait(self, ticket: Ticket, until: float, helped_by: Iterable[Topic] = ()) -> None:
        tick = math.ceil(until * _TICKS_A_SECOND)
        if tick not in self._alarms_set:
            self._alarms_set.add(tick)
            heapq.heappush(self._alarms, tick)
        self._queue.park(ticket.pod, frozenset((tick, *helped_by)), ticket.alone)
