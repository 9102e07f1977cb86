"""An input with no PodGroup of some kind has more likely left them out than shown there are none.

A chart leaves them to an operator, `kubectl get all` omits them, and early snapshots lack them.
"""

from collections.abc import Container, Iterable, Iterator

from corefit.objects.gangs import VOLCANO_MINIMUM, gang_of, stated_terms
from corefit.objects.meta import WatchEvent
from corefit.objects.pod import Pod


def freed_of_groups(events: Iterable[WatchEvent], kinds: Container[str]) -> Iterator[WatchEvent]:
    """Give a minimum of one to each pod whose PodGroup is of none of the kinds in the input."""
    for event in events:
        if isinstance(pod := event.object, Pod) and (kind := _absent_kind(pod, kinds)):
            assumed = (
                f"the input has no {kind}, so pods that name one are placed one by one; "
                "the scheduler waits for it, and then keeps to its minMember"
            )
            freed = pod.replace(
                annotations=pod.annotations | {VOLCANO_MINIMUM: "1"},
                assumptions=(*pod.assumptions, assumed),
            )
            event = WatchEvent(event.type, freed)
        yield event


def _absent_kind(pod: Pod, kinds: Container[str]) -> str:
    """A pod that names one of Kubernetes' own groups waits for it under any scheduler."""
    gang = gang_of(pod)
    if not (gang and gang.kind) or gang.is_native:
        return ""
    return "" if gang.kind.kind in kinds or stated_terms(pod, gang) else gang.kind.kind
