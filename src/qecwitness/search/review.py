"""Puts a unit's doubtful answers to the verdict, and picks out the suspects."""

import time
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.failures import Problem
from qecwitness.model.faults import Faults, fault_keys, fault_weights
from qecwitness.reference.likeliest import Effort, Undecided
from qecwitness.search.batching import Replies
from qecwitness.search.calls import Calls
from qecwitness.search.replayer import THOROUGH_EFFORT, Replayer
from qecwitness.search.units import Outcome, Suspect, Unit

EXCUSED = "wrong answers inside the promise that were not avoidable"
UNDECIDED = "wrong or differing answers left undecided"
UPHELD = "upheld"
TOO_SLOW = "heavy faults too slow to wait for"
NOT_COMPARED = "inputs that the reference decoder failed on"

# Once a unit has shown a problem, further proofs only refine a count, so they are charged more.
_COUNTING_SURCHARGE = 20
_OVERHEAD_STEPS = 3  # of asking at all

Shots = NDArray[np.intp]
Mask = NDArray[np.bool_]


class Review:
    """The checks on one unit's answers. The replayer sets the masks, which have a flag a fault.

    Attributes:
        wrong: the answer is not the right one, whether or not that is a finding.
        differing: it is not the answer that the same fault got earlier in the unit.
        decided, recovered: a decision was made, and was carried out. They count for coverage.
        settled: as in `Outcome`.
    """

    def __init__(self, replayer: Replayer, unit: Unit, faults: Faults, seconds: float) -> None:
        self._replayer, self._subject = replayer, replayer.subject
        self.unit, self.faults, self.until = unit, faults, time.monotonic() + seconds
        self.replies = replies = Replies(replayer, unit, faults, seconds)
        self.outcome = Outcome(rulings=defaultdict(set))
        self.wrong = self.differing = np.zeros(len(faults), bool)
        self.decided = self.recovered = replies.answered
        self.settled = replies.concluded
        self.outcome.counts[TOO_SLOW] = replies.too_slow
        ended: dict[Problem, dict[int, list[Calls]]] = defaultdict(dict)
        for shot, error, batch in replies.endings:
            ended[error.problem][shot] = [batch.calls(shot)]
        for problem, calls in ended.items():
            self.suspect(problem, np.array(list(calls)), calls.__getitem__)

    def promised(self, wrong: Mask) -> Shots:
        """Those of the wrong answers that are to be judged. The rest stay unsettled."""
        shots = np.flatnonzero(wrong)
        inside = self._subject.promised(self.faults[shots])
        self.settled[shots[~inside]] = False
        return shots[inside]

    def clear(self, shots: Shots, label: str = EXCUSED) -> None:
        self.outcome.rulings[label].update(self._keys(shots))

    def decide(
        self,
        shots: Shots,
        rule: Callable[[int, Effort], Problem | None],
        cleared: str = EXCUSED,
        calls: Callable[[int], list[Calls]] | None = None,
    ) -> None:
        """Asks `rule` about each shot, lightest first, as far as the unit's effort goes."""
        if not len(shots):
            return
        replayer, distinct = self._replayer, self._lightest_first(shots)
        upheld: dict[Problem, list[int]] = defaultdict(list)
        left, thorough, decided = replayer.unit_steps, self.unit.thorough, []
        is_new = False
        for shot, key in zip(distinct.tolist(), self._keys(distinct), strict=True):
            late = time.monotonic() > self.until and shot != distinct[0]
            if late or (left <= 0 and not thorough) or (is_new and self._subject.options.first):
                break
            effort = Effort(allowed := replayer.proof_steps * (THOROUGH_EFFORT if thorough else 1))
            surcharge = _COUNTING_SURCHARGE if upheld and self.faults.shape[1] > 1 else 1
            try:
                if problem := rule(shot, effort):
                    upheld[problem].append(shot)
                self.outcome.rulings[UPHELD if problem else cleared].add(key)
                decided.append(key)
                is_new |= bool(problem) and problem not in self._subject.known
                thorough &= not is_new
            except Undecided:
                thorough = False
            left -= surcharge * (_OVERHEAD_STEPS + allowed - max(effort.left, 0))
        self.outcome.rulings[UNDECIDED].update(set(self._keys(distinct)).difference(decided))
        self.settled[shots] &= np.isin(fault_keys(self.faults[shots]), np.array(decided, np.uint64))
        for problem, some in upheld.items():
            self.suspect(problem, np.array(some), calls)

    def suspect(
        self, problem: Problem, shots: Shots, calls: Callable[[int], list[Calls]] | None = None
    ) -> None:
        """`calls` gives the ways to show a shot again. By default, that is all that led to it."""
        if len(shots):
            lightest = int(self._lightest_first(shots)[0])
            ways = calls(lightest) if calls else [self.replies.calls(lightest)]
            suspect = Suspect(problem, ways, set(self._keys(shots)), int(shots.min()))
            self.outcome.suspects.append(suspect)

    def _lightest_first(self, shots: Shots) -> Shots:
        """Without repeats."""
        shots = shots[np.unique(fault_keys(self.faults[shots]), return_index=True)[1]]
        faults = self.faults[shots]
        costs = self._subject.model.fault_costs(faults)
        return shots[np.lexsort((shots, costs, fault_weights(faults)))]

    def _keys(self, shots: Shots) -> list[int]:
        keys: list[int] = fault_keys(self.faults[shots]).tolist()
        return keys
