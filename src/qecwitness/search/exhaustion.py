"""Up to which weight every fault has been replayed and decided, which is what a pass rests on."""

import math
import statistics
from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import Faults, fault_weights
from qecwitness.search.units import Unit

_TIMED_UNITS = 5  # a median of these ignores a first call that compiles code


class Exhaustion:
    """Follows single faults one by one, from whichever strategy, and heavier ones by weight.

    The empty fault counts among the single ones, as the atom -1.

    Args:
        weight: what a pass needs: 1, or 0 where nothing more is promised.
        admit: leaves out the faults that no subject would see.
    """

    def __init__(self, atoms: int, weight: int, admit: Callable[[Faults], Faults]) -> None:
        owed = admit(np.arange(-1, atoms * weight, dtype=np.int32)[:, None])
        self.total, self._owed_weight = len(owed), weight
        self._unsettled = np.zeros(atoms + 1, bool)
        self._unsettled[owed[:, 0]] = True
        self._unproposed = self._unsettled.copy()
        self.unproposed = self.unsettled = self.total
        self._listed, self._gap = -1, math.inf
        self._paces: deque[float] = deque(maxlen=_TIMED_UNITS)

    @property
    def weight(self) -> int:
        reached = max(self._listed, self._owed_weight)
        if self.unsettled:
            reached = -1 if self._unsettled[-1] else 0
        return int(min(reached, self._gap - 1))

    @property
    def enough(self) -> bool:
        return self.weight >= self._owed_weight

    def seconds_for(self, count: int) -> float:
        """How long one worker would take over so many single faults; 0 if that is unknown."""
        return count * statistics.median(self._paces or [0])

    def waiting(self, *, again: bool) -> Faults:
        """The single faults never proposed, or with `again` all that are not settled."""
        atoms = np.flatnonzero(self._unsettled if again else self._unproposed)[::-1]
        return np.where(atoms == len(self._unsettled) - 1, -1, atoms).astype(np.int32)[:, None]

    def proposed(self, faults: Faults) -> None:
        if self.unproposed:
            self.unproposed -= _clear(self._unproposed, faults)

    def merged(self, unit: Unit, settled: NDArray[np.bool_], seconds: float) -> None:
        if self.unsettled:
            self.unsettled -= _clear(self._unsettled, unit.faults[settled])
            if unit.faults.shape[1] == 1 and settled.any():
                self._paces.append(seconds / int(settled.sum()))
        if unit.completes_weight is not None:
            self._listed = max(self._listed, unit.completes_weight)
            if unit.faults.shape[1] > self._owed_weight and not settled.all():
                self.leave_open(unit.faults.shape[1])

    def leave_open(self, weight: int) -> None:
        self._gap = min(self._gap, weight)


def _clear(flags: NDArray[np.bool_], faults: Faults) -> int:
    """Lowers the flags of the single faults among these, and counts those that were raised."""
    atoms = np.unique(faults[fault_weights(faults) <= 1].max(axis=1, initial=-1))
    count = int(flags[atoms].sum())
    flags[atoms] = False
    return count
