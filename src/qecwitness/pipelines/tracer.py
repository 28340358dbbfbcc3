"""One traced run of a pipeline: its path condition, and where it would leave the reference."""

import functools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import stim

from qecwitness.model import gf2
from qecwitness.model.faults import Fault
from qecwitness.pipelines.contract import MalformedOutput, as_decision, fresh_rounds, replenish
from qecwitness.pipelines.definition import Pipeline
from qecwitness.pipelines.extraction import NoShortcut, UncountedQubits, no_shortcut
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.qubits import Qubits, as_circuit, as_paulis
from qecwitness.pipelines.runner import tied_to_qubits
from qecwitness.pipelines.states import CodeState, Device
from qecwitness.tracing import hooks
from qecwitness.tracing.calls import TakesProxies, callee
from qecwitness.tracing.containers import each, is_symbolic, picked_of, unwrapped
from qecwitness.tracing.instrument import Instrumented, install
from qecwitness.tracing.rewriting import rewrite
from qecwitness.tracing.scalars import Choice, Number, as_bit, from_bit, is_live, plain, real
from qecwitness.tracing.snapshot import Snapshot
from qecwitness.tracing.terms import FALSE, TRUE, Bit, Now, OutOfTime, Site, Trace, site_text
from qecwitness.workers.loading import is_users

Action = tuple[Bit, str, int]
"""A Pauli that is applied to a qubit when a bit is true."""

_MOST_HINTED = 5000  # A longer list is data rather than a pattern that the code looks for.
_LARGEST_INDEX = 1 << 15  # A larger number is more likely a packed word than a check or qubit.
_MOST_FRAMES = 1 << 30  # Atoms times qubits. The frames of that many take 270 MB.
_RECURSION_LIMIT = 20_000  # Rewritten code takes several frames for each of the user's.


class TracedQubits(Qubits, TakesProxies):
    """Once `actions` is a list, it notes each Pauli with the table rows on which it is applied."""

    actions: list[Action] | None = None

    def apply_chosen(self, method: Choice, arguments: Sequence[Any]) -> bool:
        if self.actions is None or any(m.__name__ not in ("x", "y", "z") for m in method.options):
            return False
        self._apply(method.map(lambda option: option.__name__.upper()), arguments)
        return True

    def _gate(self, name: str, targets: Sequence[Any]) -> None:
        if name in ("X", "Y", "Z"):
            self._apply(name, targets)
        else:
            super()._gate(name, list(map(real, targets)))

    def _apply(self, letter: Any, targets: Sequence[Any]) -> None:
        if self.actions is not None:
            self.actions += (action for target in targets for action in _expand(letter, target))
        super()._gate(plain(letter), list(map(real if self.actions is None else plain, targets)))


class UnextractedQubits(TracedQubits, UncountedQubits):
    """For a `recover` whose `extract` was skipped."""


class TracedDevice(Device):
    """Gives each result with its parity of atoms, from one Pauli frame for each atom."""

    def __init__(self, state: CodeState, space: FaultSpace) -> None:
        super().__init__(state, 0, TracedQubits)
        self._space, self._followed = space, 0
        self._frames = stim.FlipSimulator(
            batch_size=space.num_data_atoms,
            num_qubits=self.q.places.size,
            disable_stabilizer_randomization=True,
        )

    def start_round(self, fault: Fault, round_: int) -> None:
        space = self._space
        self.set_error([space.paulis[index] for index in space.error_by(fault, round_)])
        self._follow()
        for atom, (letter, qubit) in enumerate(space.paulis, round_ * len(space.paulis)):
            self._frames.set_pauli_flip(letter, qubit_index=qubit, instance_index=atom)

    def __call__(self, q: Qubits, count: int) -> Sequence[Any]:
        values, results = super().__call__(q, count), []
        self._follow()
        for index, value in enumerate(values, -count):
            atoms = self._frames.get_measurement_flips(record_index=index, bit_packed=True)
            bit = int.from_bytes(atoms.tobytes(), "little") << 1
            results.append(from_bit(value, bit ^ (Now.trace.value(bit) != value)))
        return results

    def _follow(self) -> None:
        self._frames.do(as_circuit(self.done[self._followed :]))
        self._followed = len(self.done)


