"""Pod affinity terms, and an index of those that running pods carry."""

from functools import lru_cache
from typing import Literal, NamedTuple

from corefit.engine.state.node_info import NodeInfo
from corefit.engine.state.pod_counts import PodCount
from corefit.engine.state.selector_index import SelectorIndex, anchors_of
from corefit.engine.state.store import Store
from corefit.objects.constraints import PodTerm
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
    return () if affinity is _NO_AFFINITY else _terms(pod.spec, pod.namespace)


_NO_AFFINITY = PodSpec().affinity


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
    """Each distinct term that running pods carry, with where they run.

    A term is in the news when a carrier leaves. Its count would not do as the topic, since a
    dropped transaction can put a new count in its place.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._carriers: dict[Term, PodCount] = {}
        self._index = SelectorIndex[Term]()

    def aimed_at(self, pod: Pod) -> list[tuple[Term, PodCount]]:
        """Those whose label selector matches the pod. Namespaces are left to the caller."""
        if not self._carriers:
            self._store.read(Term)  # One topic will do for all, until there is a first term.
            return []
        for anchor in anchors_of(pod):
            self._store.read((Term, anchor))
        near = self._index.near(pod)
        return [
            (term, self._carriers[term])
            for term in near
            if matches(term.selector or (), pod.labels)
        ]

    def count(self, pod: Pod, info: NodeInfo, sign: int) -> None:
        for term in terms_of(pod):
            if term.selector is None:
                continue
            if not (carriers := self._carriers.get(term)):
                if not self._carriers:
                    self._store.change(Term, helpful=False)
                carriers = self._carriers[term] = PodCount()
                namespaces = term.namespaces if term.namespace_selector is None else None
                for anchor in self._index.add(term, namespaces, term.selector):
                    self._store.change((Term, anchor), helpful=False)
            carriers.count(info.row, sign)
            if sign < 0:
                self._store.news.add(term)
            if not carriers.by_row:
                del self._carriers[term]
                for anchor in self._index.remove(term):
                    self._store.change((Term, anchor), gone=self._index.is_empty_at(anchor))
