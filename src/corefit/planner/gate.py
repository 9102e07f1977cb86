"""The conditions of `--fail-on`, which turn what a plan only remarks on into a failure."""

from collections.abc import Callable, Collection, Iterator

from corefit.objects.wording import some_of
from corefit.planner.results import is_unpinned
from corefit.planner.run import Run


def breaches(run: Run, conditions: Collection[str]) -> list[str]:
    """A line for each of the conditions that the plan meets, naming what meets it."""
    found = ((each, list(CONDITIONS[each](run))) for each in conditions)
    return [f"{condition}: {some_of(names)}" for condition, names in found if names]


def _estimated(run: Run) -> Iterator[str]:
    """An unknown topology is less than an estimate, but only for a pod that depends on it."""
    for outcome, result in zip(run.outcomes, run.plan.results, strict=True):
        demand = outcome.pod.spec.demand
        if result.assumptions or (result.certainty == "unknown" and demand and demand.pinned):
            yield result.pod


CONDITIONS: dict[str, Callable[[Run], Iterator[str]]] = {
    "skipped": lambda run: (f"{e.kind} {e.name}" for e in run.plan.skipped if not e.is_idle_hook),
    "unpinned": lambda run: (each.pod.key for each in run.outcomes if is_unpinned(each)),
    "split": lambda run: (each.pod for each in run.plan.results if each.ideal is False),
    "preempted": lambda run: (victim for each in run.plan.results for victim in each.victims),
    "estimated": _estimated,
}
