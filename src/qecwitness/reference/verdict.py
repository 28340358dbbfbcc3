"""Decides whether a wrong answer was avoidable, and whether two answers can be told apart."""

import math
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.dem import Decomposition
from qecwitness.model.faults import Fault, Faults, Packed, stack_faults
from qecwitness.model.target import Target
from qecwitness.reference.exact import ExactClasses
from qecwitness.reference.likeliest import Effort, Likeliest, Undecided, as_class
from qecwitness.reference.matching import BestMatching
from qecwitness.reference.optimal import Optimum, fits

EXACT_RATIO = 2.0
SMALL_RATIO = 1.1
LARGE_RATIO = 10.0
MATCHING_RATIO = 1.1

_MOST_CLASS_BOUNDS = 8
_TOLERANCE = 1e-7
_MOST_ENTRIES = 40_000_000
_ENTRIES_PER_STEP = 50_000


class Preference(NamedTuple):
    """A class that is clearly likelier than its rivals, with the reason in words."""

    flips: int
    reason: str


class Verdict:
    """The rules for one target. Methods raise `Undecided` when their effort runs out."""

    def __init__(self, target: Target, *, strict: bool = False) -> None:
        self._target, self._model, self._strict = target, target.model, strict
        self._small = fits(self._model)
        self._ratio = SMALL_RATIO if self._small else LARGE_RATIO
        self._exact_cached = lru_cache(256)(lambda key: self._exact(np.frombuffer(key, np.uint8)))

    @property
    def margin(self) -> float:
        """The least lead in cost that makes a class clearly likelier."""
        return math.log(self._ratio)

    def matching_also_errs(self, syndromes: Packed, flips: Packed) -> NDArray[np.bool_]:
        """A quick test on a batch: where the best matching is wrong too, nothing is avoidable."""
        if not self._has_matcher:
            return np.zeros(len(syndromes), bool)
        errs: NDArray[np.bool_] = (self._best_matching(syndromes)[0] != flips).any(axis=1)
        return errs

    def doubt(self, faults: Faults) -> NDArray[np.float64]:
        """A quick guide to wrong answers: the further below 0, the likelier that it was needless.

        That is how much more a fault costs than the best matching, less a little slack. Where
        there is no matching, the likeliest faults come first.
        """
        costs = self._model.fault_costs(faults)
        if not self._has_matcher:
            return -np.exp(-np.maximum(costs, 0) / 100)
        return costs - self._best_matching(self._model.syndromes(faults))[1] - 1.7

    def avoidable(self, fault: Fault, answer: int | None, effort: Effort) -> str | None:
        """Why a decoder had to get `fault` right, or None if its wrong answer is excused.

        `answer` is the decoder's class; None, for a discard, stands for every other class.
        """
        syndrome, truth, cost = self._unpack(fault)
        if self._needs_matching and not self._matching_is_clear(syndrome, truth, effort):
            return None
        if answer is None:
            leader = _sole(self._likeliest, syndrome, self.margin, effort, limit=cost)
        else:
            leader = self._leader_of_two(syndrome, truth, cost, answer, effort, either=False)
        return self._reason(syndrome, truth, answer, effort) if leader == truth else None

    def tell_apart(self, fault: Fault, one: int, other: int, effort: Effort) -> Preference | None:
        """Which of two answers to the fault's syndrome is clearly likelier; None for a tie."""
        syndrome, truth, cost = self._unpack(fault)
        if truth in (one, other):
            wrong = one + other - truth
            leader = self._leader_of_two(syndrome, truth, cost, wrong, effort, either=True)
        else:
            leader = _sole(self._likeliest, syndrome, self.margin, effort, among=(one, other))
        if leader is None:
            return None
        reason = self._reason(syndrome, leader, one + other - leader, effort)
        return Preference(leader, reason) if reason else None

    def _unpack(self, fault: Fault) -> tuple[Packed, int, float]:
        faults, model = stack_faults([fault]), self._model
        truth = as_class(model.flips(faults)[0])
        return model.syndromes(faults)[0], truth, self._likeliest.cost_of(fault)

    def _leader_of_two(
        self, syndrome: Packed, truth: int, cost: float, wrong: int, effort: Effort, *, either: bool
    ) -> int | None:
        """The class that leads by the margin. Without `either`, a lead by `wrong` gives None.

        The true class has an explanation of `cost`, so most often it is enough to show that the
        wrong one has none near that.
        """
        observable, margin = (truth ^ wrong).bit_length() - 1, self.margin - _TOLERANCE
        theirs = self._likeliest.cheapest(syndrome, wrong, observable, cost + margin, effort)
        if theirs == math.inf:
            return truth
        limit = min(cost, theirs + margin if either else theirs - margin)
        ours = self._likeliest.cheapest(syndrome, truth, observable, limit, effort)
        if ours <= theirs - margin:
            return truth
        return wrong if either and ours >= theirs + margin else None

    def _reason(
        self, syndrome: Packed, flips: int, rival: int | None, effort: Effort
    ) -> str | None:
        """For a class that leads by its likeliest explanation. A small model must agree exactly."""
        if not self._small:
            return f"at least {self._ratio:g} times likelier"
        if self._exact.work > _MOST_ENTRIES:  # too dense to sum for each syndrome
            classes, error = self._optimum.joint(syndrome[None])[0], self._optimum.resolution
        else:
            effort.spend(self._exact.work / _ENTRIES_PER_STEP)
            classes, error = self._exact_cached(syndrome.tobytes()), 0.0
        ours = float(classes[flips])
        theirs = float(np.delete(classes, flips).max() if rival is None else classes[rival])
        if ours + error < EXACT_RATIO * (theirs - error) * (1 - _TOLERANCE):
            return None
        if not ours or ours - error < EXACT_RATIO * (theirs + error) * (1 - _TOLERANCE):
            raise Undecided  # lost in rounding
        if theirs > 100 * error:
            return f"{ours / theirs:,.1f} times likelier"
        return "at least twice as likely" if error else "the only possible one"

    def _matching_is_clear(self, syndrome: Packed, truth: int, effort: Effort) -> bool:
        margin, observables = math.log(MATCHING_RATIO), self._model.num_observables
        effort.spend(4)
        if self._has_matcher and observables <= _MOST_CLASS_BOUNDS:
            flips, weights = self._best_matching(syndrome[None])
            if as_class(flips[0]) == truth and all(
                self._matchings.rules_out(syndrome, observable, ~truth, weights[0] + margin)
                for observable in range(observables)
            ):
                return True
        return _sole(self._matchings, syndrome, margin, effort) == truth

    @cached_property
    def _needs_matching(self) -> bool:
        return not self._strict and self._target.decomposition.matchable

    @cached_property
    def _has_matcher(self) -> bool:
        return self._needs_matching and bool(self._target.decomposition.parts.degrees.any())

    @cached_property
    def _optimum(self) -> Optimum:
        return Optimum(self._model)

    @cached_property
    def _exact(self) -> ExactClasses:
        return ExactClasses(self._model)

    @cached_property
    def _best_matching(self) -> BestMatching:
        return BestMatching(self._target.decomposition.parts)

    @cached_property
    def _likeliest(self) -> Likeliest:
        return Likeliest(self._model, self._target.decomposition)

    @cached_property
    def _matchings(self) -> Likeliest:
        parts = self._target.decomposition.parts
        return Likeliest(parts, Decomposition.of_whole(parts))


def _sole(
    likeliest: Likeliest, syndrome: Packed, margin: float, effort: Effort, **bounds: Any
) -> int | None:
    """The class that leads every other by the margin, if one does."""
    leaders = likeliest.leaders(syndrome, margin=margin, effort=effort, **bounds)
    return leaders[0].flips if len(leaders) == 1 else None
