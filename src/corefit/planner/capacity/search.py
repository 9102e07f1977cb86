"""The smallest number that works, where one that works may be followed by one that does not."""

from collections.abc import Callable
from typing import NamedTuple

from corefit import limits


class Failure(NamedTuple):
    message: str = ""  # if there is one, no larger number will work either


class Found(NamedTuple):
    works: int
    at_least: int  # all below it fail


def fewest(
    attempt: Callable[[int], Failure | None], least: int, most: int, patience: int
) -> Found | Failure:
    """Try `patience` numbers in turn from `least`, then stride and bisect."""
    failed, number, stride, untried = least - 1, least, 1, least
    while True:
        if failed >= most or least > most:
            return Failure(f"it would take more nodes than the limit of {limits.NODES:,}")
        if (failure := attempt(number)) is None:
            break
        if failure.message:
            return failure
        failed, untried = number, untried + (number == untried)
        if number - least >= patience:
            stride = max(2 * stride, least // 16)
        number = min(number + stride, most)
    while number - failed > 1:
        middle = (failed + number) // 2
        if attempt(middle) is None:
            number = middle
        else:
            failed, untried = middle, untried + (middle == untried)
    return Found(number, untried)
