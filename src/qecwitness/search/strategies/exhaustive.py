"""Every fault, weight by weight."""

import math
from functools import partial
from typing import Any

import numpy as np

from qecwitness.model.faults import Faults, cancel_repeats, combinations
from qecwitness.search.units import Draw, Outcome, Strategy, Unit

_AFFORDABLE = 30_000_000  # about what two cores of a fast decoder replay in a default run
_NUMBERED = 1 << 31  # past which a rank times the stride would overflow


class Exhaustive(Strategy):
    """Walks each weight in a scrambled order, so a walk cut short is still an even sample.

    At a weight with too many faults to number, it draws them uniformly instead.
    """

    name = "exhaustive"
    share = 4.0
    lag = 16

    def __init__(self, atoms: int, promise: int) -> None:
        self._atoms, self._promise = atoms, promise
        self._weight = self._done = self._offset = 0
        self._refuted = False

    @property
    def past_the_empty_fault(self) -> bool:
        return self._weight > 1 or self._done > 0

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        self._refuted |= any(suspect.weight <= self._promise for suspect in outcome.suspects)

    def propose(self, size: int, rng: np.random.Generator) -> Faults | Draw:
        weight, total = self._weight, math.comb(self._atoms, self._weight)
        if total >= _NUMBERED:
            self.share = 0.5
            width = int(rng.integers(weight, max(weight, self._promise) + 1))
            return Draw(size, partial(_uniform, size, width))
        if not self._done:
            self._offset = int(rng.integers(total))
        steps = range(self._done, min(total, self._done + size))
        self._done += len(steps)
        if self._done == total:
            self.completed_weight, self._weight, self._done = weight, weight + 1, 0
            self.exhausted = weight == self._atoms
        # It leads only while it can still show that the whole promise is kept.
        affordable = math.comb(self._atoms, self._weight) <= _AFFORDABLE
        leads = self._weight <= self._promise and affordable and not self._refuted
        self.share = 4 if self._weight <= 1 else 10 if leads else 0.5
        walk = partial(_walk, self._atoms, weight, self._offset, steps)
        # The driver follows single faults one by one, so it has to know them.
        return walk() if weight <= 1 else Draw(len(steps), walk)


def _walk(atoms: int, weight: int, offset: int, steps: range, *_: object) -> Faults:
    total = math.comb(atoms, weight)
    stride = next(s for s in range(int(total * 0.618), total + 1) if math.gcd(s, total) == 1)
    return combinations(
        (np.arange(steps.start, steps.stop) * stride + offset) % total, atoms, weight
    )


def _uniform(size: int, weight: int, subject: Any, rng: np.random.Generator) -> Faults:
    return cancel_repeats(
        rng.integers(subject.model.num_atoms, size=(size, weight), dtype=np.int32)
    )
