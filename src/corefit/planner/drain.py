"""Would a node's pods fit elsewhere?"""

from collections.abc import Collection
from difflib import get_close_matches
from typing import NamedTuple

from msgspec.structs import replace

from corefit.errors import InputError
from corefit.objects.meta import WatchEvent
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.planner.cluster import is_pending
from corefit.planner.scenario import Scenario


def unbound(pod: Pod) -> Pod:
    """The pod as it was before it had a node."""
    return pod.replace(node="", nominated="")


class Drain(NamedTuple):
    scenario: Scenario  # with the nodes cordoned and their pods pending
    leaving: Collection[str]  # those pods
    notes: list[str]


def drained(scenario: Scenario, names: Collection[str]) -> Drain:
    names = [name.removeprefix("node/") for name in names]  # as `kubectl get -o name` has them
    nodes = {each.name: each for _, each in scenario.events if isinstance(each, Node)}
    for name in names:
        if name not in nodes:
            like = "".join(f"; there is {each}" for each in get_close_matches(name, nodes, 1))
            raise InputError(f"--drain: no node is named {name}{like}")
    events, evicted = [], dict[str, Pod]()
    for change, each in scenario.events:
        if isinstance(each, Node) and each.name in names:
            # With no room, not even a pod that tolerates the cordon can come back.
            each = replace(each, unschedulable=True, allocatable=each.allocatable | {"pods": 0})
        elif isinstance(each, Pod) and each.tied_to_node:
            if is_pending(each) and any(each.spec.selects(n, nodes[n].labels) for n in names):
                continue
        elif isinstance(each, Pod) and each.node in names:
            each = unbound(each)
            if is_pending(each):
                evicted[each.key] = each
        events.append(WatchEvent(change, each))
    notes = [] if evicted else [f"no pod has to leave {', '.join(names)}"]
    if bare := [key for key, pod in evicted.items() if not pod.owner]:
        who = f"{bare[0]} and {len(bare) - 1:,} more" if bare[1:] else bare[0]
        notes.append(f"no controller would start {who} again after a drain")
    return Drain(scenario._replace(events=events), evicted, notes)
