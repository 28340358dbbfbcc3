"""Decides whether a wrong answer was avoidable, and whether two answers can be told apart."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.dem import Decomposition
from qecwitness.model.faults import Fault, FaultModel, Faults, Packed, gather_rows, stack_faults
from qecwitness.model.target import Target
from qecwitness.reference.exact import MAX_BITS, ExactClasses
from qecwitness.reference.likeliest import Effort, Likeliest, Undecided, as_class
from qecwitness.reference.matching import BestMatching, matching_bounds

EXACT_RATIO = 2.0
SMALL_RATIO = 1.1
LARGE_RATIO = 10.0
MATCHING_RATIO = 1.1

_ENTRIES_PER_STEP = 50_000


class Preference(NamedTuple):
    """A class that is clearly likelier than its rivals, with the reason in words."""

    flips: int
    reason: str


class Verdict:
    """The rules for one target. Methods raise `Undecided` when their effort runs out."""

    def __init__(self, target: Target, *, strict: bool = False) -> None:
        self._target, self._model, self._strict = target, target.model, strict
        self._small = self._model.num_detectors + self._model.num_observables <= MAX_BITS
        self._ratio = SMALL_RATIO if self._small else LARGE_RATIO
        self._exact_cached = lru_cache(256)(lambda key: self._exact(np.frombuffer(key, np.uint8)))

    @property
    def margin(self) -> float:
        """The least lead in cost that makes a class clearly likelier."""
        return math.log(self._ratio)

    def matching_also_errs(self, syndromes: Packed, flips: Packed) -> NDArray[np.bool_]:
        """A quick test on a batch: where the best matching is wrong too, nothing is avoidable."""
        if not self._needs_matching:
            return np.zeros(len(syndromes), bool)
        errs: NDArray[np.bool_] = (self._best_matching(syndromes)[0] != flips).any(axis=1)
        return errs

    def doubt(self, faults: Faults) -> NDArray[np.float64]:
        """A quick guide to wrong answers: the further below 0, the likelier that it was needless.

        That is how much more a fault costs than the best matching, less a little slack. Where
        there is no matching, the likeliest faults come first.
        """
        costs = self._model.fault_costs(faults)
        if not self._needs_matching:
            return -np.exp(-np.maximum(costs, 0) / 100)
        return costs - self._best_matching(self._model.syndromes(faults))[1] - 1

    def avoidable(self, fault: Fault, answer: int | None, effort: Effort) -> str | None:
        """Why a decoder had to get `fault` right, or None if its wrong answer is excused.

        `answer` is the decoder's class; None, for a discard, stands for every other class.
        """
        faults = stack_faults([fault])
        syndrome, truth = self._model.syndromes(faults)[0], as_class(self._model.flips(faults)[0])
        among = None if answer is None else (truth, answer)
        if self._needs_matching:
            best = self._matchings.leaders(
                syndrome,
                margin=math.log(MATCHING_RATIO),
                effort=effort,
                limit=self._matching_cost(fault),
            )
            if [explanation.flips for explanation in best] != [truth]:
                return None
        preference = self._prefer(syndrome, among, self._likeliest.cost_of(fault), effort, truth)
        return preference.reason if preference else None

    def tell_apart(self, fault: Fault, one: int, other: int, effort: Effort) -> Preference | None:
        """Which of two answers to the fault's syndrome is clearly likelier; None for a tie."""
        faults = stack_faults([fault])
        known = as_class(self._model.flips(faults)[0]) in (one, other)
        limit = self._likeliest.cost_of(fault) if known else math.inf
        return self._prefer(self._model.syndromes(faults)[0], (one, other), limit, effort, None)

    def _prefer(
        self,
        syndrome: Packed,
        among: tuple[int, int] | None,
        limit: float,
        effort: Effort,
        only: int | None,
    ) -> Preference | None:
        leaders = self._likeliest.leaders(
            syndrome, margin=self.margin, effort=effort, among=among, limit=limit
        )
        if len(leaders) != 1 or only not in (None, leaders[0].flips):
            return None
        flips = leaders[0].flips
        if not self._small:
            return Preference(flips, f"at least {self._ratio:g} times likelier")
        effort.spend(self._exact.work / _ENTRIES_PER_STEP)
        classes = self._exact_cached(syndrome.tobytes())
        rivals = np.delete(classes, flips) if among is None else classes[sum(among) - flips]
        rival = float(np.max(rivals, initial=0))
        if not classes[flips]:
            raise Undecided  # too small for a float
        if classes[flips] < EXACT_RATIO * rival * (1 - 1e-9):
            return None
        if not rival:
            return Preference(flips, "the only possible one")
        return Preference(flips, f"{classes[flips] / rival:,.1f} times likelier")

    def _matching_cost(self, fault: Fault) -> float:
        """The cost of some matching in the fault's class, which caps the search for the best."""
        decomposition = self._target.decomposition
        if self._model.certain or decomposition.parts.certain:
            return math.inf
        _, parts = gather_rows(decomposition.of_atom, np.array(fault, int))
        parts, uses = np.unique(parts, return_counts=True)
        return self._matchings.cost_of(parts[uses % 2 == 1].tolist())

    @cached_property
    def _needs_matching(self) -> bool:
        decomposition = self._target.decomposition
        has_edges = bool(decomposition.parts.degrees.any())
        return not self._strict and decomposition.matchable and has_edges

    @cached_property
    def _exact(self) -> ExactClasses:
        return ExactClasses(self._model)

    @cached_property
    def _best_matching(self) -> BestMatching:
        return BestMatching(self._target.decomposition.parts)

    @cached_property
    def _likeliest(self) -> Likeliest:
        return _with_bounds(self._model, self._target.decomposition)

    @cached_property
    def _matchings(self) -> Likeliest:
        parts = self._target.decomposition.parts
        return _with_bounds(parts, Decomposition.of_whole(parts))


def _with_bounds(model: FaultModel, decomposition: Decomposition) -> Likeliest:
    return Likeliest(model, matching_bounds(decomposition, np.abs(model.costs)))
