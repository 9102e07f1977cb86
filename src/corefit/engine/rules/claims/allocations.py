"""The search's choices, as they are written in a claim's status."""

from collections.abc import Iterator, Sequence
from typing import Any
from uuid import NAMESPACE_URL, uuid5

import msgspec

from corefit.engine.rules.claims.pools import Listed, NodeDevices
from corefit.engine.rules.claims.search import Choice
from corefit.engine.rules.claims.wishes import Wishes, consumed
from corefit.objects.resource_claims import (
    AllocatedDevice,
    AllocatedDevices,
    Allocation,
    ExactRequest,
)
from corefit.objects.selectors import NodeSelector, NodeTerm, Requirement


def allocation(
    wishes: Wishes, claim: int, choices: Sequence[Choice], devices: NodeDevices, identity: str
) -> Allocation:
    """`identity` is unique to the claim, and so makes the ids of its shares unique."""
    requests, results, chosen = [], [], []
    for wish, choice in zip(wishes.requests, choices, strict=True):
        if wish.claim == claim:
            requests.append(request := wish.alternatives[choice.option])
            for number in choice.devices:
                chosen.append(devices.devices[number])
                results.append(_result(request, chosen[-1], identity))
    config = tuple(_config(wishes, claim, requests))
    return Allocation(AllocatedDevices(tuple(results), config), _reach(chosen, devices.node.name))


def _result(request: ExactRequest, listed: Listed, identity: str) -> AllocatedDevice:
    whole = AllocatedDevice(request.name, *listed.id, request.admin_access, request.tolerations)
    if not listed.device.allow_multiple_allocations:
        return whole
    amounts = (consumed(request, listed) or {}).items()
    return msgspec.structs.replace(
        whole,
        share_id=str(uuid5(NAMESPACE_URL, " ".join((identity, request.name, *listed.id)))),
        consumed_capacity={name: f"{n}m" if n % 1000 else str(n // 1000) for name, n in amounts},
    )


def _config(wishes: Wishes, claim: int, requests: list[ExactRequest]) -> Iterator[dict[str, Any]]:
    """The classes' settings come first, so that the claim's own override them."""
    for name in dict.fromkeys(each.device_class_name for each in requests):
        for config in wishes.classes[name].config:
            names = [each.name for each in requests if each.device_class_name == name]
            yield {"source": "FromClass", "requests": names, **config}
    for own in wishes.specs[claim].devices.config:
        if not own.requests or any(own.covers(each.name) for each in requests):
            yield {"source": "FromClaim", **msgspec.to_builtins(own)}


def _reach(chosen: list[Listed], node: str) -> NodeSelector | None:
    """The nodes from which all of the devices can be used. None stands for every node."""
    terms: list[NodeTerm] = []
    for each in chosen:
        own = each.reach.node_selector.node_selector_terms if each.reach.node_selector else ()
        if each.reach.node_name or each.device.binds_to_node or len(own) > 1:
            named = Requirement("metadata.name", "In", (node,))
            return NodeSelector((NodeTerm(match_fields=(named,)),))
        terms += own
    expressions = dict.fromkeys(each for term in terms for each in term.match_expressions)
    fields = dict.fromkeys(each for term in terms for each in term.match_fields)
    return NodeSelector((NodeTerm(tuple(expressions), tuple(fields)),)) if terms else None
