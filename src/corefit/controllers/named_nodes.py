"""Pods' manifests that name their node, and so meet its kubelet without meeting a scheduler."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from corefit.controllers.replicas import awaiting_its_node
from corefit.objects.meta import ApiObject, WatchEvent
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.objects.wording import some_of


def without_overflow(events: list[WatchEvent]) -> tuple[list[WatchEvent], list[str]]:
    """The events, in which a new pod whose node is full is pending, and a note on such pods."""
    if not (refused := _overflowing([each for change, each in events if change == "LOADED"])):
        return events, []
    note = (
        f"the node in spec.nodeName has no room for {some_of(sorted(refused))}: "
        "its kubelet would reject what is shown here as pending"
    )
    return [
        WatchEvent(change, awaiting_its_node(each))
        if change == "LOADED" and isinstance(each, Pod) and each.key in refused
        else WatchEvent(change, each)
        for change, each in events
    ], [note]


def _overflowing(loaded: Sequence[ApiObject]) -> set[str]:
    """The keys of the new pods that find their node full. They come after the pods that run."""
    bound = [each for each in loaded if isinstance(each, Pod) and each.node and not each.finished]
    named = {pod.node for pod in bound if _is_new(pod)}
    sizes = {e.name: e.allocatable for e in loaded if isinstance(e, Node) and e.name in named}
    used, found = defaultdict[str, Counter[str]](Counter), set[str]()
    for pod in sorted((pod for pod in bound if pod.node in sizes), key=_is_new):
        wanted, size, taken = {**pod.spec.requests, "pods": 1}, sizes[pod.node], used[pod.node]
        if _is_new(pod) and any(
            n and taken[r] + n > size[r] for r, n in wanted.items() if r in size
        ):
            found.add(pod.key)
        else:
            taken.update(wanted)
    return found


def _is_new(pod: Pod) -> bool:
    return pod.phase == "Pending" and not (pod.uid or pod.owner or pod.started or pod.terminating)
