"""One very large call, for bugs that come with the size of a batch."""

import numpy as np

from qecwitness.model.faults import FaultModel, Faults
from qecwitness.search.units import Outcome, Strategy, Unit

_SHOTS = 70_000  # more than 16 bits can count
_MOST_DETECTORS = 1024  # so that it is under 100 MB, even unpacked


class LargeBatch(Strategy):
    """Single atoms, which are quick to decode and judge. It waits until their cost is small."""

    name = "large batch"
    lag = 16
    one_call = True

    def __init__(self, model: FaultModel, largest_unit: int) -> None:
        self._atoms, self._replayed = model.num_atoms, 0
        self.share = _SHOTS / largest_unit
        self.exhausted = model.num_detectors > _MOST_DETECTORS

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        self._replayed += outcome.replays

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        self.exhausted = self._replayed >= 2 * _SHOTS
        return rng.integers(self._atoms, size=(size, 1), dtype=np.int32) if self.exhausted else None
