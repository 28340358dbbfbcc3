"""How a run's time for shrinking is shared out, so that no one problem hides the others."""

import math

from qecwitness.model.failures import Problem

_FIRST_TRY, _LEAST = 0.25, 0.1  # of the whole allowance
_LEAST_FOR_A_HANG = 0.5


class ShrinkTime:
    """Each problem gets a short try at once. Those that need more share the rest at the end."""

    def __init__(self, seconds: float) -> None:
        self.whole = self.left = seconds

    def first_try(self, problem: Problem) -> float:
        # Each step of a hang is a wait, and one that is cut short cannot be told from slowness.
        if problem.kind == "hang":
            return max(self.left, _LEAST_FOR_A_HANG * self.whole)
        return max(min(self.left, _FIRST_TRY * self.whole), _LEAST * self.whole)

    def last_try(self, problems: int) -> float:
        """For the next of so many. It is 0 with no time limit, where the first try had it all."""
        return self.left / problems if self.left < math.inf else 0

    def spend(self, seconds: float) -> None:
        self.left = max(0.0, self.left - seconds)
