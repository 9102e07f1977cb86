"""Which pods and domains keep a pod off a node, under the rules that count pods by domain.

The rules keep only counts, so these walk the pods. They run for an explanation, and nowhere else.
"""

from collections.abc import Callable, Iterator, Sequence

from corefit.engine.framework.decisions import Reason
from corefit.engine.state.node_info import NodeInfo, PodSet
from corefit.engine.state.pod_counts import DomainCount, PodSelector
from corefit.engine.state.terms import Term
from corefit.objects.constraints import SpreadConstraint, untolerated
from corefit.objects.pod import Pod
from corefit.objects.wording import selector_words, some_of


def unlabelled(key: str, reason: Reason, info: NodeInfo) -> Reason:
    return reason._replace(detail=f"the node has no label {key}")


def skewed(
    infos: Sequence[NodeInfo],
    pod: Pod,
    spread: SpreadConstraint,
    peers: PodSelector,
    sums: DomainCount,
    reason: Reason,
    info: NodeInfo,
) -> Reason:
    key, counts, of_row = spread.topology_key, sums.counts, sums.domains.of_row
    here = [each for each in infos if of_row[each.row] and _together(key, each, info)]
    count, eligible = int(counts[of_row[here[0].row]]) if here else 0, sums.domains.occupied
    said = f"{_domain(key, info)} has {count} of the pods with {selector_words(peers.selector)}"
    if len(eligible) < spread.min_domains:
        said += f", maxSkew is {spread.max_skew}, and the least counts as 0 while there are "
        return reason._replace(
            detail=f"{said}{len(eligible)} domains and minDomains is {spread.min_domains}"
        )
    least = eligible[counts[eligible].argmin()]
    there = [each for each in infos if of_row[each.row] == least]
    said += f" and {_domain(key, there[0])} has {counts[least]}, with maxSkew {spread.max_skew}"
    if all(untolerated(each.node.taints, pod.spec.tolerations) for each in there):
        said += "; that domain is tainted, but counts unless nodeTaintsPolicy is Honor"
    elif all(each.node.unschedulable for each in there):
        said += "; that domain is cordoned, but counts all the same"
    return reason._replace(detail=said, objects=tuple(sorted(f"Node {e.name}" for e in there)))


def repelling(
    infos: Sequence[NodeInfo],
    term: Term,
    among: Callable[[PodSet], int],
    whose: str,
    reason: Reason,
    info: NodeInfo,
) -> Reason:
    """`among` counts the pods at fault in a set, and `whose` says which side has the term."""
    key = term.topology_key
    pods = sorted(pod.key for pod in _in_domain(infos, key, info) if among(PodSet([pod])))
    return reason._replace(
        objects=tuple(f"Pod {each}" for each in pods),
        detail=f"{_domain(key, info)} runs {some_of(pods)}, {whose} anti-affinity is against "
        f"{selector_words(term.selector or ())}",
    )


def absent(
    infos: Sequence[NodeInfo],
    terms: Sequence[Term],
    peers: PodSelector,
    reason: Reason,
    info: NodeInfo,
) -> Reason:
    keys = [term.topology_key for term in terms]
    if missing := [key for key in keys if key not in info.node.labels]:
        return unlabelled(missing[0], reason, info)
    wanted = f"pod with {selector_words(peers.selector)}"
    if peers.namespaces is not None:
        wanted += f" in namespace {some_of(sorted(peers.namespaces)) or '(none selected)'}"
    if len(terms) > 1:
        wanted += ", as one pod must match every term"
    found = sorted(pod.key for each in infos for pod in each.pods.values() if peers.include(pod))
    if not found:
        return reason._replace(detail=f"no node runs a {wanted}")
    lacking = (key for key in keys if not any(map(peers.include, _in_domain(infos, key, info))))
    return reason._replace(
        objects=tuple(f"Pod {each}" for each in found),
        detail=f"{_domain(next(lacking, keys[0]), info)} runs no {wanted}; "
        f"elsewhere there is {some_of(found)}",
    )


def _in_domain(infos: Sequence[NodeInfo], key: str, info: NodeInfo) -> Iterator[Pod]:
    return (pod for each in infos if _together(key, each, info) for pod in each.pods.values())


def _together(key: str, one: NodeInfo, other: NodeInfo) -> bool:
    return one.node.labels.get(key) == other.node.labels.get(key)


def _domain(key: str, info: NodeInfo) -> str:
    return f"{key}={info.node.labels.get(key, '')}"
