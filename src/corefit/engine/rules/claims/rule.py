"""A node must have devices for the pod's unallocated claims, and reach those of the others."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from corefit.allocator.offer import Offer
from corefit.engine.config.profile import Profile
from corefit.engine.framework.decisions import Reason
from corefit.engine.framework.rule import (
    Abort,
    Check,
    Coupling,
    Fixed,
    Narrow,
    Reserve,
    Rule,
    Veto,
    shape_key,
)
from corefit.engine.rules.claims.alignment import Aligner, BesideDevices
from corefit.engine.rules.claims.allocations import allocation
from corefit.engine.rules.claims.answers import Allocatable, EarlierAlternatives
from corefit.engine.rules.claims.extended import (
    EXTENDED,
    ExtendedClaim,
    FitsPlugin,
    extended_claim,
    extended_claim_key,
    serving_classes,
)
from corefit.engine.rules.claims.holdings import UNMADE, ClaimReservation, Holdings
from corefit.engine.rules.claims.pools import is_later
from corefit.engine.rules.claims.selectors import missing_library
from corefit.engine.rules.claims.wishes import Failure, Wishes
from corefit.engine.state.cluster import Cluster
from corefit.engine.state.columns import Ints, Mask
from corefit.engine.state.node_info import NodeInfo
from corefit.objects.meta import ApiObject
from corefit.objects.pod import Pod
from corefit.objects.resource_claims import (
    MOST_USERS,
    Allocation,
    ResourceClaim,
    ResourceClaimSpec,
    ResourceClaimTemplate,
)
from corefit.objects.resource_slices import ClassSpec, DeviceClass, ResourceSlice
from corefit.objects.spec import PodClaim, PodSpec


class _Claimed(NamedTuple):
    """One of a pod's claims."""

    name: str  # the pod's name for it
    key: str  # its own or, if it is yet to be made, its template's
    spec: ResourceClaimSpec
    claim: ResourceClaim | None = None
    allocation: Allocation | None = None  # whether written or only reserved


