"""Erasures along a logical operator, where a decoder has to read the heralds to be right."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import Faults, cancel_repeats
from qecwitness.model.heralds import Differences
from qecwitness.search.units import Strategy


class Erasures(Strategy):
    """Turns faults of the model of `differences` into real ones, inside the promise.

    Args:
        inner: proposes those faults.
        promised: which real faults a decoder has to correct.
    """

    def __init__(
        self,
        name: str,
        inner: Strategy,
        differences: Differences,
        promised: Callable[[Faults], NDArray[np.bool_]],
    ) -> None:
        self.name, self.share = name, inner.share / 2
        self._inner, self._promised = inner, promised
        self._pairs = np.vstack([differences.pairs, [-1, -1]]).astype(np.int32)
        # Ordinary atoms come last, so this is the ordinary atom with a symptom, if there is one.
        symptoms = differences.model.symptom_hashes.tolist()
        last = dict(zip(symptoms, range(len(symptoms)), strict=True))
        self._twin = np.array([*map(last.get, symptoms), -1])

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        parts = self._inner.propose(size, rng)
        self.exhausted = self._inner.exhausted
        if parts is None:
            return None
        erased_share = rng.uniform(-0.5, 2, (len(parts), 1))  # half all erased, a fifth none
        pairs = self._pairs[
            np.where(rng.random(parts.shape) < erased_share, parts, self._twin[parts])
        ]
        second = (pairs[..., 1] >= 0) & (rng.random(parts.shape) < 0.5)
        faults = np.where(second, pairs[..., 1], pairs[..., 0])
        for column in reversed(range(faults.shape[1])):
            faults[~self._promised(faults), column] = -1
        return cancel_repeats(faults)
