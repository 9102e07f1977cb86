"""A scenario that has been played to its end."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from corefit.planner.cluster import SimulatedCluster
from corefit.planner.drain import Drain
from corefit.planner.drain import drain as drain_nodes
from corefit.planner.plan import Outcome, Planner
from corefit.planner.progress import Progress, silently
from corefit.planner.results import Plan, answer
from corefit.planner.rollouts import RolloutResult, roll_out
from corefit.planner.scenario import Scenario


class Run(NamedTuple):
    plan: Plan
    outcomes: list[Outcome]
    cluster: SimulatedCluster  # It is left as it is at the end.
    notes: list[str]


def plan(
    scenario: Scenario,
    retry: bool = True,
    drain: Collection[str] = (),
    rollout: bool = False,
    progress: Progress = silently,
) -> tuple[Run, Collection[str]]:
    """What `corefit plan` does. It also gives the pods that must leave the drained nodes."""
    cluster = SimulatedCluster(scenario)
    with progress("Placing pods", cluster.arrivals) as tick:
        outcomes = (planner := Planner(cluster, retry, tick)).run()
        leaving, notes = drain_nodes(cluster, planner, outcomes, drain) if drain else Drain((), [])
        rollouts = roll_out(cluster, planner, outcomes) if rollout else None
    run = concluded(outcomes, cluster, rollouts=rollouts)
    return run._replace(notes=notes + run.notes), leaving


def concluded(
    outcomes: list[Outcome],
    cluster: SimulatedCluster,
    crowded: int | UnsetType = UNSET,
    rollouts: list[RolloutResult] | None = None,
) -> Run:
    notes = list(cluster.notes(outcome.pod for outcome in outcomes))
    found = answer(outcomes, cluster, crowded)
    if rollouts is not None:
        found = replace(found, rollouts=rollouts)
        notes += cluster.scenario.rollout_notes
    return Run(found, outcomes, cluster, notes)
