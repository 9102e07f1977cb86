"""What a benchmark reports."""

from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)

    def __str__(self) -> str:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        target = ", ".join(f"{word} {n:g}" for word, n in bounds.items() if n is not None)
        verdict = f"  ({'MISSED' if self.missed else 'met'}: {target})" if target else ""
        return f"{self.name:<72}{self.value:>10,.2f} {self.unit}{verdict}"
