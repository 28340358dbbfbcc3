"""Runs one cycle of a pipeline's stages on real values, and holds each to the contract."""

import os
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from qecwitness.model.codes import Pairs, multiply, pauli_text
from qecwitness.model.failures import Kind, Stage
from qecwitness.model.faults import Fault
from qecwitness.pipelines.contract import (
    MalformedOutput,
    as_bits,
    as_decision,
    as_frame,
    fresh_rounds,
    replenish,
    shown,
)
from qecwitness.pipelines.definition import Pipeline
from qecwitness.pipelines.extraction import Extracted, Extractor, NoShortcut, paulis_applied
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.qubits import Qubits, Refused, as_paulis
from qecwitness.pipelines.states import CodeState, Device
from qecwitness.workers.loading import is_users

STAGES: tuple[Stage, ...] = ("extraction", "register", "decoder", "recovery")
FUNCTIONS = dict(zip(STAGES, ("extract", "read", "decode", "recover"), strict=True))


class Divergence(Struct):
    """A stage that left the contract. It is `excusable` if a fault with a rival may cause it."""

    kind: Kind
    stage: Stage
    message: str
    cause: str = ""
    excusable: bool = False


class RepairPath(Struct):
    """What one replay showed. A value is None if its stage gave none.

    Attributes:
        error: the Paulis that the decoder had to correct.
        produced: for each round, the checks that `extract` reported as violated.
        decided: the checks and logical operators that the decision flips.
        residue: the checks and logical operators left flipped at the end.
        divergences: at most an excusable one, and then one other.
    """

    error: list[int] = []
    produced: list[list[int] | None] = []
    consumed: list[int] | None = None
    decision: Pairs | None = None
    decided: list[int] = []
    recovery: Pairs | None = None
    residue: list[int] | None = None
    divergences: list[Divergence] = []

    @property
    def failure(self) -> Divergence | None:
        """The divergence that nothing can excuse."""
        return next((found for found in self.divergences if not found.excusable), None)

    @property
    def finished(self) -> bool:
        """Whether another cycle can follow."""
        return self.residue is not None and self.failure is None


class _Diverged(Exception):
    def __init__(self, kind: Kind, message: str, stage: Stage | None = None) -> None:
        self.kind, self.message, self.stage = kind, message, stage


