"""Chooses the syndromes worth a training step out of many fresh ones.

Most natural shots are empty or repeat a few easy syndromes. The choice looks only at the syndrome,
so the best answer to each stays what it was.
"""

import numpy as np
from numpy.typing import NDArray

from qecwitness.gym.levels import Level
from qecwitness.model.dem import Decomposition
from qecwitness.model.faults import Packed
from qecwitness.model.noise import MAX_P
from qecwitness.reference.matching import ClassBound, relaxations

_FLATTENING = 0.4
"""A syndrome that came n times is chosen in proportion to n to this power.

At 1 the rare ones would hardly be seen, and at 0 the common ones would count no more than they.
"""

# In nats: a close gap counts fully, and each _GAP_SCALE beyond it costs a factor of e. The cap
# keeps a weight above zero where the other class is impossible.
_CLOSE_GAP, _GAP_SCALE, _WIDEST_GAP = 5.0, 3.0, 300.0


def source_of(level: Level) -> Level | str:
    """The level to draw syndromes from. Their labels are those of `level` in any case.

    What a model still gets wrong on a small surface code is too rare to meet at the true noise.
    """
    if level.spec is None or not level.has_optimum or 2 * level.spec.p >= MAX_P:
        return level
    return str(level.spec._replace(p=2 * level.spec.p))


class Selector:
    def __init__(self, level: Level) -> None:
        # On a small level the rare syndromes are the hard ones. On a large one nearly all are rare.
        self._gaps = None if level.has_optimum or not level.has_matching else Gaps(level)

    def __call__(
        self, events: Packed, count: int, random: np.random.Generator
    ) -> tuple[Packed, NDArray[np.intp]]:
        """Distinct syndromes, and `count` indices into them in random order."""
        distinct, _, times = _distinct(events)
        weights = times**_FLATTENING
        if self._gaps is not None:
            weights *= np.exp(np.minimum(0, _CLOSE_GAP - self._gaps(distinct)) / _GAP_SCALE)
        used, order = np.unique(evenly(weights, count, random), return_inverse=True)
        return distinct[used], random.permutation(order)


def evenly(
    weights: NDArray[np.floating], count: int, random: np.random.Generator
) -> NDArray[np.intp]:
    """Sorted indices. Evenly spaced draws repeat none more often than its weight asks for."""
    bounds = np.cumsum(weights)
    points = (np.arange(count) + random.random()) * (bounds[-1] / count)
    return np.asarray(np.searchsorted(bounds[:-1], points))


def _distinct(events: Packed) -> tuple[Packed, NDArray[np.intp], NDArray[np.intp]]:
    """As `np.unique` of rows, by a far quicker 64-bit hash. A collision only misweighs a row."""
    words = np.pad(events, ((0, 0), (0, -events.shape[1] % 4))).view(np.uint32)
    keys = np.random.default_rng(0).integers(1 << 64, size=words.shape[1], dtype=np.uint64)
    found = np.unique_all(words @ keys)
    return events[found.indices], found.inverse_indices, found.counts


class Gaps:
    """How much heavier the best matching in the other class is. A small gap is a close call."""

    def __init__(self, level: Level) -> None:
        parts = level.target.decomposition.parts
        joined = relaxations(Decomposition.of_whole(parts), np.abs(parts.costs))[0]
        self._mask = np.packbits(joined.detectors, bitorder="little")
        self._bounds = [ClassBound(joined, index) for index in range(level.num_observables)]

    def __call__(self, events: Packed) -> NDArray[np.float64]:
        """0 throughout where an observable lies along no boundary, as on a torus."""
        # Without the detectors of the other basis, far fewer syndromes are distinct.
        rows, places, _ = _distinct(events & self._mask)
        kept, flipped = np.array([0]), np.array([1])
        gaps = np.min([abs(weigh(rows, kept) - weigh(rows, flipped)) for weigh in self._bounds], 0)
        least: NDArray[np.float64] = np.minimum(gaps, _WIDEST_GAP)[places]
        return least
