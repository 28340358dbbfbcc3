"""Shots whose hidden errors are known, at a noise that suits each stage of learning."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from qecwitness.gym.bits import pack
from qecwitness.gym.levels import Level
from qecwitness.model.faults import pad_faults
from qecwitness.model.sparse import parity_matrix, reduce_rows
from qecwitness.train.layout import Layout, classes_of, with_classes
from qecwitness.train.selection import Gaps, evenly

# Matching's error rates at the first and the last noise. Failures must be common enough to learn
# from, and not so common that they are guesses.
_FIRST_RATE, _LAST_RATE = 0.015, 0.004
_SCALES = 0.5 * 2 ** (np.arange(29) / 4)
_PILOT_SHOTS, _PILOT_BITS = 4000, 1 << 21
_RAMP = 0.7  # the share of the steps over which the noise moves
# In nats: a close call counts fully, and each _GAP_SCALE beyond it costs a factor of e.
_CLOSE_GAP, _GAP_SCALE, _LEAST_WEIGHT = 4.0, 1.5, 0.003
_MOST_SHOTS_PER_EXAMPLE, _GAP_PILOT_SHOTS = 6, 128

_Bits = NDArray[np.uint8]


class Simulated(NamedTuple):
    """Unpacked bits, with a row for each shot.

    Attributes:
        classes: shape (shots, rounds, observables); what the errors up to each round flip.
        errors: shape (shots, rounds, errors); which of a round's likeliest errors happened.
    """

    events: _Bits
    classes: _Bits
    errors: _Bits


class Simulator:
    """Draws atoms of the level's model. Stim's sampler cannot change its noise as a run goes."""

    def __init__(self, level: Level, layout: Layout) -> None:
        self._level, self._model, self._rounds = level, level.target.model, layout.num_rounds
        model, split = self._model, level.target.decomposition
        # An atom likelier than not is a certain one, undone with probability 1 - p.
        self._always = np.flatnonzero(model.probabilities > 0.5)
        bias = np.maximum(np.abs(1 - 2 * model.probabilities), 1e-6)
        self._rates = -np.log(bias) / 2  # a Poisson count with this mean is odd as often

        self.parts = with_classes(split.parts, level)
        last, count = self._rounds - 1, self.parts.num_atoms
        begins = reduce_rows(np.minimum, self.parts.detectors, layout.rounds, last)[:-1]
        order = np.lexsort((-self.parts.probabilities, begins))
        ranks = np.empty(count, int)
        ranks[order] = np.arange(count) - np.searchsorted(begins[order], begins[order])
        width = layout.errors_per_round
        kept = np.flatnonzero(ranks < width)
        errors = parity_matrix(kept, (begins * width + ranks)[kept], (count, self._rounds * width))
        self.error_chances = (self.parts.probabilities @ errors).reshape(self._rounds, width)
        so_far = [self.parts.observables * (begins <= index)[:, None] for index in range(last)]
        self._labels = sp.hstack(
            [
                model.detectors,
                *(split.of_atom @ classes for classes in so_far),
                with_classes(model, level).observables,
                split.of_atom @ errors,
            ],
            format="csr",
        ).astype(np.uint8)
        nothing = np.empty((1, 0), np.int32)
        events, flips = model.syndromes(nothing), model.flips(nothing)
        self._certain = (
            np.unpackbits(events, 1, level.num_detectors, "little"),
            classes_of(level, events, flips),
        )
        self._gaps = Gaps(level) if level.has_matching else None
        self._first, self._last = self._scale_for(_FIRST_RATE), max(1, self._scale_for(_LAST_RATE))

    def scale_at(self, progress: float) -> float:
        """The multiple of the level's noise at this share of a run."""
        return self._first + (self._last - self._first) * min(1, progress / _RAMP)

    def draw(self, count: int, scale: float, random: np.random.Generator) -> Simulated:
        return self._labelled(self._faults(count, scale, random))

    def close_calls(self, count: int, scale: float, random: np.random.Generator) -> Simulated:
        """Chosen by their syndromes alone, so that the best answer to each stays what it was."""
        if self._gaps is None:
            return self.draw(count, scale, random)
        pilot = self._weights(self._faults(_GAP_PILOT_SHOTS, scale, random), self._gaps)
        if (times := min(int(1 / pilot.mean()), _MOST_SHOTS_PER_EXAMPLE)) < 3:
            return self.draw(count, scale, random)  # many are close calls, and gaps are dear
        faults = self._faults(times * count, scale, random)
        faults = faults[
            random.permutation(evenly(self._weights(faults, self._gaps), count, random))
        ]
        return self._labelled(faults)

    def noise(self, count: int, scale: float, random: np.random.Generator) -> tuple[_Bits, _Bits]:
        """Events and classes to add to other shots, and so without the errors that are certain."""
        noisy, quiet = self.draw(count, scale, random), self.draw(1, 0, random)
        return noisy.events ^ quiet.events, noisy.classes[:, -1] ^ quiet.classes[:, -1]

    def _faults(self, count: int, scale: float, random: np.random.Generator) -> sp.csr_array:
        times = random.poisson(self._rates * (scale * count))
        atoms = np.repeat(np.arange(len(times)), times)
        shots = random.integers(count, size=len(atoms))
        atoms = np.append(atoms, np.repeat(self._always, count))
        shots = np.append(shots, np.tile(np.arange(count), len(self._always)))
        return parity_matrix(shots, atoms, (count, len(times)))

    def _labelled(self, faults: sp.csr_array) -> Simulated:
        bits, level = (faults @ self._labels).toarray() & 1, self._level
        ends = np.cumsum([level.num_detectors, self._rounds * level.num_observables])
        events, classes, errors = np.split(bits, ends, axis=1)
        shape = len(bits), self._rounds, -1
        classes = classes.reshape(shape) ^ self._certain[1]
        return Simulated(events ^ self._certain[0], classes, errors.reshape(shape))

    def _weights(self, faults: sp.csr_array, gaps: Gaps) -> NDArray[np.float64]:
        events = self._model.syndromes(pad_faults(faults.indices, np.diff(faults.indptr)))
        return np.exp(np.minimum(0, _CLOSE_GAP - gaps(events)) / _GAP_SCALE) + _LEAST_WEIGHT

    def _scale_for(self, rate: float) -> float:
        """The least noise at which a quick decoder fails so often."""
        level, random = self._level, np.random.default_rng(0)
        count = min(_PILOT_SHOTS, _PILOT_BITS // level.num_detectors)
        for scale in _SCALES:
            shots = self.draw(count, scale, random)
            events = pack(shots.events)
            guessed = classes_of(level, events, level.matched_flips(events))
            if (guessed != shots.classes[:, -1]).any(axis=1).mean() >= rate:
                break
        return float(scale)
