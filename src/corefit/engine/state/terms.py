"""Pod affinity terms, and an index of those that running pods carry."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from corefit.engine.state.node_info import NodeInfo
from corefit.engine.state.pod_counts import Anchor, PodCount, anchors_for, anchors_of
from corefit.engine.state.store import Store
from corefit.objects.constraints import Affinity, PodTerm
from corefit.objects.pod import Pod
from corefit.objects.selectors import Selector, matches
from corefit.objects.spec import PodSpec


class Term(NamedTuple):
    effect: Literal["attracts", "repels", "prefers"]
    weight: int  # negative for a preference against
    topology_key: str
    selector: Selector | None  # none matches no pod
    namespaces: frozenset[str]
    namespace_selector: Selector | None  # for more namespaces; the empty one is all of them


def terms_of(pod: Pod) -> tuple[Term, ...]:
    affinity = pod.spec.affinity
    return () if affinity == _NO_AFFINITY else _terms(pod.spec, pod.namespace)


_NO_AFFINITY = Affinity()


@lru_cache(maxsize=1 << 12)
def _terms(spec: PodSpec, namespace: str) -> tuple[Term, ...]:
    def term(effect: Literal["attracts", "repels", "prefers"], weight: int, given: PodTerm) -> Term:
        labels, spaces = given.label_selector, given.namespace_selector
        return Term(
            effect,
            weight,
            given.topology_key,
            labels.requirements if labels else None,
            frozenset(given.namespaces if given.namespaces or spaces else [namespace]),
            spaces.requirements if spaces else None,
        )

    toward, away = spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity
    return (
        *(term("attracts", 0, each) for each in toward.required),
        *(term("repels", 0, each) for each in away.required),
        *(term("prefers", each.weight, each.pod_affinity_term) for each in toward.preferred),
        *(term("prefers", -each.weight, each.pod_affinity_term) for each in away.preferred),
    )


class CarriedTerms:
    """Each distinct term that running pods carry, with where they run."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._carriers: dict[Term, PodCount] = {}
        self._anchored: dict[Anchor, dict[Term, None]] = {}

    def aimed_at(self, pod: Pod) -> Iterator[tuple[Term, PodCount]]:
        """Those whose label selector matches the pod. Namespaces are left to the caller."""
        for anchor in anchors_for(pod.labels):
            self._store.read((Term, anchor))
            for term in self._anchored.get(anchor, ()):
                if matches(term.selector or (), pod.labels):
                    yield term, self._carriers[term]

    def count(self, pod: Pod, info: NodeInfo, sign: int) -> None:
        for term in terms_of(pod):
            if term.selector is None:
                continue
            if not (carriers := self._carriers.get(term)):
                carriers = self._carriers[term] = PodCount()
                for anchor in anchors_of(term.selector):
                    self._anchored.setdefault(anchor, {})[term] = None
                    self._store.change((Term, anchor), helpful=False)
            carriers.count(info.row, sign)
            if sign < 0:
                self._store.news.add(carriers)
            if not carriers.by_row:
                self._retire(term)

    def _retire(self, term: Term) -> None:
        del self._carriers[term]
        for anchor in anchors_of(term.selector or ()):
            del self._anchored[anchor][term]
            if gone := not self._anchored[anchor]:
                del self._anchored[anchor]
            self._store.change((Term, anchor), gone=gone)
