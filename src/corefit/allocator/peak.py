"""A pod as one need, for when its containers are judged together."""

from collections import Counter
from collections.abc import Sequence

from corefit.objects.demand import Need


def peak(needs: Sequence[Need]) -> Need:
    """The most of each resource that the pod uses at any one time."""
    if len(needs) == 1:
        return needs[0]
    lasting, most = Counter[str](), Counter[str]()
    for need in needs:
        running = lasting + Counter(dict(need.memory, cpu=need.cpus))
        most |= running
        if need.role != "init":
            lasting = running
    return Need("", cpus=most.pop("cpu", 0), memory=tuple(most.items()))
