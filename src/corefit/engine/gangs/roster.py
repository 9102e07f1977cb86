"""Each gang's terms, and those of its members that are on nodes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from corefit.engine.state.cluster import Cluster
from corefit.engine.state.node_info import NodeInfo
from corefit.engine.state.nominations import Nomination
from corefit.objects.gangs import Gang, GangTerms, gang_of, stated_terms, task_of
from corefit.objects.pod import Pod


class Roster:
    """A gang is also a topic, which is in the news when one of its members comes to a node."""

    def __init__(self, cluster: Cluster, nominees: Mapping[str, Nomination]) -> None:
        self._cluster, self._nominees = cluster, nominees
        self._members: dict[Gang, dict[str, None]] = {}
        self._gangs: dict[str, Gang] = {}  # by the key of each of those members
        cluster.on_pod.append(self._count)

    def __bool__(self) -> bool:
        return bool(self._members)

    def terms(self, gang: Gang, member: Pod) -> GangTerms | None:
        """None while the object that has them is missing."""
        found = self._cluster.store.peek(gang.kind, gang.key) if gang.kind else None
        return (found and found.terms(gang.part)) or stated_terms(member, gang)

    def has_any(self, info: NodeInfo) -> bool:
        return not self._gangs.keys().isdisjoint(info.pods)

    def size(self, gang: Gang) -> int:
        members = self._members.get(gang, ())
        return len(self.running(gang)) if members and self._condemned() else len(members)

    def running(self, gang: Gang) -> list[Pod]:
        """A victim no longer counts, though the cluster may have yet to show that it is ending."""
        located, condemned = self._cluster.located, self._condemned()
        members = (located[key].pods[key] for key in self._members.get(gang, ()))
        return [pod for pod in members if (pod.uid or pod.key) not in condemned]

    def with_nomination(self, pod: Pod) -> Pod:
        """A queue's copy of a member may be older than its nomination."""
        node = found.pod.node if (found := self._nominees.get(pod.key)) else ""
        return pod if node == pod.nominated else pod.replace(nominated=node)

    def is_half_bound(self, pod: Pod) -> bool:
        """Whether the pod's gang has some members on nodes, but too few to be of any use."""
        if not (self._members and (gang := gang_of(pod)) and (size := self.size(gang))):
            return False
        terms = self.terms(gang, pod)
        return bool(terms and terms.minimum and size < terms.minimum)

    def is_fatal(self, victims: Iterable[Pod]) -> bool:
        """Whether evicting these would take some gang below its minimum."""
        return any(self._broken_by(victims))

    def doomed(self, victims: Iterable[Pod]) -> list[Pod]:
        """All the members of such gangs."""
        return [pod for gang in self._broken_by(victims) for pod in self.running(gang)]

    def _broken_by(self, victims: Iterable[Pod]) -> Iterator[Gang]:
        losses: dict[Gang, list[Pod]] = {}
        for victim in victims:
            if gang := self._gangs.get(victim.key):
                losses.setdefault(gang, []).append(victim)
        for gang, lost in losses.items():
            terms = self.terms(gang, lost[0])
            if terms and not self._can_spare(gang, terms, lost):
                yield gang

    def _can_spare(self, gang: Gang, terms: GangTerms, lost: list[Pod]) -> bool:
        """A gang that states no minimum needs all of its members."""
        condemned = self._condemned()
        if not (keys := {pod.key for pod in lost if (pod.uid or pod.key) not in condemned}):
            return True
        if terms.minimum is None or self.size(gang) - len(keys) < terms.minimum:
            return False
        left = (pod for pod in (self.running(gang) if terms.tasks else ()) if pod.key not in keys)
        return Counter(map(task_of, left)) >= Counter(terms.tasks)

    def _condemned(self) -> set[str]:
        return {uid for each in self._nominees.values() for uid in each.victims}

    def _count(self, pod: Pod, info: NodeInfo, sign: int) -> None:
        if sign < 0:
            if self._gangs and (gang := self._gangs.pop(pod.key, None)):
                del self._members[gang][pod.key]
                if not self._members[gang]:
                    del self._members[gang]
        elif (gang := gang_of(pod)) and not pod.terminating and pod.key not in self._nominees:
            self._members.setdefault(gang, {})[pod.key] = None
            self._gangs[pod.key] = gang
            self._cluster.store.news.add(gang)
