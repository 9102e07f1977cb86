"""Who runs where on a managed node. Events go in and effects come out; nothing here does I/O.

Every event changes some `Tenant`, and then the ledger is made to hold what that tenant demands.
A container's `placement` follows from the ledger: its own CPUs, or else the shared pool. What the
runtime has yet to be told of that comes out of `updates`, whenever there is a reply to carry it.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from corefit.agent.manage.claims import Claim
from corefit.agent.manage.containers import NO_QUOTA, UNKNOWN, Container, Placement, Size, Update
from corefit.agent.manage.seating import Seating, Spot, Spots
from corefit.agent.manage.tenant import LEVELS, Tenant
from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Offer, Policy, Refusal
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.objects.pod import REQUIRE, Pod


class Mend(NamedTuple):
    """For a cgroup's files."""

    found: Placement
    wanted: Placement
    drifted: bool  # it had been given this already


class Core:
    def __init__(
        self,
        policy: Policy,
        claims: Iterable[Claim],
        containers: Collection[Container],
        before: "Core | None" = None,
    ) -> None:
        """Rebuild from the node's pods and the runtime's containers."""
        self.ledger = Ledger.empty(policy)
        self.anywhere = Placement.anywhere(policy.machine)
        self.tenants = {claim.id: Tenant(claim.id, claim) for claim in claims}
        self.containers: dict[str, Container] = {}
        self.refused: dict[Tenant, str] = {}  # and why, oldest first
        for container in sorted(containers, key=lambda each: each.running):
            self._enter(container)
        self._rebuild({id_: t.spots for id_, t in before.tenants.items()} if before else {})

    # Events from the API server

    def claim(self, claim: Claim) -> None:
        tenant = self.tenants.setdefault(claim.id, Tenant(claim.id))
        tenant.stated = claim
        self._settle(tenant)

    def withdraw(self, claim: Claim) -> None:
        tenant = self.tenants.get(claim.id)
        if tenant and tenant.stated is claim:  # a static pod may have a new mirror already
            self.claim(claim._replace(pod=None, ending=True))

    # Events from the runtime. Those that give a text are refused, for that reason.

    def create(self, container: Container) -> str | None:
        self._settle(self._enter(container))
        if why := self.why_unpinned(container):
            self.stop(container.id)
        return why

    def start(self, container: Container) -> str | None:
        if container.id not in self.containers:  # created while we were connecting
            self._settle(self._enter(container))
        known = self.containers[container.id]
        why = self.why_unpinned(known)
        known.running = not why
        return why

    def resize(self, id_: str, size: Size, asked: Placement) -> str | None:
        """`asked` is what the runtime is about to apply; a zero leaves that field alone."""
        container = self.containers[id_]
        tenant, name, old = self.tenants[container.pod], container.name, container.size
        ledger, spots, seated = self.ledger, tenant.spots, tenant.seated
        was_short = tenant.lacks(name)
        tenant.sizes[name] = size
        self._seat(tenant)
        if not was_short and (why := self.why_unpinned(container)):
            self.ledger, tenant.spots, tenant.seated = ledger, spots, seated
            tenant.sizes[name] = old
            self.refused.pop(tenant)
            self._seat(tenant)
            return why
        container.size = size
        container.told = Placement(*(a or b for a, b in zip(asked, container.told, strict=True)))
        self._retry()
        return None

    def stop(self, id_: str) -> None:
        if container := self.containers.pop(id_, None):
            tenant = self.tenants[container.pod]
            del tenant.living[container.name]
            self._settle(tenant)

    # Effects

    def updates(self) -> list[Update]:
        """What the runtime has not been told. Others leave a container's CPUs before it comes."""
        due = []
        for container in self.containers.values():
            container.given = wanted = self.placement(container)
            if container.told != wanted:
                if (told := container.told.spelled_out(self.anywhere)) != wanted:
                    due.append(Update(container, told, wanted))
                container.told = wanted
        return sorted(due, key=lambda update: self.is_pinned(update.container))

    def compare(self, container: Container, found: Placement) -> Mend | None:
        """What to write, given what its cgroup's files say. The next reply will repeat it."""
        wanted, found = self.placement(container), found.spelled_out(self.anywhere)
        if not self.is_pinned(container):
            found = found._replace(quota=wanted.quota)  # that is the kubelet's affair, and burst's
        given, container.given = container.given, wanted
        if found == wanted:
            return None
        fields = zip(container.told, found, wanted, strict=True)
        container.told = Placement(*(told if a == b else UNKNOWN for told, a, b in fields))
        return Mend(found, wanted, given == wanted)

    # Questions

    def placement(self, container: Container) -> Placement:
        if spot := self.tenants[container.pod].spots.get(container.name):
            return Placement(spot.cpus, spot.mems or self.anywhere.mems, NO_QUOTA)
        return Placement(self.ledger.room.shared, self.anywhere.mems, container.size.quota)

    def is_pinned(self, container: Container) -> bool:
        return container.name in self.tenants[container.pod].spots

    def why_unpinned(self, container: Container) -> str | None:
        tenant = self.tenants[container.pod]
        return self.refused[tenant] if tenant.lacks(container.name) else None

    def published(self) -> tuple[Ledger, tuple[Pod, ...]]:
        """The ledger, with the pods that the API server lists under their names; and those pods."""
        pods = {id_: t.stated.pod for id_, t in self.tenants.items() if t.stated and t.stated.pod}
        held = {pods[id_].key if id_ in pods else id_: g for id_, g in self.ledger.held.items()}
        return replace(self.ledger, held=held), tuple(p for p in pods.values() if not p.finished)

    def _enter(self, container: Container) -> Tenant:
        tenant = self.tenants.setdefault(container.pod, Tenant(container.pod))
        for ended in tenant.enter(container):
            del self.containers[ended.id]
        self.containers[container.id] = container
        return tenant

    def _settle(self, tenant: Tenant) -> None:
        room = self.ledger.room
        self._seat(tenant)
        if tenant.gone:
            del self.tenants[tenant.id]
        if self.ledger.room != room:
            self._retry()

    def _retry(self) -> None:
        for tenant in list(self.refused):
            self._seat(tenant)

    def _seat(self, tenant: Tenant, near: Mapping[str, CpuSet] = {}) -> None:
        """Make the ledger hold what the tenant demands, or else what it can keep of that."""
        demand = tenant.demand
        if demand == tenant.seated:
            return
        claim, seating = tenant.claim, Seating(self.ledger.release(tenant.id), demand)
        kept = seating.keep(_living_first(tenant, tenant.spots))
        near = {**near, **{name: spot.cpus for name, spot in tenant.spots.items()}}
        found: Spots | Refusal | str = seating.complete(kept, near, claim.proposal)
        if claim.require not in LEVELS and found != kept:
            found = f"{REQUIRE} is {claim.require!r:.60}, which is not l3, numa or socket"
        if isinstance(found, Refusal):
            found = f"the node {found.cause}: {found.advice}"
        if isinstance(found, str):
            self._hold(tenant, seating, kept)
            self.refused[tenant] = found
        else:
            self._hold(tenant, seating, found)
            self.refused.pop(tenant, None)
            tenant.seated = demand

    def _hold(self, tenant: Tenant, seating: Seating, spots: Spots) -> None:
        tenant.spots, tenant.seated = spots, None
        self.ledger = self.ledger.release(tenant.id)
        if spots:
            offer = Offer(self.ledger.room, seating.grants(spots))
            self.ledger = self.ledger.commit(tenant.id, offer)

    def _rebuild(self, remembered: Mapping[str, Spots]) -> None:
        """First what is running keeps its CPUs, then what we remember, and then the rest choose."""
        pools = {
            each.told.cpus
            for each in self.containers.values()
            if each.told.cpus > 0 and not self.tenants[each.pod].lacks(each.name)
        }
        told = {
            tenant: {
                name: Spot(each.told.cpus, max(each.told.mems, 0))
                for name, each in tenant.living.items()
                if each.told.cpus > 0 and each.told.cpus not in {*pools, self.anywhere.cpus}
            }
            for tenant in self.tenants.values()
        }
        # Memory that is bound to few nodes is booked before memory that has a choice.
        pinned = sorted(
            (tenant for tenant in self.tenants.values() if tenant.demand.pinned),
            key=lambda tenant: sum(spot.mems.bit_count() for spot in told[tenant].values()),
        )
        for tenant in pinned:
            self._keep(tenant, told[tenant])
        for tenant in pinned:
            self._keep(tenant, remembered.get(tenant.id, {}))

        # The runtime does not list containers that have exited. But the CPUs of one that waits to
        # restart are missing from the pool that the others were told of.
        missing = self.anywhere.cpus & ~cpuset.union(pools) if pools else 0
        for tenant in sorted(pinned, key=_precedence):
            near = {name: spot.cpus for name, spot in told[tenant].items()}
            claim, hole = tenant.claim, missing & self.ledger.free
            for need in tenant.demand.containers:
                if need.name in claim.ran - tenant.living.keys() and need.cpus <= hole.bit_count():
                    proposed = (
                        claim.proposal.cpus.get(need.name, 0) if claim.proposal.vouched else 0
                    )
                    near[need.name] = proposed if proposed and not proposed & ~hole else hole
            self._seat(tenant, near)

    def _keep(self, tenant: Tenant, had: Spots) -> None:
        seating = Seating(self.ledger.release(tenant.id), tenant.demand)
        self._hold(tenant, seating, seating.keep({**tenant.spots, **had, **tenant.spots}))


def _living_first(tenant: Tenant, spots: Spots) -> Spots:
    return dict(sorted(spots.items(), key=lambda item: item[0] not in tenant.living))


def _precedence(tenant: Tenant) -> tuple[bool, bool, bool, bool, str, str]:
    """Pods that held CPUs before, then those that were promised some, then those that run."""
    claim = tenant.claim
    return (
        not tenant.spots,
        not claim.ran - claim.done - tenant.living.keys(),
        not (claim.proposal.vouched and claim.proposal.cpus),
        not tenant.living,
        claim.pod.created if claim.pod else "",
        tenant.id,
    )
