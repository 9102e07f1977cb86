"""A scenario that has been played to its end."""

from typing import NamedTuple

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from corefit.planner.cluster import SimulatedCluster
from corefit.planner.plan import Outcome
from corefit.planner.results import Plan, answer
from corefit.planner.rollouts import RolloutResult


class Run(NamedTuple):
    plan: Plan
    outcomes: list[Outcome]
    cluster: SimulatedCluster  # as it is at the end
    notes: list[str]


def concluded(
    outcomes: list[Outcome],
    cluster: SimulatedCluster,
    crowded: int | UnsetType = UNSET,
    rollouts: list[RolloutResult] | None = None,
) -> Run:
    notes = list(cluster.notes(outcome.pod for outcome in outcomes))
    plan = answer(outcomes, cluster, crowded)
    if rollouts is not None:
        plan = replace(plan, rollouts=rollouts)
    return Run(plan, outcomes, cluster, notes)
