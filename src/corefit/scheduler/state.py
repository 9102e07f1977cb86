"""All that the scheduler knows. `intake` brings it up to date, and `cycle` decides from it."""

from dataclasses import dataclass, field

from corefit.engine.config import SchedulerConfig
from corefit.engine.facts import ROOM
from corefit.scheduler.backlog import Backlog
from corefit.scheduler.metrics import Metrics
from corefit.scheduler.nominations import Nominations
from corefit.scheduler.profiles import Profiled
from corefit.scheduler.rejections import Rejections
from corefit.scheduler.reports import Reports
from corefit.scheduler.ticket import Ticket, Verdict


@dataclass(slots=True)
class Documents:
    """Objects as the API server sent them. Each kind is kept only if an extender needs it."""

    pending: bool = False
    bound: bool = False
    nodes: bool = False
    of_pod: dict[str, bytes] = field(default_factory=dict)
    of_node: dict[str, bytes] = field(default_factory=dict)


class State:
    def __init__(self, config: SchedulerConfig) -> None:
        self.profiles = config.profiles
        self.engine = engine = Profiled(config.profiles)
        self.backlog = Backlog(config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds)
        self.nominations = Nominations(engine)
        self.rejections = Rejections()
        self.reports = Reports(engine)
        self.metrics = Metrics(engine, self.backlog)
        self.complete = False  # whether the whole cluster has been seen
        self.uncounted: dict[str, str] = {}  # the node of each bound pod that cannot be read
        self.unshown: dict[Ticket, None] = {}  # pods whose status lags our verdict, in order
        whole = [each for each in config.extenders if not each.node_cache_capable]
        self.documents = Documents(
            bool(config.extenders), any(each.preempt_verb for each in whole), bool(whole)
        )

    def judge(self, ticket: Ticket, verdict: Verdict) -> None:
        ticket.verdict, ticket.misaligned = verdict, False
        self.nominations.set(ticket.pod, verdict.nominated)
        self.compare(ticket)

    def compare(self, ticket: Ticket) -> None:
        if ticket.verdict in (None, ticket.shown):
            self.unshown.pop(ticket, None)
        else:
            self.unshown[ticket] = None

    def forget_verdicts(self) -> None:
        """Another leader may have overruled them, so every waiting pod is judged afresh."""
        self.unshown.clear()
        for ticket in self.backlog.tickets.values():
            if not ticket.node:
                ticket.verdict = None
                self.nominations.drop(ticket.pod.key)  # and with it, the victims that we chose
                self.nominations.set(ticket.pod, ticket.nominated)
                self.backlog.add(ticket)

    def announce_room(self) -> None:
        """As news, which keeps until the turn under way has ended and its pod can hear it."""
        self.engine.cluster.facts.news.add(ROOM)

    def reopen(self, node: str) -> None:
        if self.rejections.reopen(node):
            self.announce_room()

    def refresh(self) -> None:
        for node in self.reports.refresh(self.nominations.all):
            self.reopen(node)

    def expire(self, now: float) -> None:
        """To be called about once a second, between turns."""
        self.rejections.expire(now)
        if self.reports.expire(now):
            self.announce_room()
        self.refresh()
        self.backlog.retry_overdue(now)
        self.backlog.wake(self.engine.news())
