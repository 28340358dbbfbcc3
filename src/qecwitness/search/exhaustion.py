"""Up to which weight every fault has been replayed and decided, which is what a pass rests on."""

import math
import statistics
from collections import deque

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import Faults, fault_weights
from qecwitness.search.subject import Subject
from qecwitness.search.units import Draw, Outcome, Unit

_TIMED_UNITS = 5  # a median of these ignores a first call that compiles code


class Exhaustion:
    """Follows single faults one by one, from whichever strategy, and heavier ones by weight.

    The empty fault counts among the single ones, as the atom -1.
    """

    def __init__(self, subject: Subject) -> None:
        # A pass needs weight 1, unless nothing more than the empty fault is promised.
        atoms, weight = subject.model.num_atoms, min(1, subject.promise)
        owed = subject.singles()
        self.total, self._owed_weight = len(owed), weight if len(owed) else -1
        self._unsettled = np.zeros(atoms + 1, bool)
        self._unsettled[owed[:, 0]] = True
        self._unproposed = self._unsettled.copy()
        self.unproposed = self.unsettled = self.total
        self._proposed_weight, self._open_weight = -1, math.inf
        self._paces: deque[float] = deque(maxlen=_TIMED_UNITS)

    @property
    def weight(self) -> int:
        reached = max(self._proposed_weight, self._owed_weight)
        if self.unsettled:
            reached = -1 if self._unsettled[-1] else 0
        return int(min(reached, self._open_weight - 1))

    def under_way(self, weight: int) -> bool:
        """Whether this weight is not yet reached, and still can be."""
        return self._proposed_weight < weight < self._open_weight

    def seconds_for(self, count: int) -> float:
        """How long one worker would take over so many single faults; 0 if that is unknown."""
        return count * statistics.median(self._paces or [0])

    def waiting(self, *, again: bool) -> Faults:
        """The single faults never proposed, or with `again` all that are not settled."""
        atoms = np.flatnonzero(self._unsettled if again else self._unproposed)[::-1]
        return np.where(atoms == len(self._unsettled) - 1, -1, atoms).astype(np.int32)[:, None]

    def proposed(self, faults: Faults | Draw) -> None:
        if self.unproposed and not isinstance(faults, Draw):
            self.unproposed -= _clear(self._unproposed, faults)

    def merged(self, unit: Unit, outcome: Outcome) -> None:
        if self.unsettled and len(outcome.singles):
            self.unsettled -= _clear(self._unsettled, outcome.singles)
            if outcome.singles.shape[1] == 1:
                self._paces.append(outcome.seconds / len(outcome.singles))
        if unit.completes_weight is not None:
            if (
                not outcome.complete and self._proposed_weight >= self._owed_weight
            ):  # others get more tries
                self.leave_open(self._proposed_weight + 1)
            self._proposed_weight = max(self._proposed_weight, unit.completes_weight)

    def leave_open(self, weight: float) -> None:
        self._open_weight = min(self._open_weight, weight)


def _clear(flags: NDArray[np.bool_], faults: Faults) -> int:
    """Lowers the flags of the single faults among these, and counts those that were raised."""
    atoms = np.unique(faults[fault_weights(faults) <= 1].max(axis=1, initial=-1))
    count = int(flags[atoms].sum())
    flags[atoms] = False
    return count
