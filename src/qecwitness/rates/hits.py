"""Noise as a Poisson process of *hits*. An atom happens if it is hit an odd number of times.

That is the same distribution as independent atoms, in a form that is easy to tilt: adding one hit
drawn from a set multiplies the density by the hits in that set, over their mean number.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qecwitness.errors import InputError
from qecwitness.model.faults import Faults, cancel_repeats, fault_weights, pad_faults
from qecwitness.model.target import Target

_MOST_HITS = 8.0  # an atom with even odds would need infinitely many; this is off by 1e-7

Floats = NDArray[np.float64]


class Hits:
    """The noise of a target with each probability multiplied by `scale`.

    Attributes:
        rates: the mean number of hits on each atom.
        certain: the atoms likelier than not, which start out as having happened.
        possible: the chance that no heralded channel has two outcomes. Given that, independent
            atoms with these rates have exactly the odds of exclusive ones.
    """

    def __init__(self, target: Target, scale: float) -> None:
        p, self.possible = target.model.probabilities * scale, 1.0
        channels = target.heralds.channels if target.heralds else np.full(len(p), -1)
        totals = np.bincount(channels + 1, p)
        if p.max() > 1 or (totals[1:] > 1 + 1e-9).any():
            raise InputError(f"scale={scale:g} takes a probability of {target.name} past 1.")
        if (exclusive := channels >= 0).any():
            odds = p[exclusive] / np.maximum(1 - totals[channels[exclusive] + 1], 1e-9)
            p[exclusive] = odds / (1 + odds)
            one_or_none = np.log1p(np.bincount(channels[exclusive], odds)).sum()
            self.possible = float(np.exp(one_or_none - np.log1p(odds).sum()))
        self.certain, self._chances = np.flatnonzero(p > 0.5).astype(np.int32), np.minimum(p, 1 - p)
        with np.errstate(divide="ignore"):
            self.rates: Floats = np.minimum(-np.log1p(-2 * self._chances) / 2, _MOST_HITS)
        self.mean = float(self.rates.sum())
        self._all = Urns(np.zeros(len(p), np.int64), np.arange(len(p)), self.rates)

    def sample(self, shots: int, rng: np.random.Generator, factor: float | Floats = 1) -> Faults:
        """Hits at `factor` times the rates. A row may hold an atom more than once."""
        counts = rng.poisson(self.mean * factor, shots)
        return pad_faults(self._all.draw(np.zeros(counts.sum(), np.int64), rng), counts)

    def faults(self, hits: Faults) -> Faults:
        certain = np.broadcast_to(self.certain, (len(hits), len(self.certain)))
        return trimmed(cancel_repeats(np.hstack([hits, certain])))

    def probabilities(self, hits: Faults) -> Floats:
        """Of exactly these atoms being hit an odd number of times. No row may repeat one."""
        return np.asarray(np.exp(self._log_odds[hits].sum(axis=1) + np.log1p(-self._chances).sum()))

    def beyond(self, weight: int) -> float:
        """An upper bound on the chance that more than `weight` atoms are hit."""
        from scipy.special import gammainc

        return 0.0 if weight >= len(self.rates) else float(gammainc(weight + 1, self.mean))

    @cached_property
    def _log_odds(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.append(np.log(self._chances) - np.log1p(-self._chances), 0)


class Urns:
    """Numbered sets of items, from each of which one is drawn in proportion to its weight."""

    def __init__(self, urns: NDArray[np.integer], items: NDArray[np.integer], weights: Floats):
        order = np.argsort(urns, kind="stable")
        self.totals: Floats = np.bincount(urns, weights).astype(np.float64)
        self._items, self._ends = items[order].astype(np.int32), np.cumsum(np.bincount(urns))
        # Each urn takes up a length of 1, so that a light one loses no precision to the others.
        self._cumulative = np.cumsum((weights / np.maximum(self.totals[urns], 1e-300))[order])
        self._starts = np.cumsum(self.totals > 0) - 1.0

    def draw(self, urns: NDArray[np.integer], rng: np.random.Generator) -> NDArray[np.int32]:
        places = np.searchsorted(self._cumulative, self._starts[urns] + rng.random(urns.shape))
        return np.asarray(self._items[np.minimum(places, self._ends[urns] - 1)])


def trimmed(faults: Faults) -> Faults:
    """With the padding last, and no column of padding alone."""
    return pad_faults(faults[faults >= 0], fault_weights(faults))
