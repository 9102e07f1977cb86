"""A policy's answers, and the part of a ledger that they depend on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from corefit.allocator.proposal import Proposal
from corefit.allocator.settings import Settings
from corefit.hardware.cpuset import CpuSet
from corefit.hardware.machine import Machine
from corefit.objects.demand import Demand, Role


class Block(NamedTuple):
    """Memory, huge pages or devices, bound to NUMA nodes."""

    resource: str
    nodes: tuple[int, ...]
    amounts: tuple[int, ...]  # taken from each of those nodes


Blocks: TypeAlias = Sequence[Block]


class Tally(NamedTuple):
    """The memory manager's own books, which `allocator.tally` explains."""

    used: frozenset[tuple[tuple[int, str], int]]  # bytes, by NUMA node and resource
    groups: frozenset[tuple[int, tuple[int, ...]]]  # for each node in use, the nodes it is tied to


class Room(NamedTuple):
    """All that a policy needs to know of a ledger. Equal rooms get equal offers."""

    shared: CpuSet  # what nobody holds; reserved CPUs too, without `strict-cpu-reservation`
    blocks: tuple[Block, ...] = ()  # what is held, sorted
    tally: Tally | None = None  # only while it differs from the sum of the blocks


class Grant(NamedTuple):
    """What one container holds."""

    container: str
    role: Role
    cpus: CpuSet
    blocks: tuple[Block, ...] = ()


class Offer(NamedTuple):
    basis: Room
    grants: tuple[Grant, ...]  # containers that get nothing of their own are left out
    warnings: tuple[str, ...] = ()  # harm that taking the offer would do
    assumptions: tuple[str, ...] = ()  # what was inferred for this pod


class Refusal(NamedTuple):
    reason: str  # one word, as in a pod's status: `TopologyAffinityError`
    message: str  # as in a pod's status
    cause: str  # alike on every node that refuses alike, to follow "3 node(s) "
    advice: str = ""  # what was needed, what was free, and which setting would change it
    partial: tuple[Grant, ...] = ()  # what the kubelet hands out before it gives up
    assumptions: tuple[str, ...] = ()  # as in an offer


class Policy(ABC):
    """Whoever picks CPUs on a node. Callers go by these traits, and never by a policy's name."""

    machine: Machine
    settings: Settings
    reserved: CpuSet

    pins = True  # Containers that qualify are given CPUs of their own.
    names_cpus = True  # Its CPU numbers are the kernel's, and do not merely stand in for counts.
    takes_proposals = False  # It heeds the CPUs that the scheduler chose when it bound the pod.
    frees_init_cpus = False  # An init container's CPUs are freed when it ends, not with its pod.
    optimal = False  # It finds a placement if there is one, so taking CPUs away never helps a pod.

    @abstractmethod
    def offer(self, room: Room, demand: Demand) -> Offer | Refusal:
        """What the pod would get. Asking changes nothing."""

    def follow(self, room: Room, demand: Demand, proposal: Proposal) -> Offer | Refusal:
        """What a pod would get that comes with a proposal."""
        return self.offer(room, demand)

    def resize(self, room: Room, demand: Demand, had: tuple[Grant, ...]) -> Offer | None:
        """What a running pod holds once it asks for this instead. None if it is left as it is."""
        return None

    def tally(self, before: Room, added: Blocks, removed: Blocks, after: Blocks) -> Tally | None:
        """Its own books of memory after a change, if they no longer match what is held."""
        return None
