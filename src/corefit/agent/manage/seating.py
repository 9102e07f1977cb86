"""CPUs for a pod that may have some already, or a proposal.

The policy plans pods that have nothing yet. After a restart of the agent or a resize, some
containers must stay where they are, and the others are fitted round them by the same rules.
"""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from corefit.agent.manage.claims import Proposal
from corefit.allocator.cachefit import memory, refusals
from corefit.allocator.cachefit.container import ANYWHERE, NOTHING, Placer, Seat, Supply
from corefit.allocator.cachefit.cost import BROKEN, SLOW
from corefit.allocator.cachefit.pod import Planner
from corefit.allocator.cachefit.search import cheapest
from corefit.allocator.ledger import Ledger
from corefit.allocator.offer import Grant, Policy, Refusal
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.objects.demand import Demand, Need


class Spot(NamedTuple):
    cpus: CpuSet
    mems: int = 0  # the NUMA nodes that its memory is bound to, if it is

    @classmethod
    def of(cls, given: Grant | Seat) -> "Spot":
        return cls(given.cpus, cpuset.of(node for block in given.blocks for node in block.nodes))


Spots: TypeAlias = Mapping[str, Spot]  # by container


class Seating:
    """One pod, before a ledger in which it holds nothing."""

    def __init__(self, ledger: Ledger, demand: Demand) -> None:
        self._ledger, self._demand, self._placer = ledger, demand, _placer(ledger.policy)
        settings, stock = ledger.policy.settings, NOTHING.memory
        if settings.static_memory:
            stock = self._placer.allocatable - memory.held(ledger.room.blocks)
        self._free = Supply(ledger.free, stock)
        self.needs = {
            need.name: need._replace(
                memory=tuple(each for each in need.memory if each[1] and settings.static_memory)
            )
            for need in demand.containers
            if need.cpus
        }
        self._turn = {name: turn for turn, name in enumerate(self.needs)}
        self._as_one = settings.topology_scope == "pod" and settings.topology_policy != "none"

    def keep(self, had: Spots) -> Spots:
        """Those that are free and of the right size. Of two that clash, the first stays."""
        kept: dict[str, Spot] = {}
        for name, (cpus, mems) in had.items():
            if (need := self.needs.get(name)) and cpus.bit_count() == need.cpus:
                supply, spot = self._supply(need, kept), Spot(cpus, mems if need.memory else 0)
                if (
                    not cpus & ~supply.cpus
                    and memory.covers(supply.memory, cpuset.members(spot.mems), need.memory)
                    and self._leaves_a_pool({**kept, name: spot})
                ):
                    kept[name] = spot
        return kept

    def complete(
        self, kept: Spots, near: Mapping[str, CpuSet], proposal: Proposal
    ) -> Spots | Refusal:
        """A spot for every container. One that is not `kept` draws first on what is `near` it."""
        if kept.keys() == self.needs.keys():
            return kept
        if kept or near.keys() & self.needs.keys():
            # What the idle machine would refuse, such as devices, is refused here too.
            if isinstance(idle := Ledger.empty(self._ledger.policy).offer(self._demand), Refusal):
                return idle
            if proposal.vouched and all(proposal.cpus.get(n) == s.cpus for n, s in kept.items()):
                near = {**proposal.cpus, **near}
            spots = self._fill(kept, near, {})
            if kept or not isinstance(spots, Refusal):
                return spots
        offer = self._ledger.offer(self._demand)
        if isinstance(offer, Refusal):
            return offer
        return self._better({grant.container: Spot.of(grant) for grant in offer.grants}, proposal)

    def grants(self, spots: Spots) -> tuple[Grant, ...]:
        """With memory booked as the policy books it: init containers borrow from later ones."""
        needs = [need for need in self.needs.values() if need.name in spots]
        stock, grants = self._free.memory, dict[str, Grant]()
        for need in sorted(needs, key=lambda need: (need.role == "init", -self._turn[need.name])):
            cpus, mems = spots[need.name]
            lenders = (g for name, g in grants.items() if not self._rivals(need.name, name))
            lent = memory.held(block for grant in lenders for block in grant.blocks)
            blocks = memory.bind(stock, lent, cpuset.members(mems), need.memory)
            stock = stock - memory.held(blocks)
            grants[need.name] = Grant(need.name, need.role, cpus, blocks)
        return tuple(grants[need.name] for need in needs)

    def _better(self, own: Spots, proposal: Proposal) -> Spots:
        if all(proposal.cpus.get(name) == spot.cpus for name, spot in own.items()):
            return own
        if any(proposal.cpus.get(n.name, 0).bit_count() != n.cpus for n in self.needs.values()):
            return own
        if isinstance(proposed := self._fill({}, {}, proposal.cpus), Refusal):
            return own
        # Our scheduler's pods can arrive in another order than it placed them in, so the tightest
        # hole may be meant for the next. Anyone else would be helping itself to an empty cache.
        finest = SLOW if proposal.vouched else BROKEN
        return min(proposed, own, key=lambda spots: self._rank(spots, finest))

    def _rank(self, spots: Spots, finest: int) -> tuple[int, ...]:
        """The policy's aims, down to the `finest` that counts."""
        costs = Counter[bool]()
        for name, (cpus, _) in spots.items():
            pick = cheapest(self._placer.tree, cpus, cpus.bit_count(), self._free.cpus, False)
            assert pick
            costs[self.needs[name].role == "init"] += pick[0] // finest
        return (
            _cpus(spots).bit_count(),
            len(self._nodes(spots)) if self._as_one else 0,
            sum(spot.mems.bit_count() for spot in spots.values()),
            costs[False],
            costs[True],
        )

    def _fill(
        self, kept: Spots, near: Mapping[str, CpuSet], only: Mapping[str, CpuSet]
    ) -> Spots | Refusal:
        placer, needs, spots = self._placer, list(self.needs.values()), dict(kept)
        planner = Planner(placer, needs, self._demand.require, self._as_one)
        lasting = sorted((n for n in needs if n.role != "init"), key=lambda need: -need.cpus)
        for need in [*lasting, *reversed(needs)]:
            if need.name in spots:
                continue
            cpus, stock = self._supply(need, spots)
            cpus &= only.get(need.name, ANYWHERE)
            lent = cpus & near.get(need.name, 0) or cpus & _cpus(spots)
            home = placer.cpus_of(self._nodes(spots)) if self._as_one and spots else ANYWHERE
            for region in dict.fromkeys((home, ANYWHERE)):
                borrowed = NOTHING._replace(cpus=lent & region)
                if seat := planner.place(need, Supply(cpus & region & ~lent, stock), borrowed):
                    if need.name in near and seat.cpus & ~lent:
                        seat = self._narrowed(planner, need, seat, Supply(cpus, stock))
                    spots[need.name] = Spot.of(seat)
                    break
            else:
                return refusals.explain(planner, self._free)
        if self._as_one and len(self._nodes(spots)) > placer.limit(planner.peak):
            return refusals.explain(planner, self._free)
        return spots if self._leaves_a_pool(spots) else refusals.LAST_SHARED_CPU

    def _narrowed(self, planner: Planner, need: Need, seat: Seat, free: Supply) -> Seat:
        """One that outgrows its CPUs leaves them for fewer caches, but stays by its memory."""
        placer, span = self._placer, self._ledger.policy.machine.span
        beside = free._replace(cpus=free.cpus & placer.cpus_of(placer.nodes_of([seat])))
        return min(seat, planner.place(need, beside) or seat, key=lambda each: span(each.cpus))

    def _rivals(self, one: str, other: str) -> bool:
        """Two containers run at the same time, unless the earlier is an init container."""
        return self.needs[min(one, other, key=self._turn.__getitem__)].role != "init"

    def _supply(self, need: Need, spots: Spots) -> Supply:
        """What is left for it by the containers that run at the same time."""
        rivals = {name: spot for name, spot in spots.items() if self._rivals(need.name, name)}
        stock = self._free.memory
        if need.memory:
            stock = stock - memory.held(b for grant in self.grants(rivals) for b in grant.blocks)
        return Supply(self._free.cpus & ~_cpus(rivals), stock)

    def _nodes(self, spots: Spots) -> list[int]:
        return self._placer.nodes_of(Seat(0, 0, g.cpus, g.blocks) for g in self.grants(spots))

    def _leaves_a_pool(self, spots: Spots) -> bool:
        return bool(self._ledger.room.shared & ~_cpus(spots))


def _cpus(spots: Spots) -> CpuSet:
    return cpuset.union(spot.cpus for spot in spots.values())


@lru_cache(maxsize=1)
def _placer(policy: Policy) -> Placer:
    return Placer(policy.machine, policy.settings)
