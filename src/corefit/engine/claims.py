"""Which volume each claim has, or has been promised."""

from typing import NamedTuple


class Binding(NamedTuple):
    claim: str  # namespace/name
    volume: str | None  # none to provision on the pod's node
