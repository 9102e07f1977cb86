"""Play one scenario three ways: as Kubernetes would, with our scheduler, and with cachefit too."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from msgspec.structs import replace

from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Refusal
from corefit.allocator.policies import policy_for
from corefit.allocator.settings import PolicyName
from corefit.engine.core import Engine
from corefit.engine.decisions import Placement, Unplaced
from corefit.engine.host import Host
from corefit.engine.profile import Profile
from corefit.engine.replay import replayed, start_order
from corefit.engine.rules.require import Require
from corefit.nrt.read import names_cpus
from corefit.objects.meta import WatchEvent
from corefit.objects.pod import REQUIRE, Pod
from corefit.planner.drain import unbound
from corefit.planner.plan import Outcome, Planner
from corefit.planner.progress import Progress, silently
from corefit.planner.run import Run, concluded
from corefit.planner.scenario import Scenario
from corefit.planner.world import World, is_pending

Way: TypeAlias = Literal["stock", "scheduler", "cachefit"]
WAYS: dict[Way, str] = {
    "stock": "kube-scheduler picks the node, and the kubelet the CPUs",
    "scheduler": "corefit picks the node, and the same kubelet the CPUs",
    "cachefit": "corefit picks the node, and its agent the CPUs",
}

_NOW_PINNED = (
    "where cpuManagerPolicy is none, cachefit is assumed to pin what the static policy would, "
    "and to leave the reserved CPUs alone"
)
_NOW_STATIC = (
    "where cachefit runs already, the kubelet is assumed to run the static policy with the same "
    "settings, and one core reserved if none is"
)
_ONLY_COUNTED = "a node whose report does not name its CPUs keeps its kubelet under cachefit too"


def compare(
    scenario: Scenario, retry: bool = True, progress: Progress = silently
) -> dict[Way, Run]:
    scenario, runs = _afresh(scenario), {}
    for way in WAYS:
        policy: PolicyName = "cachefit" if way == "cachefit" else "kubelet"
        engine = _Blind(scenario.profile) if way == "stock" else _Under(policy, scenario.profile)
        world = World(scenario, engine)
        with progress(f"Placing pods: {way}", world.arrivals) as tick:
            outcomes = _Admitting(world, retry, tick).run()
        if isinstance(engine, _Blind):
            engine.reveal()
        runs[way] = concluded(outcomes, world)
    return runs


def _afresh(scenario: Scenario) -> Scenario:
    """Running pods arrive one by one in start order, and then those that were pending."""
    loaded, later = list[WatchEvent](), list[WatchEvent]()
    running, waiting = list[Pod](), list[Pod]()
    for change, each in scenario.events:
        if not isinstance(each, Pod) or each.tied_to_node:
            (loaded if change == "LOADED" else later).append(WatchEvent(change, each))
        elif change != "LOADED":
            later.append(WatchEvent(change, unbound(each)))
        else:
            (running if each.node else waiting).append(each)
    running.sort(key=lambda pod: (start_order(pod), pod.created))
    waiting.sort(key=lambda pod: -pod.priority)
    arrivals = [
        WatchEvent("ADDED", pod) for pod in map(unbound, running + waiting) if is_pending(pod)
    ]
    return scenario._replace(events=loaded + arrivals + later)


def _emptied(ledger: Ledger, name: PolicyName) -> Ledger:
    """The same machine and settings under this policy, with nothing held."""
    machine, settings = ledger.policy.machine, ledger.policy.settings
    if settings.policy == name:
        return Ledger.empty(ledger.policy)
    if not names_cpus(ledger):
        room = Ledger.empty(ledger.policy).room
        return Ledger(ledger.policy, room, {}, (*settings.assumptions, _ONLY_COUNTED))
    assumed: tuple[str, ...] = (_NOW_PINNED,) if settings.cpu_policy == "none" else ()
    if name == "kubelet":
        assumed = (_NOW_STATIC,)
        settings = replace(settings, reserved_cpus=ledger.policy.reserved or machine.cores[0])
    assumed = settings.assumptions + assumed
    settings = replace(settings, policy=name, cpu_policy="static", assumptions=assumed)
    return Ledger.empty(policy_for(machine, settings))


class _Under(Engine):
    """Every node runs one policy. What a report says is held there is not believed."""

    def __init__(self, policy: PolicyName, profile: Profile) -> None:
        super().__init__(profile)
        self._policy = policy

    def set_ledger(self, node: str, ledger: Ledger | None, reported: bool = False) -> None:
        old, new = self.cluster.named[node].ledger, ledger and _emptied(ledger, self._policy)
        if not (old and new and old.policy is new.policy):
            super().set_ledger(node, new)


class _Blind(Engine):
    """kube-scheduler. The ledgers are kept aside, where no decision can see them."""

    def __init__(self, profile: Profile) -> None:
        super().__init__(replace(profile, unfiltered=profile.unfiltered | {Require.name}))
        self.kubelets: dict[Host, Ledger] = {}
        self.cluster.on_pod.append(self._pod_moved)

    def set_ledger(self, node: str, ledger: Ledger | None, reported: bool = False) -> None:
        host = self.cluster.named[node]
        old, new = self.kubelets.pop(host, None), ledger and _emptied(ledger, "kubelet")
        if new:
            self.kubelets[host] = old if old and old.policy is new.policy else new
            for pod in sorted(host.pods.values(), key=start_order):
                self._pod_moved(pod, host, +1)

    def reveal(self) -> None:
        """For whoever reads the result, once all is decided."""
        for host in self.cluster.named.values():
            self.cluster.set_ledger(host, self.kubelets.get(host))

    def _pod_moved(self, pod: Pod, host: Host, sign: int) -> None:
        if ledger := self.kubelets.get(host):
            if sign > 0:
                self.kubelets[host] = replayed(ledger, pod, reported=False)
            elif pod.key not in self.cluster.located:
                self.kubelets[host] = ledger.release(pod.key)


class _Admitting(Planner):
    """After a blind choice of node, its kubelet has the last word. Victims lose their place."""

    def __init__(self, world: World, retry: bool, tick: Callable[[], None]) -> None:
        super().__init__(world, retry, tick)
        self._bound: dict[str, Outcome] = {}
        self._evicted: list[tuple[Outcome, Outcome]] = []  # each, and what became of it

    def run(self) -> list[Outcome]:
        outcomes = super().run()
        for victim, again in reversed(self._evicted):  # one made again may be a victim in turn
            victim.decision, victim.rejection = again.decision, again.rejection
        return outcomes

    def _preempt(self, outcome: Outcome) -> Placement | Unplaced | None:
        earlier, decision = len(outcome.victims), super()._preempt(outcome)
        successors = {each.pod.key: each for each in outcome.successors}
        gone = Unplaced(f"preempted by {outcome.pod.key}, and not made again", frozenset())
        for key in outcome.victims[earlier:]:
            if victim := self._bound.pop(key, None):
                self._evicted.append((victim, successors.get(key) or Outcome(victim.pod, gone)))
        return decision

    def bind(self, outcome: Outcome, placement: Placement) -> None:
        kubelets = self.engine.kubelets if isinstance(self.engine, _Blind) else {}
        host, demand = self.engine.cluster.named[placement.node], outcome.pod.spec.demand
        if ledger := kubelets.get(host):
            outcome.decision = placement._replace(ledger=ledger)
        if ledger and demand:
            offer = ledger.offer(demand._replace(require=None))
            if isinstance(offer, Refusal):
                outcome.rejection = offer
                kubelets[host] = ledger.after_rejection(offer.partial)
                return
            if isinstance(ledger.offer(demand), Refusal):
                broken = f"it runs, but not as {REQUIRE}: {demand.require} asks"
                offer = offer._replace(warnings=(*offer.warnings, broken))
            outcome.decision = placement._replace(ledger=ledger, offer=offer)
            kubelets[host] = ledger.commit(outcome.pod.key, offer)
        self._bound[outcome.pod.key] = outcome
        super().bind(outcome, placement)
