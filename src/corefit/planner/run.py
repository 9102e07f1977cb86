"""A scenario that has been played to its end."""

from typing import NamedTuple

from corefit.planner.plan import Outcome
from corefit.planner.results import Plan, answer
from corefit.planner.world import World


class Run(NamedTuple):
    plan: Plan
    outcomes: list[Outcome]
    world: World  # as it is at the end
    notes: list[str]


def concluded(outcomes: list[Outcome], world: World) -> Run:
    notes = list(world.notes(outcome.pod for outcome in outcomes))
    return Run(answer(outcomes, world), outcomes, world, notes)