class Cycles:
    """Runs and judges cycles: each round of `extract`, then `read`, `decode` and `recover`.

    A Pauli frame is on the data beside the fault. Any one stage up to `decode` may subtract it.

    Attributes:
        detailed: whether to fill in every field of a path, going on past a mismatch.
    """

    def __init__(
        self, pipeline: Pipeline, space: FaultSpace, state: CodeState, progress: memoryview
    ) -> None:
        self._pipeline, self._space, self._state, self._progress = pipeline, space, state, progress
        self._places = state.places()
        self.detailed = False

    def frame(self) -> Pairs:
        """The Paulis that the pipeline now holds in software."""
        if self._pipeline.frame is None:
            return []
        self._progress[0] = 3
        try:
            return as_frame(self._pipeline.frame(), self._places.data)
        except MalformedOutput as error:
            raise _Diverged("malformed", f"frame returned {error}.") from None

    def run(
        self, fault: Fault, on: Device | Extractor | None, last: Stage = "recovery"
    ) -> RepairPath:
        """Runs the stages up to `last`. Unless it is on a device, it may raise `NoShortcut`."""
        path, self._on = RepairPath(), on
        try:
            self._run(fault, path, last)
        except BaseException as error:
            gives_up = isinstance(error, NoShortcut) and not isinstance(on, Device)
            if gives_up or isinstance(error, Refused | SystemExit):
                raise
            if not path.failure:
                path.divergences.append(self._describe(error))
        return path

    def _run(self, fault: Fault, path: RepairPath, last: Stage) -> None:
        space, pipeline = self._space, self._pipeline
        self._held = self.frame()
        self._offset = offset = space.symptom(self._held)
        self._progress[0] = 0
        errors = [space.error_by(fault, round_) for round_ in range(space.rounds)]
        symptoms = [space.symptom(space.paulis[i] for i in error) for error in errors]
        syndromes = [self._bits(symptom) for symptom in symptoms]
        raw = [self._bits(symptom ^ offset) for symptom in symptoms] if offset else syndromes
        path.error = errors[-1]
        self._unreadable: _Diverged | None = None
        self._stale: _Diverged | None = None
        records = []
        for r in range(space.rounds):
            record = self._extract(errors[r], symptoms[r] ^ offset, raw[r], path)
            records.append(with_flips(record, space.wrong_bits(fault, r)))
        if last == "extraction":
            return

        self._progress[0] = 1
        try:
            syndrome, consumed = self._read(records)
        except Exception as error:
            raise self._unreadable or error from None
        if self.detailed:
            path.consumed = _ones(consumed)
        rounds = _latest_with(consumed, syndromes)
        if offset and (pipeline.decode or not pipeline.read):
            rounds = sorted(rounds + _latest_with(consumed, raw), reverse=True)
        if not rounds:
            wrong = _first_difference(consumed, syndromes[-1])
            message = f"read gave the decoder {consumed[wrong]} for "
            message += self.check(wrong, syndromes[-1]) + " without the frame" * bool(offset)
            self._diverge(
                path, self._unreadable or self._stale or _Diverged("mismatch", f"{message}.")
            )
        round_ = rounds[0] if rounds else -1
        path.error = errors[round_]

        self._progress[0] = 2
        if pipeline.decode is None:
            pairs = space.correction(path.error)
            decision = pairs.copy()
        else:
            seen, decision = replenish(pipeline.decode(syndrome))
            if seen is None:
                message = f"decode returned None for the syndrome {listed(_ones(consumed))}."
                if not path.divergences:
                    path.divergences.append(
                        Divergence("unhandled", "decoder", message, "None", True)
                    )
                return
            pairs = as_decision(seen, self._places.data)
        path.decision = pairs
        decided = space.symptom(pairs)
        path.decided = list(decided)
        if len(rounds) > 1:  # One round with the frame can look like another without it.
            round_ = next((r for r in rounds if syndromes[r] == self._bits(decided)), round_)
            path.error = errors[round_]
        if left := decided ^ symptoms[round_]:
            if self._stale and self._bits(decided) != syndromes[round_]:
                self._diverge(path, self._stale)
            if offset and self._bits(decided) == consumed != syndromes[round_]:
                message = f"The frame {brief(self._held)} was subtracted twice, or not at all."
                self._diverge(path, _Diverged("mismatch", message, "register"))
            self._judge_decision(path, left)

        self._progress[0] = 3
        recovered = decided
        if pipeline.recover is not None and last == "recovery":
            path.recovery, recovered = self._recover(pipeline.recover, decision, pairs, decided)
        else:
            path.recovery = pairs
        path.residue = sorted(recovered ^ symptoms[round_])
        if recovered != decided:
            applied = "something else" if path.recovery is None else brief(path.recovery)
            did = "applied" if pipeline.frame is None else "and the frame together took"
            message = f"recover {did} {applied} for the decision {brief(pairs)}."
            if pipeline.frame is None and path.recovery == []:
                message += " If it keeps a Pauli frame in software, give Pipeline a frame."
            raise _Diverged("mismatch", message)

    def _diverge(self, path: RepairPath, divergence: _Diverged) -> None:
        if not self.detailed:
            raise divergence
        if not path.failure:
            path.divergences.append(self._describe(divergence))

    def _extract(
        self, error: list[int], symptom: set[int], syndrome: bytes, path: RepairPath
    ) -> Any:
        extract, on, again = self._pipeline.extract, self._on, False
        container = on.container if isinstance(on, Extractor) else None
        if isinstance(on, Device):
            on.set_error(self._held + [self._space.paulis[index] for index in error])
        if extract is None or on is None or (container and not self.detailed):
            if self.detailed:
                path.produced.append(_ones(syndrome))
            return bools(syndrome, container)
        if isinstance(on, Extractor):
            run = on.play(error, symptom)
        else:
            again = bool(on.measured)
            output, _, measured = on.call(lambda q: replenish(extract(q))[1])
            run = Extracted(output, measured, self._state.disturbed(on.simulator, symptom))
        return self._judge_extraction(run, syndrome, again, path)

    def _judge_extraction(
        self, run: Extracted, syndrome: bytes, again: bool, path: RepairPath
    ) -> Any:
        """Returns the record to pass on."""
        seen, record = replenish(run.record)
        bits = None
        try:
            bits = as_bits(seen, len(syndrome))
        except MalformedOutput as error:
            if self._pipeline.read is None or self._space.rounds > 1 or seen is None:
                raise
            # A record in a form of its own is wrong only if `read` cannot make sense of it.
            if bytes(run.measured) != syndrome or isinstance(seen, list | tuple | np.ndarray):
                self._unreadable = _Diverged("malformed", f"extract returned {error}.", STAGES[0])
        if self.detailed:
            path.produced.append(None if bits is None else _ones(bits))
        if bits is not None and bits != syndrome:
            check = _first_difference(bits, syndrome)
            message = f"extract gave {bits[check]} for {self.check(check, syndrome)}."
            message += " Is an ancilla not reset, or an old result read?" * again
            if not self._lacks_frame(bits, syndrome):
                self._diverge(path, _Diverged("mismatch", message))
            elif bytes(run.measured) == bits:
                # An ancilla that is not reset can cancel the frame. What follows will tell.
                self._stale = _Diverged("mismatch", message, STAGES[0])
        if run.disturbed:
            first = min(run.disturbed)
            changed = self.check(first) if first < len(syndrome) else "the logical state"
            message = f"extract disturbed the data: it changed {changed}."
            self._diverge(path, _Diverged("mismatch", message))
        return record

    def _lacks_frame(self, bits: bytes, raw: bytes) -> bool:
        return bits == self._bits(self._offset.symmetric_difference(_ones(raw)))

    def _read(self, records: list[Any]) -> tuple[Any, bytes]:
        pipeline = self._pipeline
        if pipeline.read is None:
            seen = syndrome = tuple(records[-1])
        else:
            seen, syndrome = replenish(pipeline.read(records if pipeline.rounds else records[0]))
        return syndrome, as_bits(seen, self._space.num_checks)

    def _judge_decision(self, path: RepairPath, left: set[int]) -> None:
        decision = brief(path.decision or [])
        if min(left) < self._space.num_checks:
            message = f"The decision {decision} leaves {self.check(min(left))} violated."
            self._diverge(path, _Diverged("invalid-correction", message))
        elif not path.divergences:
            error = brief([self._space.paulis[index] for index in path.error])
            message = f"The decision {decision} turns the error {error} into a logical error."
            path.divergences.append(Divergence("miscorrection", "decoder", message, "", True))

    def _recover(
        self, recover: Callable[[Qubits, Any], Any], decision: Any, pairs: Pairs, decided: set[int]
    ) -> tuple[Pairs | None, set[int]]:
        """The Paulis applied or put in the frame, if that is all it did, and what they flip."""
        space, on = self._space, self._on

        def call(q: Qubits) -> None:
            replenish(recover(q, decision))

        applied: Pairs | None
        if not isinstance(on, Device):
            applied = paulis_applied(call, on.places if on else self._places)
            return applied, space.symptom(applied)
        applied = as_paulis(on.call(call)[1], self._places.data)
        deferred = multiply(self._held + self.frame())
        on.error += pairs + deferred
        if applied is not None:
            return applied + deferred, space.symptom(applied + deferred)
        return None, decided ^ self._state.disturbed(on.simulator, space.symptom(on.error))

    def _bits(self, symptom: set[int]) -> bytes:
        bits = bytearray(self._state.num_watchers)
        for row in symptom:
            bits[row] = 1
        return bytes(bits[: self._space.num_checks])

    def check(self, index: int, syndrome: bytes | None = None) -> str:
        code = self._pipeline.code
        name = f"check {index} ({'-' * code.negated[index]}{brief(code.supports[index])})"
        return name if syndrome is None else f"{name}, whose value is {syndrome[index]}"

    def _describe(self, error: BaseException) -> Divergence:
        stage = STAGES[self._progress[0]]
        if isinstance(error, _Diverged):
            return Divergence(error.kind, error.stage or stage, error.message)
        if isinstance(error, MalformedOutput):
            return Divergence("malformed", stage, f"{FUNCTIONS[stage]} returned {error}.")
        frames = list(traceback.walk_tb(error.__traceback__))
        own = [(frame, line) for frame, line in frames if is_users(frame.f_code.co_filename)]
        frame, line = (own or frames)[-1]
        place = f"{os.path.basename(frame.f_code.co_filename)}:{line}"
        message = f"{FUNCTIONS[stage]} raised {shown(error)} at {place}."
        return Divergence("unhandled", stage, message, f"{type(error).__name__} at {place}")


