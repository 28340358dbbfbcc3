"""Divides the faults into parts that do not overlap, each with an unbiased estimate of its own."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from qecwitness.model.faults import Faults, join_faults
from qecwitness.rates.hits import Floats
from qecwitness.rates.modes import Mode

Method = Literal["sampling", "paths", "annealing", "modes", "exact", "kept"]

_MOST_KEPT = 20_000  # failing faults of one stratum, which is plenty for a breakdown


@dataclass(frozen=True, eq=False)
class Division:
    """Faults up to `exact_weight` are summed, those in `modes` are sampled apart, and the rest.

    Attributes:
        key: tells it from the others of the run, for workers that keep what they built for it.
        suspects: as `PathSampler` takes them.
        tops: for each decoder, the multiple of the noise at which annealing starts.
    """

    key: int
    scale: float
    exact_weight: int = -1
    modes: tuple[Mode, ...] = ()
    suspects: dict[int, float] = field(default_factory=dict)
    tops: tuple[float, ...] = ()


class Sample(NamedTuple):
    """Independent observations of a stratum's mass, with a column for each decoder.

    Attributes:
        values: the observations that are not zero, of `observations` in all.
        faults, weights: failing faults, and what each adds to the sum of the observations.
        discards: the shots that each decoder itself discarded.
    """

    observations: int
    values: Floats
    faults: Faults
    weights: Floats
    replays: int
    discards: Floats | float = 0


class Stratum:
    """The observations of one method so far."""

    def __init__(self, method: Method, decoders: int) -> None:
        self.method, self.count, self.replays = method, 0, 0
        self.discards, self.nonzero = np.zeros((2, decoders))
        self._values: list[Floats] = [np.zeros((0, decoders))]
        self._kept: list[Sample] = []

    def add(self, sample: Sample) -> None:
        self.count += sample.observations
        self.replays += sample.replays
        self.discards += sample.discards
        self.nonzero += (sample.values > 0).sum(axis=0)
        self._values.append(sample.values)
        if sum(len(kept.faults) for kept in self._kept) < _MOST_KEPT:
            self._kept.append(sample)

    @property
    def mean(self) -> Floats:
        return np.asarray(self._all().sum(axis=0) / max(1, self.count))

    def covariance(self, unit: Floats) -> Floats:
        """Of `mean / unit`. Squares of the rarest rates would underflow without a unit."""
        values, mean = self._all() / unit, self.mean / unit
        if self.method == "exact" or self.count < 2:
            return np.zeros((len(mean), len(mean)))
        return np.asarray(
            (values.T @ values / self.count - np.outer(mean, mean)) / (self.count - 1)
        )

    def fourth_moment(self, unit: Floats) -> Floats:
        """Its part in the variance of the variance."""
        if self.method == "exact" or self.count < 2:
            return np.zeros(len(unit))
        values, mean = self._all() / unit, self.mean / unit
        total = ((values - mean) ** 4).sum(axis=0) + (self.count - len(values)) * mean**4
        return np.asarray(total / float(self.count) ** 4)

    def failures(self, decoder: int) -> tuple[Faults, Floats]:
        """Failing faults, with weights that add up to the stratum's mass."""
        faults = join_faults([np.zeros((0, 1), np.int32), *(kept.faults for kept in self._kept)])
        weights = np.concatenate([np.zeros(0), *(kept.weights[:, decoder] for kept in self._kept)])
        faults, weights = faults[weights > 0], weights[weights > 0]
        return faults, weights / max(weights.sum(), 1e-300) * self.mean[decoder]

    def _all(self) -> Floats:
        self._values = [np.concatenate(self._values)] if self._values[1:] else self._values
        return self._values[0]


def spread(
    centre: float, relative_error: float, observations: float = math.inf
) -> tuple[float, float]:
    """A 95% interval. It is even in the logarithm, since such estimates are skewed."""
    from scipy.special import stdtrit

    factor = math.exp(
        min(50, float(stdtrit(max(1, min(observations, 1e6) - 1), 0.975)) * relative_error)
    )
    return centre / factor, centre * factor
