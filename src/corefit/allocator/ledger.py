"""Who holds which CPUs and memory on one node.

A ledger is a value: `commit` and `release` return a new one. So like nodes share a ledger until
they differ, and "what if these pods left?" needs no undoing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from corefit.allocator.offer import Block, Grant, Offer, Policy, Refusal, Room
from corefit.allocator.proposal import Proposal
from corefit.allocator.settings import STRICT
from corefit.hardware import cpuset
from corefit.hardware.cpuset import CpuSet
from corefit.objects.demand import Demand


class StaleOffer(Exception):
    """The ledger has changed since the offer was made."""


@dataclass(frozen=True, slots=True)
class Ledger:
    policy: Policy
    room: Room
    held: Mapping[str, tuple[Grant, ...]]  # by pod, as `namespace/name`
    assumptions: tuple[str, ...] = ()  # what was inferred; any makes answers `estimated`

    @classmethod
    def empty(cls, policy: Policy) -> "Ledger":
        strict = STRICT in policy.settings.cpu_options
        shared = policy.machine.online & ~(policy.reserved if strict else 0)
        return cls(policy, Room(shared), {}, policy.settings.assumptions)

    @property
    def free(self) -> CpuSet:
        """The CPUs that can still be pinned."""
        return self.room.shared & ~self.policy.reserved

    @property
    def holders(self) -> dict[str, CpuSet]:
        """The CPUs of each pod that has some."""
        held = {pod: cpuset.union(g.cpus for g in grants) for pod, grants in self.held.items()}
        return {pod: cpus for pod, cpus in held.items() if cpus}

    def offer(self, demand: Demand) -> Offer | Refusal:
        """What the node would give a pod that the scheduler is thinking of sending."""
        return _offer(self.policy, self.room, demand)

    def offer_bound(self, demand: Demand, annotations: Mapping[str, str]) -> Offer | Refusal:
        """What the node gives a pod that is already bound, and may carry a proposal."""
        if self.policy.takes_proposals and (proposal := Proposal.read(annotations)).cpus:
            return self.policy.follow(self.room, demand, proposal)
        return self.offer(demand)

    def annotations(self, offer: Offer) -> dict[str, str]:
        """What a Binding must carry for the node to give the pod this offer."""
        grants = offer.grants if self.policy.takes_proposals else ()
        return Proposal({grant.container: grant.cpus for grant in grants if grant.cpus}).annotations

    def commit(self, pod: str, offer: Offer) -> "Ledger":
        if offer.basis != self.room or pod in self.held:
            raise StaleOffer(pod)
        shared = self.room.shared
        added: list[Block] = []
        for grant in offer.grants:
            shared &= ~grant.cpus
            added += grant.blocks
        return self._with(shared, {**self.held, pod: offer.grants}, added=added)

    def release(self, pod: str) -> "Ledger":
        """Free all that the pod holds, which may be nothing."""
        if pod not in self.held:
            return self
        held = dict(self.held)
        shared = self.room.shared
        removed: list[Block] = []
        for grant in held.pop(pod):
            shared |= grant.cpus
            removed += grant.blocks
        return self._with(shared, held, removed=removed)

    def resize(self, pod: str, demand: Demand) -> "Ledger":
        """The ledger once a running pod's resources have been changed in place."""
        without = self.release(pod)
        offer = self.policy.resize(without.room, demand, self.held[pod])
        return without.commit(pod, offer) if offer else self

    def finish_init(self, pod: str, container: str) -> "Ledger":
        """Free what only this init container held. The kubelet never does; `cachefit` does."""
        grants = self.held.get(pod, ())
        done = next((g for g in grants if g.container == container and g.role == "init"), None)
        if done is None:
            return self
        rest = tuple(grant for grant in grants if grant is not done)
        shared = self.room.shared | done.cpus & ~cpuset.union(grant.cpus for grant in rest)
        return self._with(shared, {**self.held, pod: rest}, removed=done.blocks)

    def past_init(self, pod: str) -> "Ledger":
        """The ledger once all of the pod's init containers have ended."""
        ledger = self
        for grant in self.held.get(pod, ()) if self.policy.frees_init_cpus else ():
            ledger = ledger.finish_init(pod, grant.container)
        return ledger

    def after_rejection(self, grants: tuple[Grant, ...]) -> "Ledger":
        """A kubelet gives a rejected pod some grants and takes them back, not always cleanly."""
        return self.commit("", Offer(self.room, grants)).release("")

    def _with(
        self,
        shared: CpuSet,
        held: Mapping[str, tuple[Grant, ...]],
        added: Sequence[Block] = (),
        removed: Sequence[Block] = (),
    ) -> "Ledger":
        _, blocks, books = self.room
        if added or removed:
            kept = [*blocks, *added]
            for block in removed:
                kept.remove(block)
            blocks = tuple(sorted(kept))
            books = self.policy.tally(self.room, added, removed, blocks)
        return Ledger(self.policy, Room(shared, blocks, books), held, self.assumptions)

    def validate(self) -> None:
        """Recompute the room from what is held, and check that nothing is held twice."""
        taken = self.policy.reserved
        for pod, cpus in self.holders.items():
            assert not cpus & taken, f"{pod} holds CPUs {cpuset.show(cpus & taken)} of another's"
            taken |= cpus
        assert self.free == self.policy.machine.online & ~taken, "free CPUs are out of step"
        blocks = [b for grants in self.held.values() for grant in grants for b in grant.blocks]
        assert self.room.blocks == tuple(sorted(blocks)), "bound memory is out of step"


@lru_cache(maxsize=1 << 15)
def _offer(policy: Policy, room: Room, demand: Demand) -> Offer | Refusal:
    return policy.offer(room, demand)