def bools(bits: bytes, container: type | None = None) -> Sequence[bool]:
    if bits.count(1) * 8 > len(bits):  # Finding a one costs as much as converting eight bits.
        values = list(map(bool, bits))
    else:
        values = [False] * len(bits)
        place = bits.find(1)
        while place >= 0:
            values[place] = True
            place = bits.find(1, place + 1)
    return tuple(values) if container is tuple else values


def with_flips(record: Any, checks: list[int]) -> Any:
    """A record of the same type, with some bits wrong."""
    if not checks:
        return record
    changed = record.copy() if isinstance(record, np.ndarray) else list(record)
    for check in checks:
        changed[check] = type(changed[check])(not changed[check])
    if isinstance(record, tuple | bytes | bytearray):
        return type(record)(changed)
    if not isinstance(record, list | np.ndarray):
        raise Refused(
            f"With rounds, extract returned {shown(record)}, in which no bit can be flipped. "
            "Return a list, a tuple or a NumPy array."
        )
    return changed


def brief(pairs: Pairs) -> str:
    product = multiply(pairs)
    if len(product) <= 12:
        return pauli_text(product)
    return f"{pauli_text(product[:5])}*...*{pauli_text(product[-2:])} ({len(product)} qubits)"


def _latest_with(syndrome: bytes, by_round: list[bytes]) -> list[int]:
    """The last round that `read` may report and that has this syndrome, if any."""
    return [r for r in fresh_rounds(len(by_round)) if by_round[r] == syndrome][:1]


def _ones(bits: bytes) -> list[int]:
    ones: list[int] = np.flatnonzero(np.frombuffer(bits, np.uint8)).tolist()
    return ones


def listed(checks: list[int]) -> str:
    return "{" + ", ".join(map(str, checks[:12])) + ", ..." * (len(checks) > 12) + "}"


def _first_difference(first: bytes, second: bytes) -> int:
    return int((np.frombuffer(first, np.uint8) != np.frombuffer(second, np.uint8)).argmax())
