"""How long work says where it has got to."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

Ticking: TypeAlias = AbstractContextManager[Callable[[], None]]
Progress: TypeAlias = Callable[[str, int | None], Ticking]  # what is done, and in how many steps


def silently(what: str, total: int | None) -> Ticking:
    return nullcontext(lambda: None)
