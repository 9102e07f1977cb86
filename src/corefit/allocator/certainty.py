"""How far an answer can be trusted. It is here so that `pin` need not load the engine for it."""

from typing import Literal, TypeAlias

Certainty: TypeAlias = Literal["exact", "estimated", "unknown"]  # The most certain comes first.
