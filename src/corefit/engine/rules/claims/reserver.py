"""What a pod's claims are given on the node that it goes to."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from corefit.allocator.offer import Offer
from corefit.engine.rules.claims.alignment import Aligner
from corefit.engine.rules.claims.allocations import allocation
from corefit.engine.rules.claims.answers import Allocatable
from corefit.engine.rules.claims.claimed import Claimed
from corefit.engine.rules.claims.extended import (
    EXTENDED,
    extended_claim,
    extended_claim_key,
    unoffered,
)
from corefit.engine.rules.claims.holdings import ClaimReservation
from corefit.engine.rules.claims.wishes import Unserved
from corefit.engine.state.node_info import NodeInfo
from corefit.objects.pod import Pod
from corefit.objects.resource_claims import Allocation


class Reserver(NamedTuple):
    claims: Sequence[Claimed]
    served: Mapping[str, str]  # the class of each extended resource that has one
    allocatable: Allocatable
    aligner: Aligner | None  # for a pinned pod
    stock: bool

    def on(self, info: NodeInfo, pod: Pod, offer: Offer | None) -> Iterator[ClaimReservation]:
        wishes, devices, _, choices = asked = self.allocatable.on(info)
        assert not isinstance(choices, Unserved)
        far: dict[str, list[str]] = {}
        unchecked: dict[str, list[str]] = {}
        if self.aligner and info.ledger and offer:
            choices = choices if self.stock else self.aligner.on(info).choices
            far, unchecked = self.aligner.faults(asked, choices, info.ledger, offer)

        def reservation(name: str, key: str, uid: str, held: Allocation | None) -> ClaimReservation:
            held = held or allocation(wishes, wishes.names.index(name), choices, devices, key + uid)
            warnings = *far.get(name, ()), *unchecked.get(name, ())
            return ClaimReservation(key, name, uid, held, warnings, name in far)

        given: dict[str, Allocation] = {}  # A pod may have two names for one claim.
        for each in self.claims:
            key, uid = each.key_for(pod), each.claim.uid if each.claim else ""
            yield (reserved := reservation(each.name, key, uid, each.allocation or given.get(key)))
            given[key] = reserved.allocation
        if resources := unoffered(self.served, info):
            reserved = reservation(EXTENDED, extended_claim_key(pod), "", None)
            yield replace(reserved, extended=extended_claim(pod.spec, resources))

    def error_on(self, info: NodeInfo) -> str:
        wishes, _, _, failure = self.allocatable.on(info)
        assert isinstance(failure, Unserved)
        name = wishes.names[wishes.requests[failure.request].claim]
        source = next((each.source for each in self.claims if each.name == name), name)
        return failure.text.replace("{claim}", source, 1)