class DynamicResources(Rule):
    name = "DynamicResources"
    points = "preEnqueue+preFilter+filter+reserve+preBind postFilter score"
    # Templates are left out. A live scheduler waits for the controller to make claims of them.
    kinds = (DeviceClass.kind, ResourceSlice.kind, ResourceClaim.kind)
    weight = 2
    preference = True

    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        super().__init__(cluster, profile)
        self._holdings = Holdings(cluster)

    def key(self, pod: Pod) -> Hashable:
        if pod.spec.resource_claims:
            return shape_key(pod)
        return pod.spec if any("/" in name for name in pod.spec.requests) else None

    def checks(self, pod: Pod) -> Iterator[Check]:
        claims, served = [], serving_classes(self.store, pod.spec.requests)
        for entry in pod.spec.resource_claims:
            if isinstance(found := self._find(pod, entry), Veto):
                yield found
                return
            claims += [found] if found else []
        if not (claims or served):
            return
        # A claim that the pod names twice is allocated once.
        distinct = {each.claim.key if each.claim else each.name: each for each in claims}.values()
        specs = {each.name: each.spec for each in distinct if not each.allocation}
        names = {r.device_class_name for spec in specs.values() for r in spec.alternatives}
        found_classes = (
            self.store.get(DeviceClass, name) for name in sorted({*names, *served.values()})
        )
        classes = {each.key: each for each in found_classes if each}
        if veto := next(self._obstacles(pod, claims, classes), ""):
            yield Veto(veto)
            return
        class_specs = {name: each.spec for name, each in classes.items()}
        shared = (
            *specs.items(),
            None,
            *class_specs.items(),
            None,
            *served.items(),
            (served and pod.spec) or None,
        )
        allocatable = self.columns.derived(
            (self, shared), partial(self._allocatable, specs, class_specs, served, pod.spec)
        )
        for resource in served:
            yield FitsPlugin(self.columns, resource, pod.spec.requests[resource])
        yield allocatable
        yield Abort(allocatable, allocatable.fatal, partial(_error, allocatable, claims))
        if reaching := [
            each for each in claims if each.allocation and each.allocation.node_selector
        ]:
            yield self._unavailable(pod, reaching)
        if any(each.first_available for s in specs.values() for each in s.devices.requests):
            yield from self._scores(allocatable, claims)
        aligner = None
        if pod.spec.demand and pod.spec.demand.pinned:
            allocated = {each.name: each.allocation for each in distinct if each.allocation}
            key = (
                self,
                allocatable,
                pod.spec,
                *((n, *map(tuple, [a.ids])) for n, a in allocated.items()),
            )
            aligner, checks = self.columns.derived(
                key, partial(self._aligning, pod.spec, allocatable, allocated)
            )
            yield from checks
        yield Reserve(partial(self._reservations, claims, allocatable, aligner, served))
        yield Coupling()

    def _find(self, pod: Pod, entry: PodClaim) -> _Claimed | Veto | None:
        """None if the controller has found that the pod needs no claim for this entry."""
        template, generated = (
            entry.resource_claim_template_name,
            (pod.uid and pod.generated_claims) or {},
        )
        if not (template or entry.resource_claim_name):
            return Veto(
                f"corefit cannot judge claim {entry.name}, which names no claim or template"
            )
        if (name := entry.resource_claim_name or generated.get(entry.name)) == "":
            return None
        claim = self.store.get(ResourceClaim, key := f"{pod.namespace}/{name}") if name else None
        owner = claim and claim.owner and (claim.owner.name, claim.owner.uid)
        if claim and (not template or owner == (pod.name, pod.uid)):
            if claim.terminating:
                return Veto(f'resourceclaim "{name}" is being deleted', quiet=True)
            reserved = self.store.get(ClaimReservation, key)
            held = claim.allocation or (reserved.allocation if reserved else None)
            return _Claimed(entry.name, key, claim.spec, claim, held)
        if template and (
            source := self.store.get(ResourceClaimTemplate, f"{pod.namespace}/{template}")
        ):
            return _Claimed(entry.name, source.key, source.spec)
        if claim:
            return Veto(f"ResourceClaim {key} was not created for pod {pod.key}", quiet=True)
        if name:
            return Veto(f'could not find ResourceClaim "{key}"', quiet=True)
        return Veto(
            f"ResourceClaim not created yet from ResourceClaimTemplate {template}", quiet=True
        )

    def _obstacles(
        self, pod: Pod, claims: Sequence[_Claimed], classes: Mapping[str, DeviceClass]
    ) -> Iterator[str]:
        selectors = any(each.spec.selectors for each in classes.values())
        for each in claims:
            if each.allocation:
                if len(self._holdings.users_of(each.key) - {pod.uid and pod.key}) >= MOST_USERS:
                    yield "resourceclaim in use"
                if any(result.binding_conditions for result in each.allocation.devices.results):
                    yield f"corefit cannot judge the bindingConditions of claim {each.key}"
                continue
            yield from (f"corefit cannot judge {what} of {each.key}" for what in each.spec.unjudged)
            for request in each.spec.alternatives:
                selectors |= bool(request.selectors)
                if (name := request.device_class_name) not in classes:
                    yield f"request {request.name}: device class {name} does not exist"
        for name, device_class in classes.items():
            for path in device_class.unjudged:
                yield f"corefit cannot judge the field {path} of device class {name}"
        if selectors and (missing := missing_library()):
            yield f"corefit cannot judge {missing}"

    def _allocatable(
        self,
        specs: Mapping[str, ResourceClaimSpec],
        classes: Mapping[str, ClassSpec],
        served: Mapping[str, str],
        pod: PodSpec,
    ) -> Allocatable:
        variants: dict[tuple[str, ...], Wishes] = {}

        def wishes_on(info: NodeInfo) -> Wishes:
            unoffered = _unoffered(served, info) if served else {}
            if (key := tuple(unoffered)) not in variants:
                extended = {EXTENDED: extended_claim(pod, unoffered).spec} if unoffered else {}
                variants[key] = Wishes({**specs, **extended}, classes)
            return variants[key]

        return Allocatable(self.cluster, self._holdings, wishes_on)

    def _aligning(
        self, pod: PodSpec, allocatable: Allocatable, allocated: Mapping[str, Allocation]
    ) -> tuple[Aligner, list[Check]]:
        aligner = Aligner(pod, allocatable, allocated)
        if self.profile.stock:
            return aligner, []
        required = [BesideDevices(self.cluster, aligner, allocatable)] if pod.require else []
        return aligner, [*required, Narrow(aligner.narrowed)]

    def _unavailable(self, pod: Pod, claims: Sequence[_Claimed]) -> "_Unavailable":
        reaches = []
        for each in claims:
            assert each.allocation and each.allocation.node_selector
            reach = self.columns.matching(each.allocation.node_selector.node_selector_terms)
            is_idle = self._holdings.users_of(each.key) <= {pod.uid and pod.key}
            reaches.append(
                (each, reach, is_idle and not self.store.get(ClaimReservation, each.key))
            )
        return _Unavailable(reaches, self._holdings, self.profile.deallocates)

    def _scores(self, allocatable: Allocatable, claims: Sequence[_Claimed]) -> Iterator[Check]:
        if self.columns.of_nodes(
            "is 1.35 or later", lambda node: is_later(node) or None
        ).values.any():
            settled = sum(
                8 - number
                for each in claims
                if each.allocation
                for request in each.spec.devices.requests
                for number, way in enumerate(
                    request.alternatives if request.first_available else ()
                )
                if any(result.request == way.name for result in each.allocation.devices.results)
            )
            yield EarlierAlternatives(allocatable, settled)

    def _reservations(
        self,
        claims: Sequence[_Claimed],
        allocatable: Allocatable,
        aligner: Aligner | None,
        served: Mapping[str, str],
        info: NodeInfo,
        pod: Pod,
        offer: Offer | None,
    ) -> Iterator[ClaimReservation]:
        wishes, devices, _, choices = asked = allocatable.on(info)
        assert not isinstance(choices, Failure)
        warnings: list[tuple[str, str]] = []
        if aligner and info.ledger and offer:
            choices = choices if self.profile.stock else aligner.on(info).choices
            warnings += aligner.warnings(asked, choices, info.ledger.policy.machine, offer)

        def reservation(
            name: str,
            key: str,
            uid: str,
            held: Allocation | None,
            made: ExtendedClaim | None = None,
        ) -> ClaimReservation:
            held = held or allocation(wishes, wishes.names.index(name), choices, devices, key + uid)
            own = tuple([text for claim, text in warnings if claim == name])
            return ClaimReservation(key, name, uid, held, own, made)

        reserved: dict[str, Allocation] = {}
        found = []
        for each in reversed(claims):  # Of two names for one claim, the last is in the wishes.
            key = each.key if each.claim else f"{pod.key}{UNMADE}{each.name}"
            held = each.allocation or reserved.get(key)
            found.append(reservation(each.name, key, each.claim.uid if each.claim else "", held))
            reserved[key] = found[-1].allocation
        yield from reversed(found)
        if unoffered := _unoffered(served, info):
            made = extended_claim(pod.spec, unoffered)
            yield reservation(EXTENDED, extended_claim_key(pod), "", None, made)


