"""Gives faults to a decoder, and holds its answers to the verdict."""

import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qecwitness.decoders.findings import DISCARD, Answer, DecoderFailure, Explainer
from qecwitness.decoders.process import DecoderProcess, SeveralDecoders
from qecwitness.decoders.witness import NamedDecoder, atoms_of
from qecwitness.errors import InputError, UnsupportedModelError
from qecwitness.model.failures import WRONG_ANSWERS, Failure, Problem
from qecwitness.model.faults import Fault, Faults, Packed, as_fault, fault_keys, fault_weights
from qecwitness.model.locations import locate
from qecwitness.model.target import with_fourth_coordinate
from qecwitness.reference.likeliest import Effort, Undecided, as_class
from qecwitness.reference.verdict import Blame
from qecwitness.search.batching import Replies
from qecwitness.search.calls import Calls
from qecwitness.search.replayer import Answers, Replayer, Reply
from qecwitness.search.review import NOT_COMPARED, Review
from qecwitness.workers.endings import Ending

if TYPE_CHECKING:
    from qecwitness.decoders.subject import DecoderSubject

_TIES = "differing answers that are ties"
_UNSTABLE, _MISMATCH, _MUTATES = Problem("unstable"), Problem("mismatch"), Problem("mutates-input")
_INVALID = Problem("invalid-correction")
_MOST_CACHED_RULINGS = 200_000  # about 60 MB


