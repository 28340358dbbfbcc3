"""What the strata of one scale add up to, how far that can be trusted, and what to sample next."""

import math

import numpy as np

from qecwitness.rates.hits import Floats, Hits
from qecwitness.rates.strata import Stratum, spread

# Past this relative variance of the variance, a few heavy weights make up the error bar, and
# heavier ones are probably still unseen. It is the limit that radiation transport codes use.
_STEADY = 0.1
_LEAST = {"paths": 4000, "annealing": 16, "modes": 1000}  # observations, before any is trusted
_UNDRAWN = 10  # the rule of three, for samples of which about a third fail
_FRINGE = 0.02  # of the modes' mass: about what lies just outside them, and is seldom drawn
_DISAGREEMENT = 1e-3  # the chance below which plain sampling contradicts the estimate


class Estimate:
    """Arrays have an entry for each decoder.

    Attributes:
        plain: plain sampling, which is the only stratum unless failures are rare.
        kept: the chance that post-selection keeps a shot, if there is any.
        population: the size of those that annealing runs.
        exact_weight: up to which faults were summed exactly.
        lightest_mode: the fewest atoms of any failure mode that was mapped out.
    """

    def __init__(self, hits: Hits, plain: Stratum, rel_error: float) -> None:
        self.hits, self.plain, self.strata, self._goal = hits, plain, [plain], rel_error
        self.kept: Stratum | None = None
        self.population, self.exact_weight, self.lightest_mode = 0, -1, math.inf
        self.notes: list[str] = []

    @property
    def method(self) -> str:
        return self.strata[min(1, len(self.strata) - 1)].method

    @property
    def masses(self) -> Floats:
        return np.asarray(sum(stratum.mean for stratum in self.strata))

    @property
    def kept_shares(self) -> Floats:
        """Of all shots. sinter leaves out those that a decoder discards, too."""
        selected = self.kept.mean / self.hits.possible if self.kept else 1
        answered = np.maximum(1, self.plain.count * selected * self.hits.possible)
        return np.asarray(selected * np.maximum(0, 1 - self.plain.discards / answered))

    @property
    def rates(self) -> Floats:
        return np.minimum(
            1, self.masses / np.maximum(self.kept_shares * self.hits.possible, 1e-300)
        )

    def covariance(self) -> Floats:
        """Of the logarithms of the rates."""
        return np.asarray(sum(stratum.covariance(unit) for stratum, unit in self._terms()))

    def interval(self, decoder: int) -> tuple[float, float]:
        rate = float(self.rates[decoder])
        if not rate:
            by_sampling = 3 / max(self.plain.count * self.kept_shares[decoder], 3)
            return 0.0, min(float(by_sampling), self._unsummed(decoder))
        low, high = spread(rate, float(self._errors()[decoder]), self.observations)
        return low, min(high + self._unsummed(decoder) * (self.method == "exact"), 1.0)

    @property
    def observations(self) -> float:
        """The fewest on which an error bar rests."""
        return min((s.count for s in self.strata if s.method == "annealing"), default=math.inf)

    def is_summed(self, decoder: int) -> bool:
        """Whether all that the exact sum leaves out is far within the error that was asked for."""
        return bool(self._unsummed(decoder) <= self._goal / 2 * self.rates[decoder])

    def doubt(self, decoder: int) -> str | None:
        """Why this decoder's rate has not converged, or None if it has."""
        if self.method == "exact" and not self.kept:
            return None
        if not self.rates[decoder]:
            return "No failure was seen"
        if (error := self._errors()[decoder]) > self._goal:
            return f"The relative error is {error:.0%}"
        if any(stratum.count < _LEAST.get(stratum.method, 0) for stratum in self.strata):
            return "There are too few samples to trust their error"
        if self._unsteadiness()[decoder] > _STEADY:
            return "A few heavy weights make up most of the error"
        return None

    def contradiction(self, decoder: int) -> str | None:
        from scipy.special import gammainc

        seen = int(self.plain.nonzero[decoder])
        expected = self.plain.count * self.interval(decoder)[1] * self.kept_shares[decoder]
        if self.plain in self.strata or not seen or gammainc(seen, expected) > _DISAGREEMENT:
            return None
        return f"Plain sampling disagrees: {seen} of its {self.plain.count:,} shots failed"

    def shortfall(self, decoder: int) -> float:
        """About how many times the samples so far it would take to converge."""
        needs = (self._errors()[decoder] / self._goal) ** 2, self._unsteadiness()[decoder] / _STEADY
        return max(1.5, *needs) if self.rates[decoder] else math.inf

    def wanted(self) -> list[tuple[Stratum, int]]:
        """More observations, by Neyman's allocation, and at most as many again."""
        doubtful = [decoder for decoder in range(len(self.rates)) if self.doubt(decoder)]
        terms = [(s, unit) for s, unit in self._terms() if s.method != "exact"]
        if not doubtful or not terms:
            return []
        worst = max(doubtful, key=self.shortfall)
        variances = np.array(
            [max(0, s.covariance(unit)[worst, worst]) * s.count for s, unit in terms]
        )
        if self._enlarge_populations(terms, variances):
            return [(self.strata[1], _LEAST["annealing"] // 2)]
        costs = np.array(
            [max(1, s.replays / max(1, s.count)) / (100 if s is self.kept else 1) for s, _ in terms]
        )
        ideal = np.sqrt(variances / costs) * np.sqrt(variances * costs).sum() / self._goal**2
        heaviest = np.argmax([stratum.fourth_moment(unit)[worst] for stratum, unit in terms])
        counts = np.array([max(1, stratum.count) for stratum, _ in terms])
        margin = 1.05 * self._errors()[worst] ** 2 / max((variances / counts).sum(), 1e-300)
        additions = []
        for index, ((stratum, _), needed) in enumerate(zip(terms, ideal, strict=True)):
            count, least = stratum.count, _LEAST.get(stratum.method, 16)
            needed = max(margin * needed, least) if self.rates[worst] else max(2 * count, least)
            if index == heaviest and self._unsteadiness()[worst] > _STEADY:
                needed = max(needed, 1.3 * count)
            if needed > count:
                more = np.clip(needed - count, count / 16, max(count, least / 4))
                additions.append((stratum, 2 * math.ceil(more / 2)))
        return additions

    def _enlarge_populations(self, terms: list[tuple[Stratum, Floats]], variances: Floats) -> bool:
        """Small ones give a skewed estimate, whose error is hard to judge. So they start afresh."""
        main = terms[0][0]
        if main.method != "annealing" or main.count > _LEAST["annealing"] or variances[0] < 0.3:
            return False
        self.population *= 4 if variances[0] > 1 else 2
        self.strata[1] = Stratum("annealing", len(self.rates))
        return True

    def _terms(self) -> list[tuple[Stratum, Floats]]:
        """Each stratum, with the unit in which its error is relative."""
        terms = [(stratum, np.maximum(self.masses, 1e-300)) for stratum in self.strata]
        return terms + ([(self.kept, np.maximum(self.kept.mean, 1e-300))] if self.kept else [])

    def _errors(self) -> Floats:
        """Relative. Heavy weights make the variance itself uncertain, so that is added to it."""
        variances = np.maximum(0, np.diag(self.covariance())) + self._fourth() ** 0.5
        # Where the exact sum is nearly all, the rest may be too rare to have been drawn even once.
        if self.method in ("paths", "annealing"):
            drawn = self.strata[1].count * (self.population if self.method == "annealing" else 1)
            most = np.array([self._unsummed(decoder) for decoder in range(len(variances))])
            variances += np.fmin(most / np.maximum(self.rates, 1e-300), _UNDRAWN / (drawn + 1)) ** 2
        if self.strata[-1].method == "modes":
            variances += (_FRINGE * self.strata[-1].mean / np.maximum(self.masses, 1e-300)) ** 2
        return np.asarray(np.sqrt(variances))

    def _fourth(self) -> Floats:
        # The few populations of annealing are covered by Student's t instead.
        terms = [(s, unit) for s, unit in self._terms() if s.method != "annealing"]
        return np.asarray(sum(stratum.fourth_moment(unit) for stratum, unit in terms))

    def _unsteadiness(self) -> Floats:
        return np.asarray(self._fourth() / np.maximum(self._errors(), self._goal) ** 4)

    def _unsummed(self, decoder: int) -> float:
        """The most that faults heavier than the exact sum could add to the rate."""
        share = max(float(self.kept_shares[decoder]) * self.hits.possible, 1e-300)
        return min(1.0, self.hits.beyond(self.exact_weight) / share)
