"""The Python state that a gadget keeps between calls, numbered so that equal states merge."""

from collections.abc import Callable
from typing import Any

from qecwitness.tracing.snapshot import LARGEST_STATE, Snapshot

_COMPARED = 16  # of the first states, and of the latest; others are numbered again


class Memory:
    """State 0 is that of the code as it was loaded. Without `complete`, some cannot be put back."""

    def __init__(self, run: Callable[..., Any]) -> None:
        self._states = [Snapshot([run], LARGEST_STATE)]
        self.complete = self._states[0].complete

    def restore(self, number: int) -> None:
        self._states[number].restore()

    def identify(self, before: int) -> int:
        """The number of the present state."""
        count = len(self._states)
        likely = (before, *range(min(count, _COMPARED)), *range(max(0, count - _COMPARED), count))
        for number in dict.fromkeys(likely):
            if not self._states[number].changed():
                return number
        self._states.append(self._states[before].retaken())
        return count
