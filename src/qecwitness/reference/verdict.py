"""Decides whether a wrong answer was avoidable, and whether two answers can be told apart."""

import math
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.dem import Decomposition
from qecwitness.model.faults import Fault, Faults, Packed, as_fault, stack_faults
from qecwitness.model.gf2 import ones
from qecwitness.model.heralds import Heralds
from qecwitness.model.target import Target
from qecwitness.reference.erasures import GivenErasures
from qecwitness.reference.exact import ExactClasses
from qecwitness.reference.likeliest import Effort, Likeliest, Undecided, as_class
from qecwitness.reference.matching import BestMatching
from qecwitness.reference.optimal import Optimum, fits
from qecwitness.reference.splits import BadSplit, Splits

# Looser factors set an exact decoder and good heuristics against each other; see docs/verdict.md.
EXACT_RATIO = 2.0
SMALL_RATIO = 1.1
LARGE_RATIO = 10.0
MATCHING_RATIO = 1.1

_MOST_CLASS_BOUNDS = 8  # each needs a matcher of its own
_TOLERANCE = 1e-7  # a ratio that is met exactly counts, whatever the rounding
_MOST_ENTRIES = 40_000_000  # past this, one table for all syndromes is quicker
_ENTRIES_PER_STEP = 50_000  # of an exact sum
_STEPS_TO_BUILD = 100  # the references of even a tiny model take milliseconds to set up


class Preference(NamedTuple):
    """A class that is clearly likelier than its rivals, with the reason in words."""

    flips: int
    reason: str


class Blame(NamedTuple):
    """Why a decoder had to get a fault right. With a `split`, it is the model that misled it."""

    reason: str
    split: BadSplit | None = None


class Verdict:
    """The rules for one target. Methods raise `Undecided` when their effort runs out.

    Args:
        distance: a proved lower bound, to which the `^` parts are held.
    """

    def __init__(
        self, target: Target | GivenErasures, *, strict: bool = False, distance: float = 1
    ) -> None:
        self._target, self._model, self._strict = target, target.model, strict
        self._distance = distance
        self._small = fits(self._model)
        self._ratio = SMALL_RATIO if self._small else LARGE_RATIO
        self._exact_cached = lru_cache(256)(lambda key: self._exact(np.frombuffer(key, np.uint8)))

    @property
    def margin(self) -> float:
        """The least lead in cost that makes a class clearly likelier."""
        return math.log(self._ratio)

    def excused(self, faults: Faults) -> NDArray[np.bool_]:
        """A quick test on a batch: where the best matching is wrong too, nothing is avoidable."""
        if not self._has_matcher:
            return np.zeros(len(faults), bool)
        flips = self._best_matching(self._model.syndromes(faults))[0]
        errs: NDArray[np.bool_] = (flips != self._model.flips(faults)).any(axis=1)
        return errs & (errs.any() and not self._splits.lose_distance)

    def doubt(self, faults: Faults) -> NDArray[np.float64]:
        """A quick guide to wrong answers: the further below 0, the likelier that it was needless.

        That is how much more a fault costs than the best matching, less a little slack. Where
        there is no matching, the likeliest faults come first.
        """
        costs = self._model.fault_costs(faults)
        if not self._has_matcher:
            return -np.exp(-np.maximum(costs, 0) / 100)
        return costs - self._best_matching(self._model.syndromes(faults))[1] - 1.7

    def avoidable(self, fault: Fault, answer: int | None, effort: Effort) -> Blame | None:
        """None if the wrong answer is excused.

        `answer` is the decoder's class; None, for a discard, stands for every other class.
        """
        syndrome, truth, cost = self._unpack(fault)
        split = None
        if self._needs_matching:
            clear = self._matching_is_clear(syndrome, truth, effort)
            if answer is not None and self._splits.lose_distance:
                splits = (self._splits.beside(fault, k, effort) for k in ones(truth ^ answer))
                # A graph holds only one of two parallel edges, however clear the better one is.
                split = next((s for s in splits if s and (not clear or len(s.logical) <= 2)), None)
            if not (clear or split):
                return None
        if answer is None:
            leader = _sole(self._likeliest, syndrome, self.margin, effort, limit=cost)
        else:
            leader = self._leader_of_two(syndrome, truth, cost, answer, effort, either=False)
        reason = self._reason(syndrome, truth, answer, effort) if leader == truth else None
        return Blame(reason, split) if reason else None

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
    def _splits(self) -> Splits:
        return Splits(self._model, self._target.decomposition, self._distance)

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


class ErasureVerdict(Verdict):
    """Judges each fault in the model that its heralds leave."""

    def __init__(self, target: Target, heralds: Heralds, **rules: Any) -> None:
        super().__init__(target, **rules)
        self._heralds = heralds

        @lru_cache(32)
        def given(channels: frozenset[int]) -> tuple[GivenErasures, Verdict]:
            errors = GivenErasures(heralds, target.decomposition, channels)
            return errors, Verdict(errors, **rules)

        self._given = given

    def excused(self, faults: Faults) -> NDArray[np.bool_]:
        plain = ~np.asarray(self._heralds.is_erasure[faults].any(axis=1))
        if plain.any():
            errors, verdict = self._given(frozenset())
            rows = stack_faults([errors.fault(as_fault(row)) for row in faults[plain]])
            plain[plain.copy()] = verdict.excused(rows)
        return plain

    def avoidable(self, fault: Fault, answer: int | None, effort: Effort) -> Blame | None:
        errors, verdict = self._knowing(fault, effort)
        answer = None if answer is None else errors.flips(answer)
        return verdict.avoidable(errors.fault(fault), answer, effort)

    def tell_apart(self, fault: Fault, one: int, other: int, effort: Effort) -> Preference | None:
        errors, verdict = self._knowing(fault, effort)
        answers = errors.flips(one), errors.flips(other)
        better = verdict.tell_apart(errors.fault(fault), *answers, effort)
        return better and Preference(errors.flips(better.flips), better.reason)

    def _knowing(self, fault: Fault, effort: Effort) -> tuple[GivenErasures, Verdict]:
        heralds = self._heralds
        channels = frozenset(int(heralds.channels[a]) for a in fault if heralds.is_erasure[a])
        effort.spend(bool(channels) * _STEPS_TO_BUILD * (1 + min(self._model.num_atoms / 5000, 9)))
        return self._given(channels)


def verdict_for(target: Target, *, strict: bool = False, distance: float = 1) -> Verdict:
    if target.heralds and target.heralds.detectors:
        return ErasureVerdict(target, target.heralds, strict=strict, distance=distance)
    return Verdict(target, strict=strict, distance=distance)


def _sole(
    likeliest: Likeliest, syndrome: Packed, margin: float, effort: Effort, **bounds: Any
) -> int | None:
    """The class that leads every other by the margin, if one does."""
    leaders = likeliest.leaders(syndrome, margin=margin, effort=effort, **bounds)
    return leaders[0].flips if len(leaders) == 1 else None
