"""The node selector, and node affinity."""

from collections.abc import Hashable, Iterator

import numpy as np

from corefit.engine.framework.decisions import Reason
from corefit.engine.framework.rule import Check, Fixed, Rule, ShareOfBest, Veto
from corefit.engine.state.columns import Columns, Mask
from corefit.engine.state.node_info import NodeInfo
from corefit.objects.pod import Pod
from corefit.objects.selectors import NodeSelector, NodeTerm, Requirement, equal_to
from corefit.objects.spec import PodSpec
from corefit.objects.wording import unmet_affinity, unmet_selection


class NodeAffinity(Rule):
    name = "NodeAffinity"
    points = "preFilter+filter preScore score"
    weight = 2
    preference = True

    def key(self, pod: Pod) -> Hashable:
        return pod.spec.affinity.node_affinity, *pod.spec.node_selector.items()

    def checks(self, pod: Pod) -> Iterator[Check]:
        own, added = pod.spec.affinity.node_affinity, self.profile.added_affinity
        if own.required and (names := _named(own.required)) is not None:
            if not names:
                yield Veto("pod affinity terms conflict")
            term = NodeTerm(match_fields=(Requirement("metadata.name", "In", names),))
            reason = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
            yield _Unmatched(~self.columns.matching((term,)), reason, own.required, first=True)
        if added.required:
            reason = "node(s) didn't match scheduler-enforced node affinity"
            yield _Unmatched(
                ~self.columns.matching(added.required.node_selector_terms), reason, added.required
            )
        if own.required or pod.spec.node_selector:
            reason = "node(s) didn't match Pod's node affinity/selector"
            yield _Unmatched(~selected(self.columns, pod.spec), reason, pod.spec)
        if preferred := own.preferred + added.preferred:
            matched = [
                each.weight * self.columns.matching((each.preference,)) for each in preferred
            ]
            yield ShareOfBest(np.sum(matched, axis=0))


class _Unmatched(Fixed):
    def __init__(
        self, failing: Mask, reason: str, wanted: PodSpec | NodeSelector, first: bool = False
    ) -> None:
        super().__init__(failing, reason, first=first)
        self._wanted = wanted

    def explain(self, reason: Reason, info: NodeInfo) -> Reason:
        if isinstance(self._wanted, PodSpec):
            return reason._replace(detail=unmet_selection(self._wanted, info.node))
        return reason._replace(detail=f"it needs {unmet_affinity(self._wanted, info.node)}")


def selected(columns: Columns, spec: PodSpec) -> Mask:
    """The nodes that the node selector and the required affinity admit."""
    rows = columns.present
    if spec.node_selector:
        rows = columns.matching((NodeTerm(equal_to(spec.node_selector)),))
    if required := spec.affinity.node_affinity.required:
        rows = rows & columns.matching(required.node_selector_terms)
    return rows


def _named(required: NodeSelector) -> tuple[str, ...] | None:
    """The only nodes that could match, if every term names some."""
    names: set[str] = set()
    for term in required.node_selector_terms:
        named = [set(each.values) for each in term.match_fields if each.operator == "In"]
        if not named:
            return None
        names |= set.intersection(*named)
    return tuple(sorted(names)) if required.node_selector_terms else None
