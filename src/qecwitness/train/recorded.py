"""Divides recorded shots into those to learn from and those that say when to stop."""

import numpy as np

from qecwitness.errors import InputError
from qecwitness.gym.recorded import Recorded

_HELD_OUT_SHARE = 0.2
# More would slow each check, the more so for a pretrained model, and would tell little more.
_MOST_HELD_OUT, _MOST_IF_PRETRAINED = 10_000, 256
_LEAST_SHOTS = 10


class RecordedSplit:
    """At random, since a device drifts from a file's first shot to its last."""

    def __init__(
        self, shots: Recorded, seed: int, name: object, *, pretrained: bool = False
    ) -> None:
        if (count := len(shots.events)) < _LEAST_SHOTS:
            raise InputError(
                f"{name} holds {count} shots. Give {_LEAST_SHOTS} or more to train on."
            )
        order = np.random.default_rng(seed).permutation(count)
        most = _MOST_IF_PRETRAINED if pretrained else _MOST_HELD_OUT
        parts = np.split(order, [min(int(count * _HELD_OUT_SHARE), most)])
        self.held_out, self._taught = (Recorded(*(bits[rows] for bits in shots)) for rows in parts)

    def batch(self, count: int, random: np.random.Generator) -> Recorded:
        rows = random.integers(len(self._taught.events), size=count)
        return Recorded(*(bits[rows] for bits in self._taught))
