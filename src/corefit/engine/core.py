"""The engine: tell it what the cluster holds, and ask it where a pod should go."""

from collections import Counter

import numpy as np

from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Offer
from corefit.engine import preemption
from corefit.engine.claims import Binding, Promises, remarks
from corefit.engine.cluster import Cluster
from corefit.engine.columns import Ints
from corefit.engine.decisions import Opinion, Placement, Preemption, Unplaced
from corefit.engine.diagnosis import Diagnosis, diagnose, summary, unplaced
from corefit.engine.facts import ROOM, Topic
from corefit.engine.host import ABSENT, Host
from corefit.engine.pinning import Pinning
from corefit.engine.profile import Profile
from corefit.engine.ranking import INFEASIBLE, Ranking
from corefit.engine.replay import past_init, replayed, start_order
from corefit.engine.rules import RULES
from corefit.engine.rules.volume_binding import VolumeBinding
from corefit.engine.shapes import Shape, Shapes
from corefit.objects.meta import ApiObject
from corefit.objects.node import Node
from corefit.objects.pod import Pod


class Engine:
    def __init__(self, profile: Profile | None = None, cached: bool = True) -> None:
        self.profile = profile or Profile()
        self.cluster = cluster = Cluster()
        self.rules = {rule.name: rule(cluster, self.profile) for rule in RULES}
        self.shapes = Shapes(cluster, list(self.rules.values()), self.profile, cached)
        self._pinning = Pinning(cluster, cached)
        self._promises = Promises(cluster)
        self._any_ledger = False
        self._priorities: Counter[int] = Counter()
        cluster.on_pod.append(self._count_priority)

    def put(self, new: ApiObject) -> None:
        """Add or update an object. A pod counts only while it is bound and unfinished."""
        if isinstance(new, Pod):
            self._put_pod(new)
        elif isinstance(new, Node):
            self.cluster.set_node(new.name, new)
        else:
            self.cluster.set_object(new.kind, new.key, new)

    def delete(self, kind: str, key: str) -> None:
        if kind == Pod.kind:
            self.cluster.remove_pod(key)
        elif kind == Node.kind:
            self.cluster.set_node(key, ABSENT)
        else:
            self.cluster.set_object(kind, key, None)

    def set_ledger(self, node: str, ledger: Ledger | None, reported: bool = False) -> None:
        """Give a known node its ledger. Its pods that the ledger lacks are replayed onto it."""
        host = self.cluster.named[node]
        host.reported = reported
        for pod in sorted(host.pods.values(), key=start_order):
            ledger = ledger and replayed(ledger, pod, reported)
        if ledger != host.ledger:
            self._any_ledger = True
            self.cluster.set_ledger(host, ledger)
            self.cluster.facts.news.add(ROOM)

    def end_init(self, pod_key: str) -> None:
        """Free what a pod held only for its init containers, where its node's policy would."""
        host = self.cluster.located.get(pod_key)
        if host and host.ledger and (ledger := past_init(host.ledger, pod_key)) is not host.ledger:
            self.cluster.set_ledger(host, ledger)
            self.cluster.facts.news.add(ROOM)

    def news(self) -> set[Topic]:
        """What has happened since the last call that could help a waiting pod."""
        news, self.cluster.facts.news = self.cluster.facts.news, set()
        return news

    def decide(self, pod: Pod, opinion: Opinion | None = None) -> Placement | Unplaced:
        """Where the pod should go. Asking changes nothing."""
        shape = self.shapes.of(pod)
        if shape.veto:
            message = summary(self.cluster, shape.veto.message)
            return Unplaced(message, frozenset(shape.helped_by(shape.veto)))
        found = None
        if nominated := self.cluster.named.get(pod.nominated):
            found = self._choose(pod, shape, opinion, nominated)
        if found := found or self._choose(pod, shape, opinion):
            host = self.cluster.hosts[found[0]]
            assumed = remarks(self.cluster.facts, pod) if pod.spec.volumes else ()
            return Placement(host.name, host.ledger, found[1], assumed)
        return unplaced(self.cluster, self.diagnose(pod, opinion).obstacles)

    def commit(self, pod: Pod, placement: Placement) -> None:
        """Count the pod where it was just decided to go. Deleting it undoes this."""
        host = self.cluster.named[placement.node]
        if host.ledger and placement.offer:
            host.ledger = host.ledger.commit(pod.key, placement.offer)
        if pod.spec.volumes and isinstance(rule := self.rules[VolumeBinding.name], VolumeBinding):
            self._promises.make(pod, host.name, rule.bindings(pod, host.row))
        self.cluster.add_pod(pod, host)

    def bindings(self, pod_key: str) -> tuple[Binding, ...]:
        """What `commit` assumed for the pod's claims. Each goes when its claim is seen bound."""
        return self._promises.to(pod_key)

    def diagnose(self, pod: Pod, opinion: Opinion | None = None) -> Diagnosis:
        """Every node that would take the pod, and why the others would not. Mind the veto."""
        return diagnose(self.shapes.of(pod), pod.spec.demand, self._pinning, opinion)

    def preemptions(self, pod: Pod) -> list[Preemption]:
        """For a pod that fits nowhere: the ways to make room for it, the best first."""
        allowed = self.profile.preempts and pod.spec.preemption_policy != "Never"
        if not allowed or pod.priority <= min(self._priorities, default=pod.priority):
            return []
        shape = self.shapes.of(pod)
        return [] if shape.veto else preemption.candidates(pod, shape, self.cluster)

    def _choose(
        self, pod: Pod, shape: Shape, opinion: Opinion | None, only: Host | None = None
    ) -> tuple[int, Offer | None] | None:
        if not self.cluster.hosts:
            return None
        demand = pod.spec.demand if self._any_ledger else None
        if demand and demand.pinned:
            wishes = shape.ranking(preferences_only=True)
            totals = self._totals(wishes, opinion, only)
            any_wishes = bool(wishes.live_scores or opinion)
            if pinned := self._pinning.fits(demand).best_pinned(totals, any_wishes):
                return pinned
        totals = self._totals(shape.ranking(), opinion, only)
        row = self.cluster.columns.first_highest(totals)
        if totals[row] == INFEASIBLE:
            return None
        if not (demand and (ledger := self.cluster.hosts[row].ledger)):
            return row, None
        if isinstance(offer := ledger.offer(demand), Offer):
            return row, offer
        return self._pinning.fits(demand).best_admitting(totals)

    def _totals(self, ranking: Ranking, opinion: Opinion | None, only: Host | None) -> Ints:
        if not (opinion or only):
            return ranking.totals()
        named, (reasons, bonus) = self.cluster.named, opinion or Opinion()
        refused = np.full(len(ranking), only is not None)
        if only:
            refused[only.row] = False
        refused[[named[name].row for name in reasons if name in named]] = True
        extra = np.zeros(len(ranking), np.int64)
        for name in bonus.keys() & named.keys():
            extra[named[name].row] = bonus[name]
        totals = ranking.totals(refused)
        return np.where(totals == INFEASIBLE, INFEASIBLE, totals + extra - extra.min())

    def _put_pod(self, pod: Pod) -> None:
        cluster = self.cluster
        if host := cluster.located.get(pod.key):
            old = host.pods[pod.key]
            # A pod's volumes never change, so other volumes mean another pod.
            same = (pod.uid, pod.spec.volumes) == (old.uid, old.spec.volumes)
            same = same and pod.spec.demand == old.spec.demand
            if same and pod.node == host.name and not pod.finished:
                return cluster.replace_pod(pod)
            cluster.remove_pod(pod.key)
        if pod.node and not pod.finished:
            host = cluster.host(pod.node)
            host.ledger = host.ledger and replayed(host.ledger, pod, host.reported)
            cluster.add_pod(pod, host)
        return None

    def _count_priority(self, pod: Pod, host: Host, sign: int) -> None:
        self._priorities[pod.priority] += sign
        if not self._priorities[pod.priority]:
            del self._priorities[pod.priority]
