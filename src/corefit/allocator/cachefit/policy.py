"""From a pod's demand to an offer or a refusal."""

from msgspec.structs import replace

from corefit.allocator.cachefit import memory, refusals
from corefit.allocator.cachefit.container import NOTHING, Placer, Supply
from corefit.allocator.cachefit.pod import Planner
from corefit.allocator.cachefit.search import cheapest
from corefit.allocator.offer import Grant, Offer, Refusal, Room
from corefit.allocator.reserved import reserved_cpus
from corefit.allocator.settings import Settings
from corefit.hardware.machine import Machine
from corefit.objects.demand import Demand, Need

OVERLAP = (
    "this machine's cores, L3 caches, sockets or NUMA nodes partly overlap, and were cut where "
    "they cross: the CPUs may span more sockets or caches than they need to"
)
MIXED_BINDING = (
    "containers bound to different sets of NUMA nodes share a node here: the kernel does not keep "
    "one to its part of that node's memory, so another may run out"
)


class Cachefit:
    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.machine = machine
        self.settings = settings
        self.reserved = reserved_cpus(machine, replace(settings, cpu_policy="static"))
        self._placer = Placer(machine, settings)
        self._assumptions = () if self._placer.tree.nested else (OVERLAP,)
        self._unconstrained = not (self._placer.aligned or settings.static_memory)

    def offer(self, room: Room, demand: Demand) -> Offer | Refusal:
        needs = [need for need in demand.containers if need.cpus]
        if not needs:
            return Offer(room, ())
        if len(needs) == 1 and self._unconstrained and not demand.require:
            # Most pods, and nothing to plan.
            (need,), placer, free = needs, self._placer, room.shared & ~self.reserved
            pick = cheapest(placer.tree, free, need.cpus, free, placer.whole_only)
            if pick and pick[1] != room.shared:
                return Offer(room, (Grant(need.name, need.role, pick[1]),), (), self._assumptions)
        return self._unsupported(demand, needs) or self._plan(room, demand, needs)

    def _unsupported(self, demand: Demand, needs: list[Need]) -> Refusal | None:
        if demand.require == "l3" and not self.machine.l3:
            return refusals.NO_L3
        if self._placer.aligned and any(n for c in demand.containers for _, n in c.devices):
            return refusals.devices(self.settings.topology_policy)
        if self.settings.static_memory and any(need.memory for need in needs):
            sizes = [node.memory for node in self.machine.numa if node.cpus]
            if not sizes or None in sizes:
                return refusals.UNKNOWN_MEMORY
        return None

    def _plan(self, room: Room, demand: Demand, needs: list[Need]) -> Offer | Refusal:
        settings, stock = self.settings, NOTHING.memory
        if settings.static_memory:
            stock = self._placer.allocatable - memory.held(room.blocks)
            needs = [need._replace(memory=tuple(m for m in need.memory if m[1])) for need in needs]
        else:
            needs = [Need(need.name, need.role, need.cpus) for need in needs]
        free = Supply(room.shared & ~self.reserved, stock)
        as_one = settings.topology_scope == "pod" and settings.topology_policy != "none"
        planner = Planner(self._placer, needs, demand.require, as_one)
        if not (plan := planner.plan(free)):
            return refusals.explain(planner, free)
        if sum(seat.extra for seat in plan) == room.shared.bit_count():
            return refusals.LAST_SHARED_CPU
        grants = tuple(
            Grant(need.name, need.role, seat.cpus, seat.blocks)
            for need, seat in zip(needs, plan, strict=True)
        )
        doubts = () if all(seat.proven for seat in plan) else (refusals.UNTRIED_NODES,)
        return Offer(room, grants, _warnings(room, grants), self._assumptions + doubts)


def _warnings(room: Room, grants: tuple[Grant, ...]) -> tuple[str, ...]:
    new = {block.nodes for grant in grants if grant.role != "init" for block in grant.blocks}
    bound = new.union(block.nodes for block in room.blocks)
    mixed = any(one != other and set(one) & set(other) for one in new for other in bound)
    return (MIXED_BINDING,) if mixed else ()
