"""The token bucket that bounds sustained use. A token is one second's use of the CPU limit."""

from dataclasses import dataclass

_EARNS_BELOW = 0.6  # The bucket fills while usage is below this share of the limit.


@dataclass(slots=True)
class Bucket:
    """The capacity comes with each call and never adds tokens, so changing it refills nothing."""

    tokens: float

    def charge(self, used: float, seconds: float, capacity: float) -> None:
        """Account for `used` tokens' worth of CPU time in the last `seconds`."""
        if used > seconds:
            # Debt is bounded, so that a busy day is not paid for the next. The bound is deep
            # enough that no overdraft made with a raised quota is forgiven.
            self.tokens = max(self.tokens - (used - seconds), min(self.tokens, -capacity - 1))
        elif used < _EARNS_BELOW * seconds:
            self.tokens += seconds - used
        self.tokens = min(self.tokens, capacity)
