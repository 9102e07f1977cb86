"""What every answer says of itself: how certain it is, what it assumed and what it left out."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from corefit.allocator.certainty import Certainty
from corefit.controllers.skipped import Skipped

_Answer = TypeVar("_Answer", bound="Caveats")
_MOST_CERTAIN_FIRST = get_args(Certainty)


class Caveats(msgspec.Struct, frozen=True, kw_only=True):
    """The base of each command's answer. `qualified` fills these in."""

    certainty: Certainty = "exact"
    assumptions: tuple[str, ...] = ()
    skipped: tuple[Skipped, ...] = ()


class Judgement(Protocol):
    """A part of an answer, such as a pod's result, a cluster, a decision or another answer."""

    @property
    def certainty(self) -> Certainty: ...

    @property
    def assumptions(self) -> tuple[str, ...]: ...


def qualified(answer: _Answer, parts: Iterable[Judgement], skipped: Iterable[Skipped]) -> _Answer:
    """The answer, as certain as the least certain of its parts, and with all their assumptions."""
    distinct = dict.fromkeys((part.certainty, part.assumptions) for part in parts)
    return replace(
        answer,
        certainty=max(
            (each for each, _ in distinct), key=_MOST_CERTAIN_FIRST.index, default="exact"
        ),
        assumptions=tuple(dict.fromkeys(each for _, some in distinct for each in some)),
        skipped=tuple(skipped),
    )


def in_brief(assumptions: Iterable[str]) -> Iterator[str]:
    """Assumptions that differ only in the objects that they name share a line."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for each in dict.fromkeys(assumptions):
        alike.setdefault(tuple(word for word in each.split() if "/" not in word), []).append(each)
    for first, *others in alike.values():
        yield first + f"; {len(others):,} more like it" * bool(others)
