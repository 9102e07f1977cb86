"""A question for the planner: a cluster, what happens to it, and how it is scheduled."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from msgspec.structs import replace

from corefit import limits
from corefit.controllers.control_plane import simulate
from corefit.controllers.named_nodes import without_overflow
from corefit.controllers.quotas import Quotas
from corefit.controllers.rollouts import Rollout
from corefit.controllers.skipped import Skipped
from corefit.engine import Profile
from corefit.errors import InputError
from corefit.objects.meta import WatchEvent
from corefit.objects.node import Node
from corefit.objects.pod import Pod
from corefit.planner.pools import Pool, added_nodes

SchedulerName: TypeAlias = Literal["corefit", "stock"]


class Scenario(NamedTuple):
    events: list[WatchEvent]  # What is LOADED comes first, and then what happens.
    pools: Sequence[Pool] = ()  # A node belongs to the first that selects it.
    profile: Profile = Profile()
    written: Sequence[WatchEvent] = ()  # This is the input before defaults and replicas are added.
    notes: Sequence[str] = ()  # These say what was assumed or left out in reading it.
    skipped: Sequence[Skipped] = ()
    scheduler: SchedulerName | None = None  # If none was asked for, the answer is corefit's.
    rollouts: Sequence[Rollout] = ()  # Changed templates call for these.
    rollout_notes: Sequence[str] = ()  # These matter only to somebody who rolls them out.
    quotas: Quotas | None = None  # Every pod of `events` has been charged to them.
    go_on: Callable[[list[WatchEvent]], list[WatchEvent]] = list  # It admits later changes.

    def under(self, scheduler: SchedulerName | None) -> "Scenario":
        """The same question, with this scheduler to pick the nodes."""
        profile = replace(self.profile, stock=scheduler == "stock")
        return self._replace(profile=profile, scheduler=scheduler)


def compose(written: Sequence[WatchEvent], pools: Sequence[Pool], profile: Profile) -> Scenario:
    """Add the pools' nodes to the input, and do what the control plane would."""
    taken = {event.object.key for event in written if isinstance(event.object, Node)}
    size = len(taken) + sum(pool.add for pool in pools)
    # A pod that a kubelet has rejected can be explained without its Node.
    if not (size or any(isinstance(each, Pod) and each.rejection for _, each in written)):
        raise InputError(
            "the input has no nodes: give some with -f (`kubectl get nodes -o yaml`), "
            "or make some up with --machine SOURCE --nodes N"
        )
    if size > limits.NODES:
        raise InputError(f"more nodes than the limit of {limits.NODES:,}")
    simulation = simulate(written, list(added_nodes(pools, taken)))
    events, notes = without_overflow(simulation.events)
    simulation = simulation._replace(events=events, notes=simulation.notes + notes)
    return Scenario(pools=pools, profile=profile, written=written, **simulation._asdict())
