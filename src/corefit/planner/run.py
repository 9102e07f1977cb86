"""A scenario that has been played to its end."""

from typing import NamedTuple

from msgspec import UNSET, UnsetType

from corefit.planner.cluster import SimulatedCluster
from corefit.planner.plan import Outcome
from corefit.planner.results import Plan, answer


class Run(NamedTuple):
    plan: Plan
    outcomes: list[Outcome]
    cluster: SimulatedCluster  # as it is at the end
    notes: list[str]


def concluded(
    outcomes: list[Outcome], cluster: SimulatedCluster, crowded: int | UnsetType = UNSET
) -> Run:
    notes = list(cluster.notes(outcome.pod for outcome in outcomes))
    return Run(answer(outcomes, cluster, crowded), outcomes, cluster, notes)