class Tracer:
    """Tracing rewrites the user's functions in this process."""

    def __init__(self, pipeline: Pipeline, space: FaultSpace, state: CodeState) -> None:
        self._pipeline, self._space, self._state = pipeline, space, state
        self._memory = Snapshot(tied_to_qubits(pipeline))
        self._recover_needs_device = False
        touching = gf2.row_masks(space.model.touching)
        self._record_bits = [mask << 1 for mask in touching]
        self._pauli_bits = [mask << 1 for mask in gf2.row_masks(space.symptoms.T.tocsr())]
        sys.setrecursionlimit(_RECURSION_LIMIT)
        self._code = Instrumented(rewrite, is_users)

    def trace(self, fault: Fault, container: str | None, seconds: float) -> dict[str, Any]:
        """`container` is the type of the record, if `extract` is known to be right."""
        install(self._code)
        Now.trace = Trace(self._space.num_atoms, fault, seconds)
        self._objectives: list[tuple[str, int, Bit]] = []
        ending = "finished"
        space, skips = self._space, container is not None or self._pipeline.extract is None
        try:
            device = None
            affordable = space.num_data_atoms * space.num_qubits <= _MOST_FRAMES
            needs_device = affordable and (self._recover_needs_device or not skips)
            if needs_device or self._pipeline.frame:
                self._memory.restore()  # What the stages remember has to fit their new `q`.
            if needs_device:
                device = TracedDevice(self._state, space)
            self._run(fault, device, tuple if container == "tuple" else list)
        except OutOfTime:
            ending = "cut short"
        except NoShortcut:
            if not self._recover_needs_device:
                self._recover_needs_device = True
                return self.trace(fault, container, seconds)
        except BaseException:
            ending = "raised"
        report, Now.trace = self._report(ending), Trace(0, (), math.inf)
        return report

    def _run(self, fault: Fault, device: TracedDevice | None, container: type) -> None:
        trace, space, pipeline = Now.trace, self._space, self._pipeline
        records = [self._record(fault, r, device, container) for r in range(space.rounds)]

        seen: Any
        if pipeline.read is None:
            seen = syndrome = tuple(each(records[-1]))
        else:
            seen, syndrome = _call(pipeline.read, records if pipeline.rounds else records[0])
        if consumed := self._bits(seen):
            stale = (self._differs(consumed, self._true(r)) for r in fresh_rounds(space.rounds))
            self._objective("consumed syndrome differs", trace.all_of(stale))

        if pipeline.decode is None:
            seen = decision = space.correction(space.error_by(fault, space.rounds - 1))
            trace.lose(None)
        else:
            seen, decision = _call(pipeline.decode, syndrome)
        missing, actions = self._actions(seen)
        self._objective("decision missing", missing)
        decided = self._symptom(actions)
        if space.rounds == 1:
            self._compare("decision", decided, self._pauli_bits)
        elif consumed:
            self._compare("decision", decided[: len(consumed)], consumed)

        if pipeline.recover is not None and plain(decision) is not None:
            q: Any = device.q if device else UnextractedQubits(self._state.places(), no_shortcut)
            done, q.actions = device.done if device else [], []
            start = len(done)
            _call(pipeline.recover, q, decision)
            paulis_only = as_paulis(done[start:] + q.operations, q.places.size) is not None
            if paulis_only and not pipeline.frame:
                self._compare("recovery", self._symptom(q.actions), decided)

    def _record(self, fault: Fault, round_: int, device: TracedDevice | None, kind: type) -> Any:
        trace, checks = Now.trace, self._space.num_checks
        bits = self._record_bits[round_ * checks : (round_ + 1) * checks]
        if device:
            device.start_round(fault, round_)
        if device is None or self._pipeline.extract is None:
            return kind(from_bit(trace.value(bit), bit) for bit in bits)
        seen, record = _call(self._pipeline.extract, device.q)
        device.catch_up(device.q)
        if produced := self._bits(seen):
            self._compare("produced syndrome", produced, self._true(round_))
        # Where gates depend on results, these parities hold on this path only. The checks' own hold
        # on every path on which `extract` is right, and with rounds they bring in the wrong bits.
        if self._space.rounds > 1 or (produced and type(record) in (list, tuple, np.ndarray)):
            return _lifted(unwrapped(record), bits)
        return record

    def _true(self, round_: int) -> list[Bit]:
        """The syndrome of the data in a round: its record, without the wrong bits."""
        checks, data = self._space.num_checks, (2 << self._space.num_data_atoms) - 1
        return [bit & data for bit in self._record_bits[round_ * checks : (round_ + 1) * checks]]

    def _bits(self, output: Any) -> list[Bit]:
        """Empty unless the output has a bit for each check."""
        if not isinstance(output, list | tuple | np.ndarray | bytes):
            return []
        bits = [bit for bit in map(as_bit, each(output)) if bit is not None]
        return bits if len(bits) == len(output) == self._space.num_checks else []

    def _actions(self, decision: Any) -> tuple[Bit, list[Action]]:
        """When there is no usable decision, and what it holds otherwise."""
        cases: list[tuple[Bit, Any]] = [(TRUE, decision)]
        if is_live(decision) and isinstance(decision, Choice):
            cases = list(zip(decision.guards, decision.options, strict=True))
        elif picked := picked_of(decision):
            cases = [(bit, [item]) for bit, item in zip(picked.bits, picked.items, strict=True)]
        elif isinstance(decision, list | tuple) and is_symbolic(decision):
            return FALSE, [action for pair in decision for action in _expand(*pair)]
        missing, actions = FALSE, []
        for guard, option in cases:
            try:
                pairs = as_decision(unwrapped(option), self._space.num_qubits)
                actions += [(guard, letter, qubit) for letter, qubit in pairs]
            except MalformedOutput:
                missing ^= guard
        return missing, actions

    def _symptom(self, actions: list[Action]) -> list[Bit]:
        """For each check and logical operator, whether the actions flip it."""
        space, flips = self._space, defaultdict[int, Bit](int)
        for guard, letter, qubit in actions:
            if 0 <= qubit < space.num_qubits:
                for row in space.symptom([(letter, qubit)]):
                    flips[row] ^= guard
        return [flips[row] for row in range(space.operators.shape[0])]

    def _differs(self, actual: Sequence[Bit], reference: Sequence[Bit]) -> Bit:
        return Now.trace.any_of(one ^ other for one, other in zip(actual, reference, strict=True))

    def _compare(self, what: str, actual: Sequence[Bit], reference: Sequence[Bit]) -> None:
        self._objective(f"{what} differs", self._differs(actual, reference))

    def _objective(self, name: str, bit: Bit) -> None:
        """Once symbols were lost, the traced values say nothing about other faults."""
        if Now.trace.exact:
            self._objectives.append((name, len(Now.trace.guards), bit))

    def _report(self, ending: str) -> dict[str, Any]:
        trace, ones = Now.trace, gf2.ones
        gates = [
            ["row", gate[1], ones(gate[2])]
            if gate[0] == "row"
            else [gate[0], list(map(ones, gate[1])), *gate[2:]]
            for gate in trace.gates
        ]
        hints = [
            [f"{_label(site)}.{place}", numbers]
            for site, values in trace.hints.items()
            for place, numbers in enumerate(map(_hinted, values))
            if numbers
        ]
        return {
            "ending": ending,
            "gates": gates,
            "keys": [list(map(ones, bits)) for bits in trace.keys],
            "guards": [[ones(bit), _label(site), *rest] for bit, site, *rest in trace.guards],
            "objectives": [[name, guards, ones(bit)] for name, guards, bit in self._objectives],
            "hints": hints,
            "lost": [f"{site_text(site)} ({why})" for site, why in trace.lost.items()],
        }


