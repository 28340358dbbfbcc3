"""Replays faults on a pipeline, and turns a failing one into a small, confirmed witness."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import Fault, Faults, Packed, as_fault, fault_weights, stack_faults
from qecwitness.pipelines.cycles import Divergence, RepairPath
from qecwitness.pipelines.process import Definition, Died, PipelineProcess, PipelineSpec, Replayed
from qecwitness.pipelines.rivals import Promise
from qecwitness.pipelines.witness import Case, first_divergence, run_afresh, to_failure, to_witness
from qecwitness.reference.likeliest import Undecided
from qecwitness.search.shrink import shrink
from qecwitness.search.units import Isolation, Outcome, Suspect, Unit

EXCUSED = "replays left uncorrected whose fault has a rival no heavier"
UNDECIDED = "replays left uncorrected for whose fault a rival is undecided"

_SLICE_SECONDS = 0.25
_MOST_REMEMBERED = 200_000
_MOST_LINES = 8
_MOST_DEATHS = 8


@dataclass
class Observed:
    """`Outcome.observed`. The arrays have a row for each fault of the unit."""

    replayed: NDArray[np.bool_]
    wrong: NDArray[np.bool_]
    reached: NDArray[np.uint8]
    flips: Packed
    times: list[NDArray[np.float32]] = field(default_factory=list)
    last: Replayed | None = None
    first_failing: int | None = None


@dataclass
class PipelineJob:
    """`spare` holds processes that were started early."""

    spec: PipelineSpec
    definition: Definition
    promise: Promise
    case: Case
    spare: list[PipelineProcess] = field(default_factory=list)

    def open(self) -> "PipelineExaminer":
        process = (
            self.spare.pop(0) if self.spare else PipelineProcess(self.spec, self.case.memory_gb)
        )
        return PipelineExaminer(self, process)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"spare": []}


@dataclass
class _Evidence:
    fault: Fault
    earlier: list[Faults]


class PipelineExaminer:
    def __init__(self, job: PipelineJob, process: PipelineProcess) -> None:
        self._job, self._process = job, process
        self._space, self._deadline = job.definition.space, job.case.deadline
        self._history: deque[Faults] = deque()
        self._remembered = self._replays = 0
        self._hung = False

    def close(self) -> None:
        self._process.close()

    def finish(self) -> Isolation:
        return Isolation(None, 0)

    def prepare(self) -> None:
        self._process.load()

    def examine(self, unit: Unit, seconds: float) -> Outcome:
        started = time.monotonic()
        self._process.load()
        count, width = len(unit.faults), (self._space.data_model.num_observables + 7) // 8
        replayed, wrong = np.zeros((2, count), bool)
        observed = Observed(
            replayed, wrong, np.zeros(count, np.uint8), np.zeros((count, width), np.uint8)
        )
        outcome = Outcome(
            0, np.zeros(count, bool), observed=observed, loading_seconds=time.monotonic() - started
        )
        until, suspects = time.monotonic() + seconds, dict[Hashable, Suspect]()
        # Past the promise anything may happen, so those faults are not even tried.
        rows = np.flatnonzero(fault_weights(unit.faults) <= self._job.promise.weight)
        deaths = 0
        while len(rows) and (time.monotonic() < until or not outcome.replays):
            faults, before = unit.faults[rows], outcome.replays
            try:
                done = self._process.replay(
                    faults,
                    seconds=max(0, min(until - time.monotonic(), _SLICE_SECONDS)),
                    deadline=self._deadline if unit.thorough else self._patience(),
                )
                settled, diverged, died = np.arange(len(done.reached)), done.diverged, False
                observed.reached[rows[settled]] = done.reached
                observed.flips[rows[settled]] = done.flips
                observed.times.append(done.times)
                observed.last = done
            except Died as death:
                # What the earlier faults of the batch showed died with the process, so they stay.
                settled, diverged, died = np.array([death.index]), [(death.index, death.path)], True
                self._hung |= death.path.divergences[0].kind == "hang"
            outcome.settled[rows[settled]] = True
            for index, path in diverged:
                wrong[rows[index]] = True
                if divergence := self._judge(path, outcome, rows[index], until):
                    self._note(suspects, divergence, faults, index)
                    if observed.first_failing is None:
                        observed.first_failing = before + index
            replayed[rows[settled]] = True
            outcome.replays += int(settled[-1]) + 1
            self._remember(faults[settled], died=died)
            rows, deaths = np.delete(rows, settled), deaths + died
            if died and (self._hung or deaths == _MOST_DEATHS):
                break
        outcome.suspects = list(suspects.values())
        return outcome

    def _patience(self) -> float:
        """Once one hang is known, waiting out the whole deadline again would teach nothing."""
        return self._deadline / 8 if self._hung else self._deadline

    def _judge(
        self, path: RepairPath, outcome: Outcome, row: int, until: float
    ) -> Divergence | None:
        late = time.monotonic() > until + 1 and path.divergences[0].excusable
        try:
            if late and 2 * len(path.error) >= self._job.case.least_distance:
                raise Undecided
            divergence = first_divergence(path, self._job.promise)
        except Undecided:
            outcome.counts[UNDECIDED] += 1
            outcome.settled[row] = False
            return next((found for found in path.divergences if not found.excusable), None)
        outcome.counts[EXCUSED] += divergence is None
        outcome.settled[row] = divergence is None or divergence.kind != "hang"
        return divergence

    def _note(
        self, suspects: dict[Hashable, Suspect], divergence: Divergence, faults: Faults, index: int
    ) -> None:
        fault, key = as_fault(faults[index]), _identity(divergence)
        known = suspects.get(key)
        if known is None or len(fault) < known.weight:
            evidence = _Evidence(fault, [*self._history, faults[:index]])
            known = suspects[key] = Suspect(
                key, len(fault), known.inputs if known else set(), evidence, key[0] == "hang"
            )
        known.inputs.add(hash(fault))

    def _remember(self, faults: Faults, *, died: bool) -> None:
        """Keeps what this process has seen, in case a failure depends on it."""
        self._history.append(faults)
        self._remembered += len(faults)
        if died or self._remembered > _MOST_REMEMBERED:
            self.restart()

    def restart(self) -> None:
        self._process.restart()
        self._history.clear()
        self._remembered = 0

    def isolate(self, suspect: Suspect, seconds: float) -> Isolation:
        self._replays, self._until = 0, time.monotonic() + seconds
        problem, fault = suspect.problem, suspect.evidence.fault
        earlier: list[Fault] = []
        small = tuple(shrink(fault, lambda atoms: self._fails(tuple(atoms), problem)))
        shown = self._confirm([], small, problem)
        if shown is None and small != fault:  # Shrinking may have leant on leftover state.
            small = fault
            if self._confirm([], fault, problem):
                small = tuple(shrink(fault, self._in_time(lambda a: ([], tuple(a)), problem)))
                shown = self._confirm([], small, problem)
        if shown is None:
            earlier = [as_fault(row) for batch in suspect.evidence.earlier for row in batch]
            if earlier and self._confirm(earlier, fault, problem):
                earlier = shrink(earlier, self._in_time(lambda some: (some, fault), problem))
                small = tuple(shrink(fault, self._in_time(lambda a: (earlier, tuple(a)), problem)))
                shown = self._confirm(earlier, small, problem)
        minimal = time.monotonic() < self._until
        witness = None
        if shown is not None:
            failure = to_failure(self._space, small, *shown, len(earlier))
            if (
                not earlier
                and failure.kind not in ("crash", "hang")
                and (lines := self._lines(small))
            ):
                failure.details["only this run took"] = "\n".join(lines[-_MOST_LINES:])
            history = [[self._space.describe(atom) for atom in some] for some in earlier]
            case = msgspec.structs.replace(self._job.case, earlier=history)
            witness = to_witness(failure, case)
        self.restart()
        return Isolation(witness, self._replays, minimal)

    def _fails(self, fault: Fault, problem: Any) -> bool:
        if time.monotonic() > self._until:
            return False
        self._replays += 1
        try:
            diverged = self._process.replay(
                stack_faults([fault]),
                seconds=0,
                deadline=self._deadline / 16 if problem[0] == "hang" else self._patience(),
                thorough=problem[1] == "extraction",
            ).diverged
        except Died as death:
            diverged = [(0, death.path)]
        return any(self._shows(path, problem) for _, path in diverged)

    def _in_time(
        self, arguments: Callable[[list[Any]], tuple[list[Fault], Fault]], problem: Any
    ) -> Callable[[list[Any]], bool]:
        return lambda items: (
            time.monotonic() < self._until and bool(self._confirm(*arguments(items), problem))
        )

    def _confirm(
        self, earlier: list[Fault], fault: Fault, problem: Any
    ) -> tuple[RepairPath, Divergence] | None:
        self._replays += len(earlier) + 1
        path = run_afresh(self._process, earlier, fault, self._deadline)
        divergence = self._shows(path, problem)
        return None if divergence is None else (path, divergence)

    def _shows(self, path: RepairPath, problem: Any) -> Divergence | None:
        with contextlib.suppress(Undecided):
            divergence = first_divergence(path, self._job.promise)
            if divergence and _identity(divergence) == problem:
                return divergence
        return None

    def _lines(self, fault: Fault) -> list[str]:
        """Compares the run with the clean one, with lighter ones, and with shifted ones."""
        atoms, step = self._space.num_atoms, len(self._space.errors)
        others = {(), *(fault[:place] + fault[place + 1 :] for place in range(len(fault))[:3])}
        for shift in (1, step, -step, atoms // 2, atoms // 3):
            others.add(tuple(sorted((atom + shift) % atoms for atom in fault)))
        others.discard(fault)
        self._replays += len(others) + 1
        try:
            return self._process.own_lines(fault, sorted(others), self._deadline)
        except Died:
            return []


def _identity(divergence: Divergence) -> tuple[str, str, str]:
    return divergence.kind, divergence.stage, divergence.cause
