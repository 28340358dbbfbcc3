"""What each worker of a search does: it draws a unit's faults, replays them and judges them."""

import time
from collections import Counter
from collections.abc import Generator
from contextlib import suppress

import numpy as np

from qecwitness.errors import InconclusiveError, QecWitnessError
from qecwitness.model.faults import Faults, fault_keys, fault_weights
from qecwitness.search.calls import Calls
from qecwitness.search.coverage import Coverage
from qecwitness.search.isolation import Isolation, Isolator
from qecwitness.search.review import Review
from qecwitness.search.subject import Subject
from qecwitness.search.units import Draw, Outcome, Steps, Suspect, Unit
from qecwitness.workers.endings import Ending
from qecwitness.workers.memory import release_freed
from qecwitness.workers.pool import Resident

_MOST_TAUGHT = 300  # wrong answers of a unit; strategies keep only a few dozen
_BUILDING_SECONDS = 0.25  # a slower unit may have built a reference, and left much freed memory
PAST_THE_PROMISE = 4  # heavier faults are slow to score, and far from any finding


class Searcher(Resident):
    def __init__(self, subject: Subject) -> None:
        self._subject, self._replayer = subject, subject.open()
        self._coverage = Coverage(subject.model, subject.promise, corrections=subject.corrects)
        self._prepared = False
        self._unloadable: QecWitnessError | None = None

    def prepare(self) -> bool:
        if not self._prepared:
            self._prepared = True
            release_freed()
            try:
                self._replayer.start()
            except QecWitnessError as error:
                self._unloadable = error
        return self._unloadable is None

    def close(self) -> None:
        self._replayer.close()

    def examine(self, unit: Unit, until: float, at_least: float, at_most: float) -> Outcome:
        """Gives up on the rest of the unit at the wall-clock time `until`, within those bounds."""
        self.prepare()
        started, replays = time.time(), self._replayer.replays
        until = started + min(max(until - started, at_least), at_most)
        try:
            if self._unloadable:
                raise self._unloadable
            if not isinstance(unit.faults, Draw):
                outcome = self._summarise(self._review(unit, unit.faults, until))
            else:
                made = unit.faults.make(self._subject, np.random.default_rng(unit.seed))
                if isinstance(made, Generator):
                    outcome = self._follow(made, unit, until)
                elif callable(made):
                    outcome = made(self._replayer, until)
                else:
                    outcome = self._summarise(self._review(unit, self._subject.admit(made), until))
        except Ending as error:
            if self._replayer.loading_seconds and not error.fatal:  # a killed copy left a lock, say
                raise InconclusiveError(f"It loaded once, and then {error.message}.") from None
            return Outcome(suspects=[Suspect(error.problem, [Calls()], ending=error)])
        outcome.replays, outcome.seconds = self._replayer.replays - replays, time.time() - started
        if outcome.seconds > _BUILDING_SECONDS:
            release_freed()
        return outcome

    def isolate(self, suspect: Suspect, seconds: float) -> Isolation:
        self.prepare()
        return Isolator(self._replayer, seconds).isolate(suspect)

    def shut_down(self) -> Isolation:
        self.prepare()
        return Isolator(self._replayer, self._replayer.deadline).check_teardown()

    def _review(self, unit: Unit, faults: Faults, until: float) -> Review:
        review = Review(self._replayer, unit, faults, until - time.time())
        if review.replies.answered.any():
            self._replayer.review(review)
        return review

    def _follow(self, steps: Steps, unit: Unit, until: float) -> Outcome:
        outcome, faults = Outcome(), next(steps)
        with suppress(StopIteration):
            while True:
                review = self._review(unit, self._subject.admit(faults), until)
                earlier, outcome = outcome, self._summarise(review)
                outcome.count_in(earlier)
                if review.replies.endings or time.time() > until:
                    break
                wrong = fault_keys(review.faults[review.wrong])  # `admit` may have left some out
                faults = steps.send(np.isin(fault_keys(faults), wrong))
        return outcome

    def _summarise(self, review: Review) -> Outcome:
        outcome, faults, answered = review.outcome, review.faults, review.replies.answered
        weights = fault_weights(faults)
        # A hang takes seconds to confirm, so the others go first.
        outcome.suspects.sort(key=lambda suspect: suspect.problem.kind == "hang")
        outcome.complete = bool(review.settled.all())
        if not isinstance(review.unit.faults, Draw):
            outcome.singles = faults[review.settled & (weights <= 1)]
        for counter, mask in zip(outcome.by_weight, (answered, review.wrong), strict=True):
            counter += Counter(dict(enumerate(np.bincount(weights[mask]).tolist())))
        rows = slice(None) if answered.all() else answered
        flips = review.replies.answers.get("flips")
        self._coverage.add(
            faults[rows],
            None if flips is None else flips[rows],
            decided=review.decided[rows],
            recovered=review.recovered[rows],
        )
        outcome.covered = self._coverage.news()

        wrong = np.flatnonzero(review.wrong)[:_MOST_TAUGHT]
        outcome.wrong, outcome.differing = faults[wrong], faults[review.differing][:_MOST_TAUGHT]
        light = weights[wrong] <= max(
            self._subject.promise + PAST_THE_PROMISE, 2 * self._subject.promise + 2
        )
        outcome.doubts = self._subject.model.fault_costs(outcome.wrong).clip(min=0)
        if light.any():
            outcome.doubts[light] = self._subject.doubt(outcome.wrong[light])
        return outcome