def _call(stage: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
    """Its output, to look at and to pass on. `any` and `all` can see ahead in a list's iterator."""
    code = getattr(stage, "__code__", None)
    Now.trace.stage = (code.co_filename, code.co_firstlineno, 0) if code else ("", 0, 0)
    seen, output = replenish(callee(stage)(*arguments))
    return seen, output if output is seen else iter(seen)


@functools.cache
def _label(site: Site) -> str:
    return f"{site_text(site)}+{site[2]}"


def _lifted(record: Any, bits: list[Bit]) -> Any:
    """A record of the same type that holds the given bits."""
    lifted = record.copy() if isinstance(record, np.ndarray) else list(record)
    for check, bit in enumerate(bits):
        hooks.target(lifted)[check] = from_bit(
            type(plain(lifted[check]))(Now.trace.value(bit)), bit
        )
    return tuple(lifted) if isinstance(record, tuple) else lifted


def _expand(letter: Any, qubit: Any) -> list[Action]:
    """One Pauli, whose letter and qubit may come from a table, as plain ones under conditions."""
    if isinstance(qubit, Number):
        Now.trace.lose("a computed qubit")
        qubit = qubit.value
    if (
        isinstance(letter, Choice)
        and isinstance(qubit, Choice)
        and letter.guards is not qubit.guards
    ):
        letter = real(letter)
    for part in (letter, qubit):
        if isinstance(part, Choice) and is_live(part):
            letters, qubits = (
                other.options if isinstance(other, Choice) else [real(other)] * len(part.guards)
                for other in (letter, qubit)
            )
            return list(zip(part.guards, letters, qubits, strict=True))
    return [(TRUE, real(letter), real(qubit))]


def _hinted(value: Any) -> list[int]:
    """The numbers in a value that could be checks or qubits, or else the places of its ones."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool) and value >= 0:
        return gf2.ones(int(value)) if value > _LARGEST_INDEX else [int(value)]
    if isinstance(value, np.ndarray):
        value = value.tolist() if value.ndim == 1 and value.dtype.kind in "iub" else ()
    if isinstance(value, bytes) or (isinstance(value, str) and not value.strip("01")):
        value = list(map(int, value))
    if not isinstance(value, list | tuple | set | frozenset | range) or len(value) > _MOST_HINTED:
        return []
    items: list[Any] = [i[-1] if isinstance(i, tuple) and len(i) == 2 else i for i in value]
    if not all(isinstance(item, int | np.integer) and 0 <= item < 1 << 31 for item in items):
        return []
    if len(items) > 2 and max(items) <= 1:
        return [place for place, bit in enumerate(items) if bit]
    return sorted(set(map(int, items)))
