"""Play a scenario, and place each pod that is pending in it."""

from collections.abc import Callable
from dataclasses import dataclass

from corefit.allocator.offer import Refusal
from corefit.engine.budgets import spend
from corefit.engine.decisions import Placement, Unplaced
from corefit.engine.queue import Queue
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.objects.meta import WatchEvent
from corefit.objects.pod import Pod
from corefit.planner.world import World, is_pending

_UNTRIED = Unplaced("", frozenset())
_MADE_AGAIN = Unplaced("", frozenset())  # untried too, but not among the input's pods


@dataclass(slots=True)
class Outcome:
    pod: Pod
    decision: Placement | Unplaced = _UNTRIED
    victims: tuple[str, ...] = ()
    successors: tuple["Outcome", ...] = ()  # the pods that controllers make in the victims' place
    warnings: tuple[str, ...] = ()  # besides those of its offer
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
        self._starting: list[str] = []  # placed pods whose init containers are taken to run still
        self._after_init: dict[str, CpuSet] = {}  # by node: CPUs that such containers gave back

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
        self.outcomes.append(self._enqueue(Outcome(pod)))

    def _enqueue(self, outcome: Outcome) -> Outcome:
        self._current[outcome.pod.key] = outcome
        self._queue.add(outcome.pod)
        return outcome

    def _pod_changed(self, change: str, pod: Pod) -> None:
        known = self._current.get(pod.key)
        if change == "DELETED" or pod.node or pod.finished or not known or known.pod.uid != pod.uid:
            self._current.pop(pod.key, None)
            self._queue.remove(pod.key)
            self.world.apply(WatchEvent(change, pod))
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
            if isinstance(decision, Unplaced) and decision.misaligned and self._wait_for_inits():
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
        if not (offer := placement.offer):
            return
        if outcome.pod.spec.init_containers:
            self._starting.append(outcome.pod.key)
        if (lent := self._after_init.get(placement.node)) and (
            late := lent & cpuset.union(grant.cpus for grant in offer.grants)
        ):
            outcome.warnings += (f"it waits for an init container to free {cpuset.show(late)}",)

    def _wait_for_inits(self) -> bool:
        """Let the init containers of the pods placed so far end. Did that free anything?"""
        if not self._retry:
            return False
        freed = False
        while self._starting:
            host = self.engine.cluster.located.get(key := self._starting.pop())
            if host and (before := host.ledger):
                self.engine.end_init(key)
                if host.ledger and host.ledger.room != before.room:
                    cpus, freed = host.ledger.free & ~before.free, True
                    self._after_init[host.name] = self._after_init.get(host.name, 0) | cpus
        return freed

    def _preempt(self, outcome: Outcome) -> Placement | Unplaced | None:
        if not (ways := self.engine.preemptions(outcome.pod)):
            return None
        node, victims, violations = ways[0]
        if violations:
            outcome.warnings += (f"a disruption budget protects {violations:,} of its victims",)
        for victim in victims:
            spend(self.engine.cluster, victim)
            self.engine.delete(Pod.kind, victim.key)
            outcome.victims += (victim.key,)
            if placed := self._current.get(victim.key):
                placed.warnings += (f"it is later preempted by {outcome.pod.key}",)
            # A static pod is its kubelet's, and one that is ending has been replaced already.
            if victim.owner and victim.owner.kind != "Node" and not victim.terminating:
                again = victim.replace(node="", nominated="", phase="Pending", started="")
                outcome.successors += (self._enqueue(Outcome(again, _MADE_AGAIN)),)
        return self.engine.decide(outcome.pod.replace(nominated=node))