class _Unavailable(Fixed):
    def __init__(
        self, claims: Sequence[tuple[_Claimed, Mask, bool]], holdings: Holdings, deallocates: bool
    ) -> None:
        """Each claim comes with the rows that reach it, and whether no other pod uses it."""
        self._claims, self._holdings, self._deallocates = claims, holdings, deallocates
        reached = np.logical_and.reduce([reach for _, reach, _ in claims])
        super().__init__(~reached, "resourceclaim not available on the node")

    def remedy(self, failing: Ints) -> ApiObject | None:
        for each, reach, is_idle in self._claims if self._deallocates else ():
            if each.claim and is_idle and not reach[failing].all():
                return each.claim.deallocated()
        return None

    def explain(self, reason: Reason, info: NodeInfo) -> Reason:
        far = [each for each, reach, _ in self._claims if not reach[info.row]]
        details = [
            f"claim {each.name} has devices elsewhere, held by {self._holdings.describe(each.key)}"
            for each in far
        ]
        objects = tuple(f"{ResourceClaim.kind} {each.key}" for each in far)
        return reason._replace(detail="; ".join(details), objects=objects)


def _unoffered(served: Mapping[str, str], info: NodeInfo) -> dict[str, str]:
    return {name: each for name, each in served.items() if not info.node.allocatable.get(name)}


def _error(allocatable: Allocatable, claims: Sequence[_Claimed], info: NodeInfo) -> str:
    wishes, _, _, failure = allocatable.on(info)
    assert isinstance(failure, Failure)
    name = wishes.names[wishes.requests[failure.request].claim]
    key = next((each.key for each in claims if each.name == name), name)
    return failure.text.replace("{claim}", key, 1)