class DecoderReplayer(Replayer):
    """The decoder under test, or with `is_reference` the one that it is compared with."""

    subject: "DecoderSubject"
    process: DecoderProcess

    def __init__(
        self, subject: "DecoderSubject", process: DecoderProcess, is_reference: bool = False
    ) -> None:
        super().__init__(subject, process)
        self._is_reference, self._rewrite = is_reference, subject.rewrite if is_reference else None
        self.reference: DecoderReplayer | None = None
        if subject.reference and not is_reference:
            second = DecoderProcess(subject.reference, subject.options.memory_gb)
            self.reference = DecoderReplayer(subject, second, True)
        self._alone: dict[Fault, int | None] = {}
        self._cached_ruling = lru_cache(_MOST_CACHED_RULINGS)(self._ruling)

    def close(self) -> None:
        super().close()
        if self.reference:
            self.reference.close()

    def load(self, deadline: float) -> None:
        target = self.subject.stim_target
        try:
            super().load(deadline)
            for slot, text in enumerate(
                [self._rewrite.model] if self._rewrite else self.subject.models
            ):
                self.process.compile(
                    text,
                    slot=slot,
                    deadline=deadline,
                    is_matrix=target.is_matrix,
                    returns=self.subject.options.returns,
                )
        except (SeveralDecoders, UnsupportedModelError) as error:
            raise InputError(f"The reference: {error}") if self._is_reference else error from None
        except Ending as error:
            if self._is_reference and error.kind != "hang":
                raise InputError(
                    f"The reference decoder {error.message}. Give one that works on this model."
                ) from None
            if error.kind == "unhandled" and not target.decomposition.matchable:
                raise UnsupportedModelError(
                    f"{self.process.program.label} does not support {target.name}, which has "
                    f"errors that do not split into edges: it {error.message[:300]}. "
                    "Use a decoder for hypergraphs, or a decomposed model."
                ) from None
            raise
        if self.reference and not self.reference.loading_seconds:
            self.reference.start()

    def replay(self, faults: Faults, deadline: float, careful: bool) -> Answers:
        shots = self.subject.model.syndromes(faults)
        if self._rewrite:
            events = np.unpackbits(shots, axis=1, bitorder="little")
            renamed = events[:, np.argsort(self._rewrite.detectors)]
            shots = np.packbits(renamed, axis=1, bitorder="little")
        slot = len(self.subject.before)
        return dict(self.process.call("decode", deadline=deadline, shots=shots, slot=slot))

    def elaborate(self, calls: Calls, failure: Failure) -> Failure:
        target = self.subject.stim_target
        if target.circuit is not None:
            failure.where = [str(at or "") for at in locate(target.circuit, atoms_of(failure))]
        if marked := not target.postselected and with_fourth_coordinate(
            target.dem, failure.syndrome
        ):
            failure.details["Post-selection"] = (
                f"D{marked[0]} has a 4th coordinate. If that marks shots to discard, "
                "give --postselect-detectors-with-non-zero-4th-coord."
            )
        return failure

    def with_history(self, problem: Problem) -> Problem:
        return _UNSTABLE if problem.kind in WRONG_ANSWERS else problem

    def review(self, review: Review) -> None:
        faults, answers = review.faults, review.replies.answers
        flips, discarded = answers["flips"], answers["discarded"]
        invalid = answers["invalid"]  # past the promise, a heuristic may fairly not converge
        decided = review.replies.answered & ~discarded & ~invalid
        review.suspect(_INVALID, review.promised(invalid))
        review.wrong = decided & _differ(flips, self.subject.model.flips(faults))
        review.suspect(_MUTATES, np.flatnonzero(answers["mutated"]))

        def rule(shot: int, effort: Effort) -> Problem | None:
            answer = None if discarded[shot] else as_class(flips[shot])
            blame = self._ask(as_fault(faults[shot]), (answer,), effort)
            return _blamed(answer, blame) if blame else None

        if len(shots := review.promised(review.wrong | discarded)):
            excused = self.subject.verdict.excused(faults[shots])
            review.clear(shots[excused])
            review.decide(shots[~excused], rule)
        if review.unit.rebatch:
            self._compare_repeats(review, decided)
        if self.reference:
            self._compare_with_reference(self.reference, review, decided)
        review.wrong |= invalid

    def _compare_repeats(self, review: Review, decided: NDArray[np.bool_]) -> None:
        shots, earlier = np.flatnonzero(decided), np.zeros(len(decided), np.intp)
        keys = fault_keys(review.faults[shots])
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        earlier[shots] = shots[first[group]]

        def both(shot: int) -> list[Calls]:
            return [review.replies.calls(shot), review.replies.calls(int(earlier[shot]))]

        before = review.replies.answers["flips"][earlier]
        review.differing = self._compare(review, _UNSTABLE, before, decided, both)

    def _compare_with_reference(
        self, reference: Replayer, review: Review, decided: NDArray[np.bool_]
    ) -> None:
        theirs = Replies(reference, review.unit, review.faults, review.until - time.monotonic())
        review.outcome.counts[NOT_COMPARED] = len(theirs.endings)
        review.settled &= theirs.concluded
        if theirs.answers:
            comparable = decided & theirs.answered
            comparable &= ~(theirs.answers["discarded"] | theirs.answers["invalid"])
            if self.subject.rewrite:  # on heavy faults, a heuristic may fairly depend on the order
                comparable &= fault_weights(review.faults) <= self.subject.promise + 1
            self._compare(review, _MISMATCH, theirs.answers["flips"], comparable)

    def _compare(
        self,
        review: Review,
        problem: Problem,
        others: Packed,
        comparable: NDArray[np.bool_],
        calls: Callable[[int], list[Calls]] | None = None,
    ) -> NDArray[np.bool_]:
        """Gives the shots whose answers differ from the others."""
        ours = review.replies.answers["flips"]

        def rule(shot: int, effort: Effort) -> Problem | None:
            answers = as_class(ours[shot]), as_class(others[shot])
            return problem if self._ask(as_fault(review.faults[shot]), answers, effort) else None

        differing = comparable & _differ(ours, others)
        review.decide(np.flatnonzero(differing), rule, _TIES, calls)
        return differing

    def _ask(self, fault: Fault, answers: tuple[int | None, ...], effort: Effort) -> Any:
        """A cached ruling costs what it first did, so that results do not depend on the cache."""
        ruling, steps = self._cached_ruling(fault, answers, effort.left)
        effort.spend(steps)
        return ruling

    def _ruling(self, fault: Fault, answers: tuple[Any, ...], steps: float) -> tuple[Any, float]:
        """Whether one answer was avoidable, or which of two is better; and the steps taken."""
        verdict, effort = self.subject.verdict, Effort(steps)
        rule: Callable[..., object] = verdict.tell_apart if answers[1:] else verdict.avoidable
        try:
            return rule(fault, *answers, effort), steps - effort.left
        except Undecided:
            return None, np.inf

    def judge(
        self, calls: Calls, reply: Reply, problem: Problem | None, effort: Effort
    ) -> Failure | None:
        found = self._failures(calls, reply, problem, effort)
        failure = next((each for each in found if problem in (None, each.problem)), None)
        if failure:
            failure.decoder = NamedDecoder.of(self.process)
            if self.reference and failure.kind == "mismatch":
                failure.reference = NamedDecoder.of(self.reference.process)
        return failure

    def _failures(
        self, calls: Calls, reply: Reply, problem: Problem | None, effort: Effort
    ) -> Iterator[DecoderFailure]:
        """Lazily, and only the costly sorts that could be `problem`."""
        if isinstance(reply, Ending):
            yield Explainer(self.subject, calls, reply).ending(reply)
            return
        fault, verdict, answer = calls.fault, self.subject.verdict, _class_of(reply)
        explain = Explainer(self.subject, calls, Answer(answer, bool(reply["mutated"])))
        if reply["mutated"]:
            yield explain.failure(_MUTATES, "The decoder changed the array that it was given.")
        if reply["invalid"]:
            if self.subject.promises(fault):
                yield explain.failure(_INVALID, "The decoder's correction has another syndrome.")
            return
        if calls.against_alone and answer is not None:
            if fault not in self._alone or problem is None:
                self._alone[fault] = _class_of(self.play(Calls.single(fault)))
            alone = self._alone[fault]
            if alone not in (None, answer) and (
                better := verdict.tell_apart(fault, answer, alone, effort)
            ):
                yield explain.instability(alone, better)
        asked = problem not in (_UNSTABLE, _MISMATCH, _MUTATES) and answer != explain.truth
        if (
            asked
            and self.subject.promises(fault)
            and (blame := verdict.avoidable(fault, answer, effort))
        ):
            yield explain.wrong_class(_blamed(answer, blame), blame)
        if self.reference and answer is not None and problem in (None, _MISMATCH):
            other = _class_of(self.reference.play(Calls.single(fault), fresh=False))
            if other not in (None, answer) and (
                better := verdict.tell_apart(fault, answer, other, effort)
            ):
                yield explain.mismatch(other, better)


def _blamed(answer: int | None, blame: Blame) -> Problem:
    if answer is None:
        return Problem("unhandled", cause=DISCARD)
    return Problem("decomposition" if blame.split else "miscorrection")


def _class_of(reply: Reply) -> int | None:
    return None if isinstance(reply, Ending) or reply["discarded"] else as_class(reply["flips"])


def _differ(ours: Packed, others: Packed) -> NDArray[np.bool_]:
    unequal = ours != others
    return np.asarray(unequal[:, 0] if unequal.shape[1] == 1 else unequal.any(axis=1))
