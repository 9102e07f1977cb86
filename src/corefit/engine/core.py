"""The engine: tell it what the cluster holds, ask where a pod should go, and commit the answer."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from corefit.allocator.ledger import Ledger
from corefit.engine import capacity
from corefit.engine.config.profile import Profile
from corefit.engine.explanation import Explanation
from corefit.engine.framework.cycle import Cycle
from corefit.engine.framework.decisions import Bind, Candidate, Decision, NodeVerdicts, Preempt
from corefit.engine.framework.ranking import CacheStats
from corefit.engine.gangs.attempt import VerdictsOf
from corefit.engine.gangs.pauses import Pausing, at_once
from corefit.engine.gangs.placing import Gangs
from corefit.engine.gangs.roster import Roster
from corefit.engine.objections import objection
from corefit.engine.pod_keeper import PodKeeper
from corefit.engine.preemption.search import Preemption
from corefit.engine.state.cluster import Cluster, Transaction
from corefit.engine.state.node_info import ABSENT, NodeInfo
from corefit.engine.state.nominations import Nominations
from corefit.engine.state.reservations import Reservation, Reservations
from corefit.engine.state.store import ROOM, Kind, Topic
from corefit.engine.topology.ledgers import Ledgers, Reporting, packed
from corefit.engine.topology.pinning import Topology
from corefit.engine.vacancy import Vacancies
from corefit.objects.gangs import Gang
from corefit.objects.kinds import NodeResourceTopology
from corefit.objects.meta import ApiObject
from corefit.objects.node import Node
from corefit.objects.pod import Pod


class Engine:
    def __init__(
        self,
        profiles: Profile | Mapping[str, Profile] | None = None,
        reporting: Reporting | None = None,
        cached: bool = True,
    ) -> None:
        """Of several profiles, a pod gets the one that it names, or else the first."""
        self.stats = CacheStats()
        # It is told of each bound pod that goes, and may `put` what controllers would then do.
        self.on_leaving: Callable[[Pod], None] = lambda pod: None
        self._cluster = cluster = Cluster()
        self._nominations, self._reservations = Nominations(cluster), Reservations(cluster)
        self._ledgers = Ledgers(cluster, self._nominations.all, reporting or Reporting())
        self._pods = PodKeeper(
            cluster,
            self._nominations,
            self._reservations,
            self._ledgers,
            lambda pod: self.on_leaving(pod),
        )
        if not isinstance(profiles, Mapping):
            profiles = {"": profiles or Profile()}
        self._roster = Roster(cluster, self._nominations.all)
        self._gangs = Gangs(self, self._cycle, self._roster)
        topology = Topology(cluster, cached)
        self._preemption = Preemption(cluster, self._roster, cached)
        self._cycles = {
            name: Cycle(profile, topology, self._nominations, self._preemption, self.stats, cached)
            for name, profile in profiles.items()
        }
        self._first_cycle = next(iter(self._cycles.values()))

    # Events go in.

    def put(self, new: ApiObject) -> None:
        """Add or update an object. A pod counts while it is bound or nominated, and unfinished."""
        if isinstance(new, Pod):
            self._pods.put(new)
        elif isinstance(new, Node):
            self._cluster.set_node(new.name, new)
        else:
            stored = packed(new) if isinstance(new, NodeResourceTopology) else new
            self._cluster.set_object(new.kind, new.key, stored)
            self._reservations.observe(new.kind, new.key, new)

    def delete(self, kind: str, key: str) -> None:
        if kind == Pod.kind:
            self._pods.delete(key)
        elif kind == Node.kind:
            self._cluster.set_node(key, ABSENT)
        else:
            self._cluster.set_object(kind, key, None)
            self._reservations.observe(kind, key, None)

    def set_ledger(self, node: str, ledger: Ledger | None) -> None:
        """Give a known node the ledger that holds while it has no usable report."""
        self._ledgers.give(node, ledger)

    def end_init(self, pod_key: str) -> None:
        """Free what a pod held only for its init containers, where its node's policy would."""
        if (info := self._cluster.located.get(pod_key)) and info.ledger:
            self._cluster.set_ledger(info.name, info.ledger.past_init(pod_key))

    def take_back(self, pod_key: str) -> None:
        """A pod was counted on a node, but never ran there, so later pods were mispredicted."""
        if info := self._cluster.located.get(pod_key):
            self._ledgers.read_again(info)
        self.delete(Pod.kind, pod_key)

    def evict(self, victim: Pod) -> None:
        """Delete a pod, and charge that to its disruption budgets as their controller would."""
        self._preemption.budgets.spend(victim)
        self.delete(Pod.kind, victim.key)

    def hold(self, holder: str, reservations: tuple[Reservation, ...]) -> None:
        """Keep reservations standing, even if their pods go, until the holder lets go."""
        self._reservations.reserve(holder, reservations)

    def let_go(self, holder: str) -> None:
        self._reservations.give_back(holder)

    def announce_room(self) -> None:
        """A node that the caller's verdicts had closed is open again."""
        self._cluster.store.news.add(ROOM)

    def news(self) -> set[Topic]:
        """What has happened since the last call that could help a waiting pod."""
        self._ledgers.refresh()
        news, self._cluster.store.news = self._cluster.store.news, set()
        return news

    # Decisions come out.

    def schedule(
        self, pod: Pod, verdicts: NodeVerdicts | None = None, effort: float = math.inf
    ) -> Decision:
        """What should become of a pending pod. Asking changes nothing.

        A search for victims raises `Unfinished` once it has spent the effort, which counts the sets
        of victims tried. Asking again takes it up where it left off.
        """
        return self._cycle(pod).schedule(pod, verdicts, effort)

    def schedule_gang(
        self, pod: Pod, pending: Collection[Pod], verdicts: VerdictsOf = lambda pod: None
    ) -> list[Decision]:
        """The same for a member of a gang, given all the members that are pending.

        There is a decision for the pod, and for each member whose fate is tied to it. Commit all
        of them in order, or none.
        """
        return at_once(self.search_for_gang(pod, pending, verdicts, math.inf))

    def search_for_gang(
        self, pod: Pod, pending: Collection[Pod], verdicts: VerdictsOf, effort: float
    ) -> Pausing[list[Decision]]:
        """The same, with a pause after each domain, and in each long search for victims."""
        return self._gangs.search(pod, pending, verdicts, effort)

    def schedule_new_gang(self, members: list[Pod]) -> list[Decision]:
        """As if the members were the whole of another gang, with the terms of their own."""
        return self._gangs.place_afresh(members)

    def commit(self, decision: Decision) -> Sequence[str]:
        """Act on a decision. Returns the keys of the pods that lose their nomination to it.

        A bound pod counts from now on, until it is deleted or taken back. A preempting pod is
        nominated, and its victims are for the caller to evict.
        """
        if isinstance(decision, Bind):
            self._pods.assume(decision)
            return ()
        if isinstance(decision, Preempt):
            pod, (node, victims, _) = decision.wait.pod, decision.candidate
            outranked = self._nominations.outranked(node, pod.priority)
            for key in outranked:
                self._nominations.drop(key)
            self._nominations.set(pod, node, frozenset(each.uid or each.key for each in victims))
            return outranked
        if not decision.leaving:
            self._nominations.drop(decision.pod.key)
        return ()

    def objection(self, bind: Bind) -> str:
        """Why a committed bind had better not be sent after all, if there is a reason."""
        return objection(self._cycle(bind.pod), bind)

    def transaction(self) -> Transaction:
        self._ledgers.refresh()
        return Transaction(self._cluster)

    # These questions change nothing either.

    def feasible(self, pod: Pod, verdicts: NodeVerdicts | None = None) -> list[str]:
        rows = self._cycle(pod).diagnose(pod, verdicts).feasible
        return [self._cluster.infos[row].name for row in rows.tolist()]

    def candidates(
        self, pod: Pod, verdicts: NodeVerdicts | None = None, effort: float = math.inf
    ) -> list[Candidate]:
        """Every way to make room for a pod that fits nowhere, the least harmful first."""
        return self._cycle(pod).candidates(pod, verdicts, effort)

    def explain(self, pod: Pod) -> Explanation:
        return Explanation(self._cycle(pod), pod)

    def remarks(self, pod: Pod) -> tuple[str, ...]:
        """What the rules assume of a pod, wherever it goes."""
        return self._cycle(pod).prepare(pod).remarks

    def is_crowded(self, pod: Pod) -> bool:
        """Whether a bound pod shares its node or zone with pods that it would rather avoid."""
        scores, info = self._cycle(pod).prepare(pod).scores, self._cluster.located[pod.key]
        return any(score.is_crowded(info) for _, _, score in scores)

    def running_with(self, pod: Pod) -> list[Pod]:
        """The members of the pod's gang that are on nodes."""
        return self._roster.running(gang) if (gang := self.gang_of(pod)) else []

    def gang_of(self, pod: Pod) -> Gang | None:
        """The pod's gang, if its scheduler would heed it."""
        return self._gangs.of(pod)

    def is_half_bound(self, pod: Pod) -> bool:
        """Whether the pod's gang has some members on nodes, but too few to be of any use."""
        return self._roster.is_half_bound(pod) and bool(self.gang_of(pod))

    def leaving(self, pod: Pod) -> tuple[Pod, ...]:
        """The pods that were evicted to make room for a nominee, and have yet to go."""
        return self._nominations.leaving(pod)

    def vacancies(self, pod: Pod) -> Vacancies:
        return Vacancies(self._cycle(pod), pod)

    def headroom(self, pod: Pod) -> capacity.Headroom:
        return capacity.headroom(self._cycle(pod), pod)

    def most_copies(self, pod: Pod) -> int:
        """No more replicas than this can fit, however they bear on one another."""
        return int(capacity.most_copies(self._cycle(pod), pod)[1].sum())

    def fewest_nodes(self, pods: Iterable[Pod], like: Collection[str]) -> int | Pod:
        return capacity.fewest_nodes(self._cycle, pods, like)

    # The state may be read, but not written.

    def nodes(self) -> dict[str, NodeInfo]:
        """Every node, with the pods that are bound to it."""
        self._ledgers.refresh()
        self._nominations.stand_before(None)
        return {name: info for name, info in self._cluster.named.items() if info.node is not ABSENT}

    def node(self, name: str) -> Node | None:
        info = self._cluster.named.get(name)
        return info.node if info and info.node is not ABSENT else None

    def ledger(self, node: str) -> Ledger | None:
        self._ledgers.refresh()
        return info.ledger if (info := self._cluster.named.get(node)) else None

    def pod(self, key: str) -> Pod | None:
        """The pod, if it is bound."""
        return self._pods.bound(key)

    def pods_on(self, node: str) -> list[Pod]:
        pods = info.pods if (info := self._cluster.named.get(node)) else {}
        return [pod for key, pod in pods.items() if key not in self._nominations.all]

    def get(self, kind: type[Kind], key: str) -> Kind | None:
        return self._cluster.store.peek(kind, key)

    def all(self, kind: type[Kind], namespace: str = "") -> Collection[Kind]:
        return self._cluster.store.all(kind, namespace)

    def _cycle(self, pod: Pod) -> Cycle:
        self._ledgers.refresh()
        return self._cycles.get(pod.spec.scheduler_name, self._first_cycle)
