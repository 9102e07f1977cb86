"""Play a scenario, and place each pod that is pending in it."""

from collections.abc import Callable
from dataclasses import dataclass

from corefit.allocator.offer import Refusal
from corefit.engine.budgets import spend
from corefit.engine.decisions import Placement, Unplaced
from corefit.engine.queue import Queue
from corefit.objects.meta import Event
from corefit.objects.pod import Pod
from corefit.planner.world import World, is_pending

_UNTRIED = Unplaced("", frozenset())


@dataclass(slots=True)
class Outcome:
    pod: Pod
    decision: Placement | Unplaced = _UNTRIED
    victims: tuple[str, ...] = ()
    preempted_by: str = ""  # a pod that came later
    rejection: Refusal | None = None  # by the kubelet, when the node was chosen blind


class Planner:
    def __init__(
        self, world: World, retry: bool = True, tick: Callable[[], None] = lambda: None
    ) -> None:
        """`tick` is called once for each pod, when it is first tried."""
        self.world, self.engine = world, world.engine
        self.outcomes: list[Outcome] = []  # in the order of the input
        self._retry, self._tick = retry, tick
        self._current: dict[str, Outcome] = {}  # of the pods that still exist
        self._queue = Queue()

    def run(self) -> list[Outcome]:
        for pod in self.world.pending:
            self._arrive(pod)
        self._place_waiting()
        for event in self.world.later:
            if isinstance(event.object, Pod):
                self._pod_changed(event.type, event.object)
            else:
                self.world.apply(event)
            self._place_waiting()
        return self.outcomes

    def _arrive(self, pod: Pod) -> None:
        self._current[pod.key] = outcome = Outcome(pod)
        self.outcomes.append(outcome)
        self._queue.add(pod)

    def _pod_changed(self, change: str, pod: Pod) -> None:
        known = self._current.get(pod.key)
        if change == "DELETED" or pod.node or pod.finished or not known or known.pod.uid != pod.uid:
            self._current.pop(pod.key, None)
            self._queue.remove(pod.key)
            self.world.apply(Event(change, pod))
            if change != "DELETED" and is_pending(pod):
                self._arrive(pod)
        elif host := self.engine.cluster.located.get(pod.key):  # the input cannot know that
            self.engine.put(pod.replace(node=host.name))
        elif pod.terminating:
            self._queue.remove(pod.key)
        elif pod.key in self._queue.pods and pod != known.pod:
            known.pod = pod
            self._queue.add(pod)

    def _place_waiting(self) -> None:
        engine, queue = self.engine, self._queue
        queue.wake(engine.news())
        while pod := queue.pop():
            outcome = self._current[pod.key]
            if outcome.decision is _UNTRIED:
                self._tick()
            decision = engine.decide(pod)
            if isinstance(decision, Unplaced):
                decision = self._preempt(outcome) or decision
            outcome.decision = decision
            if isinstance(decision, Placement):
                self.bind(outcome, decision)
            if isinstance(decision, Unplaced) and self._retry:
                queue.park(pod, decision.helped_by)
            else:
                queue.remove(pod.key)
            queue.wake(engine.news())

    def bind(self, outcome: Outcome, placement: Placement) -> None:
        self.engine.commit(outcome.pod, placement)

    def _preempt(self, outcome: Outcome) -> Placement | Unplaced | None:
        if not (ways := self.engine.preemptions(outcome.pod)):
            return None
        for victim in ways[0].victims:
            spend(self.engine.cluster, victim)
            self.engine.delete(Pod.kind, victim.key)
            outcome.victims += (victim.key,)
            if placed := self._current.get(victim.key):
                placed.preempted_by = outcome.pod.key
        return self.engine.decide(outcome.pod.replace(nominated=ways[0].node))
