"""Runs one fault through a pipeline's stages on real values, and holds each to the contract."""

import os
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from qecwitness.model.codes import Pairs, multiply, pauli_text
from qecwitness.model.faults import Fault
from qecwitness.model.pipeline import Pipeline
from qecwitness.model.pipeline_faults import FaultSpace
from qecwitness.model.traces import Kind, Stage
from qecwitness.reference.repair import (
    Malformed,
    as_bits,
    as_decision,
    fresh_rounds,
    replenish,
    shown,
)
from qecwitness.tracing.extraction import Extracted, Extractor
from qecwitness.tracing.qubits import Qubits, Refused
from qecwitness.tracing.sources import is_users
from qecwitness.tracing.states import CodeState, Live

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


class _Diverged(Exception):
    def __init__(self, kind: Kind, message: str, cause: str = "", stage: Stage | None = None):
        self.kind, self.message, self.cause, self.stage = kind, message, cause, stage


class Runner:
    """Replays faults. It keeps `progress[0]` at the running stage, for a watcher to read."""

    def __init__(self, pipeline: Pipeline, space: FaultSpace, progress: memoryview):
        self._pipeline, self._space, self._progress = pipeline, space, progress
        self.state = CodeState(pipeline.code)
        self.extractor: Extractor | None = None

    def run(self, fault: Fault, *, thorough: bool = False, detailed: bool = False) -> RepairPath:
        """Replays one fault.

        Args:
            thorough: repeat `extract` often enough to see a random bit.
            detailed: also run a recorded `extract` for real, and fill in every field, going on past
                a mismatch.
        """
        path = RepairPath()
        self._detailed, self._thorough = detailed, thorough or detailed or not fault
        try:
            self._run(fault, path)
        except Refused:
            raise
        except BaseException as error:
            if not any(not found.excusable for found in path.divergences):
                path.divergences.append(self._describe(error))
        return path

    def _run(self, fault: Fault, path: RepairPath) -> None:
        space, pipeline = self._space, self._pipeline
        self._progress[0] = 0
        errors = [space.error_by(fault, round_) for round_ in range(space.rounds)]
        symptoms = [space.symptom(space.paulis[i] for i in error) for error in errors]
        syndromes = [self._bits(symptom) for symptom in symptoms]
        path.error = errors[-1]
        self._unreadable: _Diverged | None = None
        records = [
            with_flips(self._extract(errors[r], syndromes[r], path), space.wrong_bits(fault, r))
            for r in range(space.rounds)
        ]

        self._progress[0] = 1
        try:
            syndrome, consumed = self._read(records)
            round_ = next((r for r in fresh_rounds(space.rounds) if syndromes[r] == consumed), None)
        except Exception as error:
            raise self._unreadable or error from None
        if self._detailed:
            path.consumed = _ones(consumed)
        if round_ is None:
            round_, wrong = -1, _first_difference(consumed, syndromes[-1])
            message = (
                f"read gave the decoder {consumed[wrong]} for {self._check(wrong, syndromes[-1])}."
            )
            self._diverge(path, self._unreadable or _Diverged("mismatch", message))
        path.error = errors[round_]

        self._progress[0] = 2
        error_pairs = space.correction(path.error)
        decision, pairs = error_pairs.copy(), error_pairs
        if pipeline.decode is not None:
            seen, decision = replenish(pipeline.decode(syndrome))
            if seen is None:
                message = f"decode returned None for the syndrome {listed(_ones(consumed))}."
                if not path.divergences:
                    path.divergences.append(
                        Divergence("unhandled", "decoder", message, "None", True)
                    )
                return
            pairs = as_decision(seen, space.num_qubits)
        path.decision = pairs
        decided = space.symptom(pairs)
        path.decided = list(decided)
        if left := decided ^ symptoms[round_]:
            self._judge_decision(path, left)

        self._progress[0] = 3
        recovered = decided
        if pipeline.recover is not None:
            path.recovery, recovered = self._recover(pipeline.recover, decision, errors[-1])
        else:
            path.recovery = pairs
        path.residue = sorted(recovered ^ symptoms[round_])
        if recovered != decided:
            applied = "something else" if path.recovery is None else brief(path.recovery)
            raise _Diverged(
                "mismatch", f"recover applied {applied} for the decision {brief(pairs)}."
            )

    def _diverge(self, path: RepairPath, divergence: _Diverged) -> None:
        if not self._detailed:
            raise divergence
        if all(found.excusable for found in path.divergences):
            path.divergences.append(self._describe(divergence))

    def _extract(self, error: list[int], syndrome: bytes, path: RepairPath) -> Any:
        extract = self._pipeline.extract
        if extract is not None and self.extractor is None:
            self.extractor = Extractor(extract, self.state, self._space)
        if self.extractor is None or (self.extractor.container and not self._detailed):
            if self._detailed:
                path.produced.append(_ones(syndrome))
            return bools(syndrome, self.extractor.container if self.extractor else None)
        record, seen = None, set()
        wrong: tuple[bytes | None, Any, _Diverged] | None = None
        for runs in self.extractor.runs(error, thorough=self._thorough):
            for again, run in enumerate(runs):
                bits, output, divergence = self._judge_extraction(run, syndrome, bool(again))
                if not again:
                    record = output
                    seen.add(bits)
                if divergence and not wrong:
                    wrong = bits, output, divergence
            if wrong and (len(seen) > 1 or not self._detailed):
                break
        if wrong:
            bits, record, divergence = wrong
            if len(seen) > 1 and None not in seen:
                check = _first_difference(*(bits or b"" for bits in [*seen][:2]))
                message = f"extract gives a random bit for {self._check(check)}."
                divergence = _Diverged("mismatch", message)
            self._diverge(path, divergence)
        if self._detailed:
            path.produced.append(None if bits is None else _ones(bits))
        return record

    def _judge_extraction(
        self, run: Extracted, syndrome: bytes, again: bool
    ) -> tuple[bytes | None, Any, _Diverged | None]:
        seen, record = replenish(run.record)
        when, bits, message = "Run a second time, extract" if again else "extract", None, None
        try:
            bits = as_bits(seen, len(syndrome))
        except Malformed as error:
            if self._pipeline.read is None or self._space.rounds > 1 or seen is None:
                raise
            # A record in a form of its own is wrong only if `read` cannot make sense of it.
            if bytes(run.measured) != syndrome or isinstance(seen, list | tuple | np.ndarray):
                self._unreadable = _Diverged(
                    "malformed", f"extract returned {error}.", "", STAGES[0]
                )
        if bits is not None and bits != syndrome:
            check = _first_difference(bits, syndrome)
            message = f"{when} gave {bits[check]} for {self._check(check, syndrome)}."
            message += " Is an ancilla not reset?" * again
        elif run.disturbed:
            first = min(run.disturbed)
            changed = self._check(first) if first < len(syndrome) else "the logical state"
            message = f"{when} disturbed the data: it changed {changed}."
        return bits, record, _Diverged("mismatch", message) if message else None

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
            message = f"The decision {decision} leaves {self._check(min(left))} violated."
            self._diverge(path, _Diverged("invalid-correction", message))
        elif not path.divergences:
            error = brief([self._space.paulis[index] for index in path.error])
            message = f"The decision {decision} turns the error {error} into a logical error."
            path.divergences.append(Divergence("miscorrection", "decoder", message, "", True))

    def _recover(
        self, recover: Callable[[Qubits, Any], Any], decision: Any, error: list[int]
    ) -> tuple[Pairs | None, set[int]]:
        """The Paulis applied, if that is all it did, and the operators that it flipped."""
        space = self._space
        lives: list[Live] = []
        pairs = [space.paulis[index] for index in error]

        def live() -> Live:
            if not lives:
                extractor = self.extractor
                start = extractor.simulator_after(error) if extractor else None
                lives.append(Live(start or self.state.simulator(pairs, 0)))
            return lives[0]

        q = Qubits(self.state.places, lambda q, count: live()(q, count))
        replenish(recover(q, decision))
        applied = [(name, target) for name, targets in q.operations for target in targets]
        if all(name in ("X", "Y", "Z") and isinstance(target, int) for name, target in applied):
            on_data = [
                (name, int(target)) for name, target in applied if int(target) < space.num_qubits
            ]
            return on_data, space.symptom(on_data)
        live().catch_up(q)
        return None, self.state.flipped(live().simulator) ^ space.symptom(pairs)

    def _bits(self, symptom: set[int]) -> bytes:
        bits = bytearray(self._space.operators.shape[0])
        for row in symptom:
            bits[row] = 1
        return bytes(bits[: self._space.num_checks])

    def _check(self, index: int, syndrome: bytes | None = None) -> str:
        code = self._pipeline.code
        name = f"check {index} ({'-' * code.negated[index]}{brief(code.supports[index])})"
        return name if syndrome is None else f"{name}, whose value is {syndrome[index]}"

    def _describe(self, error: BaseException) -> Divergence:
        stage = STAGES[self._progress[0]]
        if isinstance(error, _Diverged):
            return Divergence(error.kind, error.stage or stage, error.message, error.cause)
        if isinstance(error, Malformed):
            return Divergence("malformed", stage, f"{FUNCTIONS[stage]} returned {error}.")
        frames = list(traceback.walk_tb(error.__traceback__))
        own = [(frame, line) for frame, line in frames if is_users(frame.f_code.co_filename)]
        frame, line = (own or frames)[-1]
        place = f"{os.path.basename(frame.f_code.co_filename)}:{line}"
        message = f"{FUNCTIONS[stage]} raised {shown(error)} at {place}."
        return Divergence("unhandled", stage, message, f"{type(error).__name__} at {place}")


def bools(bits: bytes, container: type | None = None) -> Sequence[bool]:
    if bits.count(1) * 8 > len(bits):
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


def _ones(bits: bytes) -> list[int]:
    ones: list[int] = np.flatnonzero(np.frombuffer(bits, np.uint8)).tolist()
    return ones


def listed(checks: list[int]) -> str:
    return "{" + ", ".join(map(str, checks[:12])) + ", ..." * (len(checks) > 12) + "}"


def _first_difference(first: bytes, second: bytes) -> int:
    return int((np.frombuffer(first, np.uint8) != np.frombuffer(second, np.uint8)).argmax())
