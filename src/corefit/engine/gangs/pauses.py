"""A gang's search can be long, so it pauses wherever no transaction is open."""

from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

from corefit.engine.preemption.search import Unfinished

_Result = TypeVar("_Result")
# It yields at each pause, when the engine may be told of changes, and returns its result.
Pausing: TypeAlias = Generator[None, None, _Result]


def in_steps(work: Callable[[float], _Result], effort: float) -> Pausing[_Result]:
    """Each try may spend more, since what is learnt within a dropped transaction is lost."""
    allowed = effort
    while True:
        try:
            return work(allowed)
        except Unfinished:
            allowed += effort
        yield


def at_once(search: Pausing[_Result]) -> _Result:
    try:
        while True:
            next(search)
    except StopIteration as end:
        result: _Result = end.value
        return result
