"""Random shots, at the model's noise or a multiple of it."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from qecwitness.model.faults import FaultModel, Faults, pad_faults
from qecwitness.search.units import Draw, Strategy


class Sampled(Strategy):
    """Gives each shot twice, in two orders, so that answers which depend on others show up."""

    rebatch = True
    time_share = 0.1

    def __init__(self, model: FaultModel, scale: float, promise: int) -> None:
        self.name, self._scale = f"sampled at {scale:g}x", scale
        # Decoding time grows with the weight, so heavy shots come in smaller units.
        self.share = min(1.0, (promise + 1) / (1 + noise_of(model, scale).mean_weight))
        # A tiny model has few faults, and soon nothing is left but to repeat them.
        self._left = 500 * 2 ** min(model.num_atoms, 40)

    def propose(self, size: int, rng: np.random.Generator) -> Draw:
        self._left -= size
        self.exhausted = self._left <= 0
        return Draw(size, partial(_twice, size, self._scale))


def _twice(size: int, scale: float, subject: Any, rng: np.random.Generator) -> Faults:
    shots = noise_of(subject.model, scale).sample((size + 1) // 2, rng)
    return np.concatenate([shots, shots[rng.permutation(len(shots))]])[:size]


class Noise:
    """Samples faults with each probability multiplied by `scale`, but not raised past a half."""

    def __init__(self, model: FaultModel, scale: float = 1) -> None:
        p = np.maximum(model.probabilities, np.minimum(model.probabilities * scale, 0.5))
        self.mean_weight = float(p.sum())
        # An atom happens if a Poisson process of this rate hits it at least once.
        self._rates = np.cumsum(-np.log1p(-p))

    def sample(self, shots: int, rng: np.random.Generator) -> Faults:
        atoms, total = len(self._rates), self._rates[-1]
        points = np.sort(rng.random(rng.poisson(total * shots))) * total
        hit = np.searchsorted(self._rates[:-1], points, side="right")
        events = np.sort(rng.integers(shots, size=len(hit)) * atoms + hit)
        events = events[np.diff(events, prepend=-1) > 0]
        return pad_faults(events % atoms, np.bincount(events // atoms, minlength=shots))


noise_of = lru_cache(3)(Noise)
"""One for each scale of the search at hand."""
