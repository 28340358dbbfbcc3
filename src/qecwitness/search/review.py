"""Examines a decoder's answers to a unit of faults, and picks out the suspects."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from qecwitness.decoders.process import DecoderProcess
from qecwitness.decoders.replayer import DISCARD, PROOF_STEPS, Bench, Script
from qecwitness.errors import InputError, QecWitnessError
from qecwitness.model.faults import Fault, Packed, as_fault, fault_keys, fault_weights
from qecwitness.model.traces import Kind
from qecwitness.reference.likeliest import Effort, Undecided, as_class
from qecwitness.reference.verdict import Blame
from qecwitness.search.calling import Fed, Feeder
from qecwitness.search.isolation import Evidence, Isolator
from qecwitness.search.subject import Setup
from qecwitness.search.units import Isolation, Outcome, Suspect, Unit
from qecwitness.workers.endings import Ending

_UNIT_STEPS = 6000
# Once a unit has shown a problem, further proofs only refine a count, so they are charged more.
_COUNTING_SURCHARGE = 20
_MOST_CACHED_VERDICTS = 200_000
_THOROUGH_STEPS = 25 * PROOF_STEPS

_Shots = NDArray[np.intp]
_Ruling = Literal["upheld", "decomposition", "cleared", "undecided"]


@dataclass
class Observed:
    """A unit's answers, for strategies and tallies. Sets hold fault keys.

    Attributes:
        differing: shots whose answer is not the one that the same fault got earlier in the unit.
        excused: wrong answers inside the promise that were not avoidable.
        ties: faults with two different answers, neither clearly likelier.
        undecided: faults of either sort whose check ran out of effort.
    """

    predictions: Packed
    answered: NDArray[np.bool_]
    wrong: NDArray[np.bool_]
    differing: NDArray[np.bool_]
    excused: set[int] = field(default_factory=set)
    ties: set[int] = field(default_factory=set)
    undecided: set[int] = field(default_factory=set)
    proved: set[int] = field(default_factory=set)


@dataclass
class DecoderJob:
    """`spare` holds processes that were started early, while the target was still loading."""

    setup: Setup
    spare: list[DecoderProcess] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.verdicts: dict[Hashable, tuple[_Ruling, float]] = {}

    def __reduce__(self) -> tuple[type, tuple[Setup]]:
        return DecoderJob, (self.setup,)

    def open(self) -> "DecoderExaminer":
        return DecoderExaminer(self, self.spare.pop() if self.spare else None)


class DecoderExaminer:
    def __init__(self, job: DecoderJob, process: DecoderProcess | None = None) -> None:
        self._job, self._setup = job, job.setup
        self.bench = bench = Bench(job.setup, process)
        self._loaded = False
        self._unloadable: QecWitnessError | None = None
        self._feeder = Feeder(job.setup, bench.session)
        self._reference = Feeder(job.setup, bench.reference) if bench.reference else None

    def prepare(self) -> None:
        if not self._loaded:
            self._loaded = True
            try:
                self.bench.session.start()
                if self.bench.reference:
                    with _blaming_the_reference():
                        self.bench.reference.start()
            except QecWitnessError as error:
                self._unloadable = error

    def examine(self, unit: Unit, seconds: float) -> Outcome:
        session, started = self.bench.session, time.monotonic()
        self.prepare()
        replays, loading = session.replays, time.monotonic() - started
        try:
            if self._unloadable:
                raise self._unloadable
            fed = self._feeder.feed(unit, seconds / 2 if self._reference else seconds)
        except Ending as error:
            evidence = Evidence(error.kind, error.cause, [], error)
            suspect = Suspect((error.kind, error.cause), 0, {0}, evidence)
            unsettled = np.zeros(len(unit.faults), bool)
            return Outcome(session.replays - replays, unsettled, [suspect], halt=True)
        review = _Review(self._job, unit, fed, started + loading + seconds)
        outcome = Outcome(session.replays - replays, review.settled, loading_seconds=loading)
        review.find_misbehaviour()
        review.find_miscorrections()
        if unit.rebatch:
            review.find_instability()
        if self._reference:
            with _blaming_the_reference():
                theirs = self._reference.feed(unit, seconds / 2)
            outcome.counts["inputs that the reference decoder failed on"] = len(theirs.failures)
            outcome.settled &= theirs.answered | theirs.failed
            review.find_disagreements(theirs)
        outcome.counts["heavy faults too slow to wait for"] = fed.too_slow
        # A hang takes seconds to confirm, so the others go first.
        outcome.suspects = sorted(review.suspects, key=lambda s: s.evidence.kind == "hang")
        outcome.observed = review.observed
        return outcome

    def isolate(self, suspect: Suspect, seconds: float) -> Isolation:
        return Isolator(self.bench, self._feeder.pace, seconds).isolate(suspect.evidence)

    def finish(self) -> Isolation:
        return Isolator(self.bench, self._feeder.pace, self._setup.deadline).check_teardown()

    def close(self) -> None:
        self.bench.close()


@contextmanager
def _blaming_the_reference() -> Iterator[None]:
    try:
        yield
    except Ending as error:
        raise InputError(
            f"The reference decoder {error.message}. Give one that works on this model."
        ) from None


class _Review:
    """The checks on one unit's answers."""

    def __init__(self, job: DecoderJob, unit: Unit, fed: Fed, until: float) -> None:
        self._job, self._faults, self._fed, self._until = job, unit.faults, fed, until
        self._model, self._verdict = job.setup.target.model, job.setup.verdict
        self._truth = self._model.flips(unit.faults)
        self._decided = fed.answered & ~fed.discarded
        wrong = self._decided & (fed.predictions != self._truth).any(axis=1)
        self.observed = Observed(fed.predictions, fed.answered, wrong, np.zeros_like(wrong))
        self.suspects: list[Suspect] = []
        self.settled, self._thorough = fed.answered | fed.failed, unit.thorough

    def find_misbehaviour(self) -> None:
        fed = self._fed
        problems: dict[tuple[Kind, str], dict[int, Callable[[int], Script]]] = {}
        for shot, error, call in fed.failures:
            problems.setdefault((error.kind, error.cause), {})[shot] = call.script
        for (kind, cause), scripts in problems.items():
            shots = self._lightest_first(np.array(list(scripts)))
            self._suspect(kind, cause, shots, [scripts[int(shots[0])](int(shots[0]))])
            self.suspects[-1].stall = kind == "hang"
        if fed.mutated.any():
            self._suspect("mutates-input", "", self._lightest_first(np.flatnonzero(fed.mutated)))

    def find_miscorrections(self) -> None:
        cases: list[tuple[Kind, str, NDArray[np.bool_]]] = [
            ("miscorrection", "", self.observed.wrong),
            ("unhandled", DISCARD, self._fed.discarded),
        ]
        for kind, cause, mask in cases:
            shots = np.flatnonzero(mask)
            promised = self._job.setup.promised(self._faults[shots])
            self.settled[shots[~promised]] = False  # wrong, and never judged
            if not len(shots := shots[promised]):
                continue
            shared = self._verdict.excused(self._faults[shots])
            self.observed.excused.update(self._keys(shots[shared]))

            def question(shot: int, discarded: bool = bool(cause)) -> tuple[int | None, ...]:
                return (None if discarded else as_class(self._fed.predictions[shot]),)

            proved = self._prove(shots[~shared], question, self.observed.excused)
            self._suspect(kind, cause, proved["upheld"])
            self._suspect("decomposition", "", proved["decomposition"])

    def find_instability(self) -> None:
        shots = np.flatnonzero(self._decided)
        keys = fault_keys(self._faults[shots])
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        earlier = np.zeros(len(self._faults), np.intp)
        earlier[shots] = shots[first[group]]
        before = self._fed.predictions[earlier]
        self.observed.differing = self._decided & (self._fed.predictions != before).any(axis=1)
        proved = self._told_apart(before, self._decided)
        if len(proved):
            both = [self._fed.script(int(shot)) for shot in (proved[0], earlier[proved[0]])]
            self._suspect("unstable", "", proved, [replace(s, against_alone=True) for s in both])

    def find_disagreements(self, theirs: Fed) -> None:
        comparable = self._decided & theirs.answered & ~theirs.discarded
        if self._job.setup.rewrite:  # on heavy faults, a heuristic may fairly depend on the order
            comparable &= fault_weights(self._faults) <= self._job.setup.promise + 1
        self._suspect("mismatch", "", self._told_apart(theirs.predictions, comparable))

    def _told_apart(self, others: Packed, comparable: NDArray[np.bool_]) -> _Shots:
        ours = self._fed.predictions
        return self._prove(
            np.flatnonzero(comparable & (ours != others).any(axis=1)),
            lambda shot: (as_class(ours[shot]), as_class(others[shot])),
            self.observed.ties,
        )["upheld"]

    def _prove(
        self, shots: _Shots, question: Callable[[int], tuple[int | None, ...]], cleared: set[int]
    ) -> dict[_Ruling, _Shots]:
        """The shots by their ruling, lightest first, as far as the unit's effort goes."""
        asked, shots = shots, self._lightest_first(shots)
        ruled: dict[_Ruling, list[int]] = {ruling: [] for ruling in get_args(_Ruling)}
        steps_left, decided = float(_UNIT_STEPS), []
        for shot, key in zip(shots.tolist(), self._keys(shots), strict=True):
            proved = bool(ruled["upheld"] or ruled["decomposition"])
            thorough = self._thorough and not (proved or ruled["undecided"])
            late = time.monotonic() > self._until and steps_left < _UNIT_STEPS
            if late or (steps_left <= 0 and not thorough) or (proved and self._job.setup.first):
                break
            fault = as_fault(self._faults[shot])
            allowed = _THOROUGH_STEPS if thorough else PROOF_STEPS
            ruling, steps = self._judge(key, fault, question(shot), allowed)
            steps_left -= steps * (_COUNTING_SURCHARGE if proved and len(fault) > 1 else 1)
            ruled[ruling].append(shot)
            if ruling != "undecided":
                decided.append(key)
                (cleared if ruling == "cleared" else self.observed.proved).add(key)
        self.observed.undecided.update(self._keys(shots))
        self.settled[asked] &= np.isin(
            fault_keys(self._faults[asked]), np.array(decided, np.uint64)
        )
        return {ruling: np.array(some, np.intp) for ruling, some in ruled.items()}

    def _judge(
        self, key: int, fault: Fault, answers: tuple[int | None, ...], steps: int
    ) -> tuple[_Ruling, float]:
        """A cached verdict costs what it first did, so results do not depend on the cache."""
        verdicts = self._job.verdicts
        if known := verdicts.get((key, answers, steps)):
            return known
        rule: Callable[..., object] = (
            self._verdict.avoidable if len(answers) == 1 else self._verdict.tell_apart
        )
        effort = Effort(steps)
        ruling: _Ruling = "undecided"
        with suppress(Undecided):
            blame = rule(fault, *answers, effort)
            ruling = "upheld" if blame else "cleared"
            if isinstance(blame, Blame) and blame.split:
                ruling = "decomposition"
        result = ruling, 3 + steps - max(effort.left, 0)
        if len(verdicts) < _MOST_CACHED_VERDICTS:
            verdicts[key, answers, steps] = result
        return result

    def _lightest_first(self, shots: _Shots) -> _Shots:
        """Without repeats."""
        shots = shots[np.unique(fault_keys(self._faults[shots]), return_index=True)[1]]
        faults = self._faults[shots]
        return shots[np.lexsort((self._model.fault_costs(faults), fault_weights(faults)))]

    def _keys(self, shots: _Shots) -> list[int]:
        keys: list[int] = fault_keys(self._faults[shots]).tolist()
        return keys

    def _suspect(
        self, kind: Kind, cause: str, shots: _Shots, scripts: list[Script] | None = None
    ) -> None:
        if len(shots):
            scripts = scripts or [self._fed.script(int(shots[0]))]
            weight, inputs = len(scripts[0].fault), set[Hashable](self._keys(shots))
            self.suspects.append(
                Suspect((kind, cause), weight, inputs, Evidence(kind, cause, scripts))
            )
