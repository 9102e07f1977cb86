"""Play a scenario, and place each pod that is pending in it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from corefit.controllers.replicas import node_of
from corefit.engine import Bind, Decision, Preempt, Queue, Wait
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.objects.meta import WatchEvent
from corefit.objects.pod import Pod
from corefit.planner.cluster import SimulatedCluster, is_pending


@dataclass(slots=True)
class Outcome:
    pod: Pod
    decision: Bind | Wait | None = None  # none until it has been tried
    victims: tuple[str, ...] = ()
    successors: tuple["Outcome", ...] = ()  # the pods that controllers make in the victims' place
    warnings: tuple[str, ...] = ()  # besides those of its offer
    preempted_by: str = ""
    replacement: "Outcome | None" = None  # what its controller then made in its place

    @property
    def placed(self) -> bool:
        return isinstance(self.decision, Bind) and not self.decision.rejection


class Planner:
    """It stands in for the API server and the controllers: what is decided happens at once."""

    def __init__(
        self, cluster: SimulatedCluster, retry: bool = True, tick: Callable[[], None] = lambda: None
    ) -> None:
        """`tick` is called once for each pod, when it arrives."""
        self._cluster, self._engine = cluster, cluster.engine
        self._outcomes: list[Outcome] = []  # in the order of the input
        self._retry, self._tick = retry, tick
        self._current: dict[str, Outcome] = {}  # of the pods that still exist
        self._untried: set[str] = set()
        self._queue = Queue(cluster.engine.is_half_bound)
        self._starting: list[str] = []  # placed pods whose init containers are taken to run still
        self._after_init: dict[str, CpuSet] = {}  # by node: CPUs that such containers gave back

    def run(self) -> list[Outcome]:
        """Place the pods that are pending from the start, and then play what happens later."""
        pods = self._cluster.pending
        # A new node gets its daemons as it joins, wherever the input has their DaemonSets.
        order = sorted(range(len(pods)), key=lambda index: not self._joins_with_node(pods[index]))
        outcomes = dict(zip(order, self.place(pods[index] for index in order), strict=True))
        self._outcomes[: len(pods)] = (outcomes[index] for index in range(len(pods)))
        for event in self._cluster.later:
            self.apply(event)
        return self._outcomes

    def apply(self, *events: WatchEvent) -> None:
        """Let these happen together, and then place what can be placed."""
        for event in events:
            if isinstance(event.object, Pod):
                self._pod_changed(event.type, event.object)
            else:
                self._cluster.apply(event)
        self._place_waiting()

    def place(self, pods: Iterable[Pod]) -> list[Outcome]:
        outcomes = list(map(self._arrive, pods))
        self._place_waiting()
        return outcomes

    def end_inits(self) -> bool:
        """Let the init containers of the pods placed so far end. Did that free anything?"""
        engine, freed = self._engine, False
        while self._starting:
            if (pod := engine.pod(self._starting.pop())) and (before := engine.ledger(pod.node)):
                engine.end_init(pod.key)
                if (after := engine.ledger(pod.node)) and after.room != before.room:
                    cpus, freed = after.free & ~before.free, True
                    self._after_init[pod.node] = self._after_init.get(pod.node, 0) | cpus
        return freed

    def _joins_with_node(self, pod: Pod) -> bool:
        node = self._engine.node(node_of(pod)) if pod.tied_to_node else None
        return node is not None and node.made_up

    def _arrive(self, pod: Pod) -> Outcome:
        self._untried.add(pod.key)
        self._outcomes.append(outcome := self._enqueue(Outcome(pod)))
        return outcome

    def _enqueue(self, outcome: Outcome) -> Outcome:
        self._current[outcome.pod.key] = outcome
        self._queue.add(outcome.pod)
        return outcome

    def _pod_changed(self, change: str, pod: Pod) -> None:
        known = self._current.get(pod.key)
        if change == "DELETED" or pod.node or pod.finished or not known or known.pod.uid != pod.uid:
            self._current.pop(pod.key, None)
            self._queue.remove(pod.key)
            self._cluster.apply(WatchEvent(change, pod))
            if change != "DELETED" and is_pending(pod):
                self._arrive(pod)
        elif bound := self._engine.pod(pod.key):  # The input cannot know where we put it.
            annotations = pod.annotations | bound.annotations
            self._engine.put(pod.replace(node=bound.node, annotations=annotations))
        elif pod.terminating:
            self._queue.remove(pod.key)
            self._engine.delete(Pod.kind, pod.key)
        elif pod.key in self._queue.pods and pod != known.pod:
            known.pod = pod
            self._engine.put(pod)
            self._queue.add(pod)

    def _place_waiting(self) -> None:
        engine, queue = self._engine, self._queue
        queue.wake(engine.news())
        while pod := queue.pop():
            outcome = self._current[pod.key]
            if members := queue.members(pod.key):
                self._act_for_gang(outcome, engine.schedule_gang(outcome.pod, members))
            else:
                self._act(outcome, engine.schedule(outcome.pod))
            queue.wake(engine.news())

    def _act_for_gang(self, outcome: Outcome, decisions: list[Decision]) -> None:
        first = decisions[0]
        if not isinstance(first, Bind) and self._let_time_pass(outcome, _wait_of(first)):
            return self._queue.add(outcome.pod)
        for each in decisions:
            pod = each.pod if isinstance(each, Bind) else _wait_of(each).pod
            self._act(self._current[pod.key], each)
        return None

    def _act(self, outcome: Outcome, decision: Decision) -> None:
        engine, pod = self._engine, outcome.pod
        if pod.key in self._untried:
            self._untried.remove(pod.key)
            self._tick()
        if isinstance(decision, Bind):
            engine.commit(decision)
            self._queue.remove(pod.key)
            outcome.decision = decision
            return self._note_inits(outcome, decision) if decision.offer else None
        outcome.decision = wait = _wait_of(decision)
        if self._let_time_pass(outcome, wait) or (
            isinstance(decision, Preempt) and self._preempt(outcome, decision)
        ):
            return self._queue.add(outcome.pod)  # As live, a more urgent pod may take it first.
        engine.commit(wait)
        outcome.pod = pod.replace(nominated="") if pod.nominated else pod
        if self._retry or wait.untried:
            return self._queue.park(pod, wait.helped_by)
        return self._queue.remove(pod.key)

    def _let_time_pass(self, outcome: Outcome, wait: Wait) -> bool:
        """What a live scheduler would wait for happens at once. Was there any such thing?"""
        for victim in wait.leaving:
            self._engine.delete(Pod.kind, victim.key)
            self._note_eviction(outcome, victim)
        if wait.remedy:
            self._engine.put(wait.remedy)
            outcome.warnings += (
                f"{wait.remedy.kind} {wait.remedy.key} gives up what it has first",
            )
        return bool(
            wait.leaving or wait.remedy or (wait.refusals and self._retry and self.end_inits())
        )

    def _preempt(self, outcome: Outcome, preempt: Preempt) -> bool:
        """The evictions stand only if the pod then fits. A gang has been tried already."""
        engine, (node, victims, violations) = self._engine, preempt.candidate
        nominee = outcome.pod.replace(nominated=node)
        with engine.transaction() as transaction:
            outranked = engine.commit(preempt)
            for victim in victims:
                engine.evict(victim)
            if not (self._queue.members(nominee.key) or isinstance(engine.schedule(nominee), Bind)):
                return False
            transaction.keep()
        outcome.pod = nominee
        for other in filter(None, map(self._current.get, outranked)):
            other.pod = other.pod.replace(nominated="")
        if violations:
            outcome.warnings += (f"a disruption budget protects {violations:,} of its victims",)
        for victim in victims:
            self._note_eviction(outcome, victim)
        return True

    def _note_eviction(self, outcome: Outcome, victim: Pod) -> None:
        outcome.victims += (victim.key,)
        placed = self._current.get(victim.key) or Outcome(victim)
        placed.preempted_by = outcome.pod.key
        # A static pod is its kubelet's, and one that is ending has been replaced already.
        if victim.owner and victim.owner.kind != "Node" and not victim.terminating:
            again = victim.replace(node="", nominated="", phase="Pending", started="")
            placed.replacement = self._enqueue(Outcome(again))
            outcome.successors += (placed.replacement,)

    def _note_inits(self, outcome: Outcome, bind: Bind) -> None:
        if outcome.pod.spec.init_containers:
            self._starting.append(outcome.pod.key)
        if (lent := self._after_init.get(bind.node)) and bind.offer:
            late = lent & cpuset.union(grant.cpus for grant in bind.offer.grants)
            if late:
                outcome.warnings += (f"it waits for an init container to free {cpuset.show(late)}",)


def _wait_of(decision: Preempt | Wait) -> Wait:
    return decision.wait if isinstance(decision, Preempt) else decision


def pending_after(cluster: SimulatedCluster, pods: Iterable[Pod]) -> list[Pod]:
    """Place the pods as a plan would, and let their init containers end. Returns those left."""
    planner = Planner(cluster)
    outcomes = planner.place(pods)
    planner.end_inits()
    return [each.pod for each in outcomes if not each.placed]
