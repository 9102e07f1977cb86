"""Planning a pod's containers together.

Sidecars and apps last, so they choose first. Each init container then borrows from the containers
that start after it. One order of choosing can spoil what another would fit, so a few are tried,
until one gives every container the span that it would get alone.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import permutations, product
from typing import TypeAlias

from corefit.allocator.cachefit import memory
from corefit.allocator.cachefit.container import NOTHING, Placer, Seat, Supply
from corefit.allocator.cachefit.cost import SMALLEST_SPAN, SPAN
from corefit.allocator.peak import peak
from corefit.hardware.cpuset import CpuSet
from corefit.objects.demand import Level, Need

EVERY_ORDER = 4  # lasting containers; more than this are tried in three orders only

Plan: TypeAlias = list[Seat]  # one for each container


class Planner:
    def __init__(
        self, placer: Placer, needs: Sequence[Need], require: Level | None, as_one: bool
    ) -> None:
        """With `as_one`, the topology policy judges the pod, not each container."""
        self.placer, self.needs, self.require, self.as_one = placer, needs, require, as_one
        self.peak = peak(needs)

    def plan(self, free: Supply) -> Plan | None:
        if len(self.needs) == 1:
            seat = self.place(self.peak, free)
            return [seat] if seat else None
        if not self.as_one:
            return self._best(free)

        placer, limit = self.placer, self.placer.limit(self.peak)
        plans = [plan for node in placer.nodes if (plan := self._best(self._on([node], free)))]
        if plans or limit == 1:
            return min(plans, key=self._rank, default=None)
        if seat := placer.place(self.peak, None, free, limit):
            plan = self._best(self._on(placer.nodes_of([seat]), free)) or self._best(free)
            if plan and len(placer.nodes_of(plan)) <= limit:
                return [each._replace(proven=each.proven and seat.proven) for each in plan]
        return None

    def place(self, need: Need, free: Supply, lent: Supply = NOTHING) -> Seat | None:
        judged = self.peak if self.as_one else need
        limit = 1 if self.require == "numa" else self.placer.limit(judged)
        return self.placer.place(need, self.require, free, limit, lent)

    def _on(self, nodes: list[int], free: Supply) -> Supply:
        stock = Counter({key: size for key, size in free.memory.items() if key[0] in nodes})
        return Supply(free.cpus & self.placer.cpus_of(nodes), stock)

    def _best(self, free: Supply) -> Plan | None:
        if free.cpus.bit_count() < self.peak.cpus:
            return None
        alone = cache(lambda need: self.place(need, free))

        def unbeaten(need: Need, seat: Seat) -> bool:
            span = seat.cost >> SPAN
            return span == SMALLEST_SPAN or not (own := alone(need)) or span <= own.cost >> SPAN

        plans = []
        for order, nest in self._ways(free):
            if plan := self._fill(free, order, nest):
                held = sum(seat.extra for seat in plan)
                if held == self.peak.cpus and all(map(unbeaten, self.needs, plan)):
                    return plan
                plans.append(plan)
            elif not all(map(alone, self.needs)):
                break
        return min(plans, key=self._rank, default=None)

    def _rank(self, plan: Plan) -> tuple[int, ...]:
        lasting = [s for s, need in zip(plan, self.needs, strict=True) if need.role != "init"]
        return (
            sum(seat.extra for seat in plan),
            sum(seat.cost >> SPAN for seat in lasting),
            sum(seat.cost for seat in plan),
        )

    def _ways(self, free: Supply) -> Iterator[tuple[Sequence[int], dict[int, CpuSet]]]:
        """Orders for the lasting containers to choose in, and the CPUs that each tries first."""
        needs = self.needs
        listed = [i for i, need in enumerate(needs) if need.role != "init"]
        largest = sorted(listed, key=lambda i: -needs[i].cpus)
        yield largest, {}

        # Swapping like apps changes nothing. Sidecars differ in whom they can lend to.
        kinds = [need._replace(name="") if need.role == "app" else need for need in needs]
        orders = (
            permutations(largest)
            if len(listed) <= EVERY_ORDER
            else (largest, largest[::-1], listed)
        )
        distinct = {tuple(kinds[i] for i in order): order for order in orders}
        yield from product(list(distinct.values())[1:], [{}])

        # Seat the largest init container first, and the containers after it in its CPUs.
        inits = [i for i, need in enumerate(needs) if need.role == "init"]
        first = max(inits, key=lambda i: needs[i].cpus, default=None)
        if first is not None and (seat := self.place(needs[first], free)):
            nest = {i: seat.cpus if i > first else ~seat.cpus for i in listed}
            yield from product(distinct.values(), [nest])

    def _fill(self, free: Supply, order: Sequence[int], nest: dict[int, CpuSet]) -> Plan | None:
        seats = {}
        for index in order:
            need, seat = self.needs[index], None
            if nest:
                seat = self.place(need, free._replace(cpus=free.cpus & nest[index]))
            if not (seat := seat or self.place(need, free)):
                return None
            seats[index], free = seat, _without(free, seat)

        lent = NOTHING
        for index, need in reversed(list(enumerate(self.needs))):
            if need.role == "init":
                if not (seat := self.place(need, free, lent)):
                    return None
                seats[index], free = seat, _without(free, seat)
            lent = _with(lent, seats[index])
        return [seats[index] for index in range(len(seats))]


def _with(supply: Supply, seat: Seat) -> Supply:
    stock = supply.memory + memory.held(seat.blocks) if seat.blocks else supply.memory
    return Supply(supply.cpus | seat.cpus, stock)


def _without(supply: Supply, seat: Seat) -> Supply:
    stock = supply.memory - memory.held(seat.blocks) if seat.blocks else supply.memory
    return Supply(supply.cpus & ~seat.cpus, stock)
