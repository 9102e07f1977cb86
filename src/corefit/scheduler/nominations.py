"""Room that a preemption has made for a pod is kept for it.

While another pod is judged, each nominee of at least its priority stands in the engine as if it
were bound. A higher priority may still take the room, as with kube-scheduler.
"""

from dataclasses import dataclass, field

from corefit.engine.core import Engine
from corefit.engine.facts import ROOM, Topic
from corefit.objects.pod import Pod

KEPT = "node(s) had CPUs kept for a nominated pod"


@dataclass(slots=True)
class Nomination:
    pod: Pod  # as if bound
    victims: frozenset[str]  # by UID
    standing: Pod | None = None  # what the engine has been given
    freed: set[Topic] = field(default_factory=set)  # the news that its leaving would be


class Nominations:
    def __init__(self, engine: Engine) -> None:
        self.all: dict[str, Nomination] = {}
        self._engine = engine

    def set(self, pod: Pod, node: str, victims: frozenset[str] = frozenset()) -> None:
        """With no node, the nomination ends."""
        placed, old = pod.replace(node=node), self.all.get(pod.key)
        if old and old.pod.node == node:
            old.pod, old.victims = placed, victims or old.victims
            return
        self.drop(pod.key)
        if node:
            self.all[pod.key] = Nomination(placed, victims)

    def drop(self, key: str) -> None:
        if old := self.all.pop(key, None):
            if old.standing:
                self._engine.delete(Pod.kind, key)
            self._engine.cluster.facts.news |= {ROOM, *old.freed}

    def stand_before(self, pod: Pod) -> None:
        """Put in the engine the nominees that this pod must leave room for, and no others."""
        if not self.all:
            return
        engine = self._engine
        news = engine.news()
        for key, each in self.all.items():
            wanted = None
            if key != pod.key and each.pod.priority >= pod.priority:
                # A nominee may never come, so it cannot be what another pod must be near.
                attracted = bool(pod.spec.affinity.pod_affinity.required)
                wanted = each.pod.replace(labels={}) if attracted else each.pod
            if wanted != each.standing:
                engine.delete(Pod.kind, key)
                each.freed |= engine.news()
                if wanted:
                    engine.put(wanted)
                each.standing = wanted
        engine.cluster.facts.news = news  # nothing has really come or gone

    def closed_to_pinning(self) -> dict[str, str]:
        """Which CPUs a pinned nominee will get is open until its victims have gone."""
        return {
            each.pod.node: KEPT
            for each in self.all.values()
            if each.standing and each.pod.spec.demand and each.pod.spec.demand.pinned
        }

    def outranked(self, node: str, priority: int) -> list[str]:
        return [k for k, n in self.all.items() if n.pod.node == node and n.pod.priority < priority]

    def is_making_room(self, key: str) -> bool:
        """Whether pods evicted from the nominated node have yet to leave it."""
        nomination = self.all.get(key)
        if not (nomination and (host := self._engine.cluster.named.get(nomination.pod.node))):
            return False
        return any(
            pod.uid in nomination.victims
            or (pod.preempted and pod.priority < nomination.pod.priority)
            for pod in host.pods.values()
        )
