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
        running = lasting + Counter(dict(need.memory + need.devices, cpu=need.cpus))
        most |= running
        if need.role != "init":
            lasting = running
    # A request for no devices still gives hints, so it is kept.
    devices = {name: most[name] for need in needs for name, _ in need.devices}
    cpus, near = most.pop("cpu", 0), tuple(nodes for need in needs for nodes in need.near)
    memory = tuple(each for each in most.items() if each[0] not in devices)
    return Need("", "app", cpus, memory, tuple(sorted(devices.items())), near)
