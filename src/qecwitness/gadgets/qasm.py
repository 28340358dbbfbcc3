"""Makes a preparation of an OpenQASM file or a Qiskit circuit."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import stim
from qiskit import QuantumCircuit
from qiskit.circuit import CASE_DEFAULT, Clbit, ControlFlowOp
from qiskit.circuit.classical import expr
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.exceptions import QiskitError

from qecwitness.errors import InputError
from qecwitness.gadgets.definition import MAX_DATA_QUBITS, Gadget
from qecwitness.gadgets.qasm_lines import MARKER, read_qasm
from qecwitness.gadgets.qubits import GadgetQubits
from qecwitness.gadgets.statements import OPERATORS, Expression, Preparation, Statement
from qecwitness.gadgets.steps import MOST_STEPS, Endless
from qecwitness.model.codes import Code
from qecwitness.pipelines.states import Live

_COMMON = {"h": "H", "cx": "CX", "cz": "CZ", "x": "X", "z": "Z", "s": "S", "reset": "R"}
_STANDARD = get_standard_gate_name_mapping()


def gadget_of(source: Any) -> Gadget:
    """The first register is the data, and its fault-free output is the wanted state."""
    is_file = not isinstance(source, QuantumCircuit)
    circuit, name = (read_qasm(Path(source)), os.fspath(source)) if is_file else (source, "circuit")
    registers = [register for register in circuit.qregs if register.name != MARKER]
    markers = {qubit for register in circuit.qregs if register.name == MARKER for qubit in register}
    others = [qubit for qubit in circuit.qubits if qubit not in markers]
    data = list(registers[0]) if registers else others
    if not 0 < len(data) <= MAX_DATA_QUBITS:
        raise InputError(
            f"The first register of {name} has {len(data):,} qubits. It is the data, and needs "
            f"from 1 to {MAX_DATA_QUBITS}."
        )
    places = {qubit: place for place, qubit in enumerate(dict.fromkeys(data + others))}
    converter, qubits = _Converter(name, is_file), [places.get(q, -1) for q in circuit.qubits]
    statements = converter.block(circuit, qubits, range(circuit.num_clbits))
    run = Preparation(
        statements, frozenset(converter.read), os.path.abspath(name) if is_file else name
    )
    return Gadget(_wanted_state(run, len(data), name), run, prepares=[])


class _Converter:
    """A marker is on qubit -1. With no markers, a statement's line is its place in the circuit."""

    def __init__(self, name: str, has_lines: bool) -> None:
        self._name, self._has_lines, self._line, self._count = name, has_lines, 0, 0
        self.read: set[int] = set()

    def block(
        self, circuit: QuantumCircuit, qubits: Sequence[int], bits: Sequence[int], own: bool = True
    ) -> list[Statement]:
        """`qubits` and `bits` say where its own lie. Without `own`, it is a gate's definition."""
        places = dict(zip([*circuit.qubits, *circuit.clbits], [*qubits, *bits], strict=True))
        statements: list[Statement] = []
        for instruction in circuit.data:
            on = tuple(places[qubit] for qubit in instruction.qubits)
            self._line += own and not self._has_lines
            if on == (-1,) and instruction.name == "u":
                self._line = int(instruction.params[0])
            elif instruction.name not in ("barrier", "delay", "global_phase"):
                statements += self._statements(instruction, on, places)
                self._count += 1
            if self._count > MOST_STEPS:
                raise self._refusal(f"takes the circuit past {MOST_STEPS:,} operations")
        return statements

    def _statements(
        self, instruction: Any, on: tuple[int, ...], places: dict[Any, int]
    ) -> list[Statement]:
        name, line, bits = instruction.name, self._line, [places[bit] for bit in instruction.clbits]
        if name == "measure":
            return [Statement("measure", line, bits[0], on)]
        if name in _COMMON and (name == "reset" or instruction.is_standard_gate()):
            return [Statement("gate", line, _COMMON[name], on)]
        if name in ("break_loop", "continue_loop"):
            return [Statement("break" if name == "break_loop" else "continue", line)]
        operation = instruction.operation
        if not isinstance(operation, ControlFlowOp):
            if name in _STANDARD or not getattr(operation, "definition", None):
                return [
                    Statement("gate", line, g, tuple(on[i] for i in at))
                    for g, at in self._gates(operation)
                ]
            return self.block(operation.definition, on, bits, own=False)
        condition = self._expression(
            getattr(operation, "condition", getattr(operation, "target", 0)), places
        )
        blocks = [self.block(block, on, bits) for block in operation.blocks]
        if name == "if_else":
            return [Statement("if", line, condition, (), *blocks)]
        if name == "while_loop":
            return [Statement("while", line, condition, (), *blocks)]
        if name == "for_loop":
            return [Statement("for", line, len(operation.params[0]), (), *blocks)]
        if name != "switch_case":
            return blocks[0]
        chain: list[Statement] = []
        for (values, _), body in reversed([*zip(operation.cases_specifier(), blocks, strict=True)]):
            for value in values:
                test = (
                    ("value", 1)
                    if value is CASE_DEFAULT
                    else ("EQUAL", condition, ("value", value))
                )
                chain = [Statement("if", line, test, (), body, chain)]
        return chain

    def _gates(self, operation: Any) -> Iterator[tuple[str, list[int]]]:
        from qiskit.quantum_info import Clifford  # slow to import, and seldom needed

        try:
            clifford = Clifford(operation)
        except (QiskitError, TypeError):
            angles = ", ".join(map(str, operation.params))
            raise self._refusal(
                f"has {operation.name}{angles and f'({angles})'}, which is not a Clifford gate"
            ) from None
        xs, zs = (
            [stim.PauliString(p[0] + p[:0:-1]) for p in clifford.to_labels(mode=m)] for m in "DS"
        )
        tableau = stim.Tableau.from_conjugated_generators(xs=xs, zs=zs)
        if name := _stim_names().get(str(tableau)):
            yield name, list(range(len(tableau)))
        for line in () if name else tableau.to_circuit():
            yield from ((line.name, [t.value for t in group]) for group in line.target_groups())

    def _expression(self, node: Any, places: dict[Any, int]) -> Expression:
        def converted(part: Any) -> Expression:
            return self._expression(part, places)

        if isinstance(node, tuple):
            return "EQUAL", converted(node[0]), converted(node[1])
        if isinstance(node, int | expr.Value):
            return "value", int(getattr(node, "value", node))
        if isinstance(node, expr.Cast):
            truth = "NOT_EQUAL", converted(node.operand), ("value", 0)
            return (
                self._fitted(converted(node.operand), node)
                if hasattr(node.type, "width")
                else truth
            )
        if isinstance(node, expr.Index):
            return self._fitted(
                ("SHIFT_RIGHT", converted(node.target), converted(node.index)), node
            )
        if isinstance(node, expr.Unary) and node.op.name == "BIT_NOT":
            return self._fitted(("BIT_XOR", converted(node.operand), ("value", -1)), node)
        if isinstance(node, expr.Unary | expr.Binary) and node.op.name in OPERATORS:
            parts = [node.operand] if isinstance(node, expr.Unary) else [node.left, node.right]
            return self._fitted((node.op.name, *map(converted, parts)), node)
        held = getattr(node, "var", node)
        bits = [held] if isinstance(held, Clbit) else getattr(held, "size", None) and list(held)
        if not bits:
            raise self._refusal("has a condition on something other than measured bits")
        self.read.update(places[bit] for bit in bits)
        return "bits", *(places[bit] for bit in bits)

    @staticmethod
    def _fitted(expression: Expression, node: Any) -> Expression:
        return "BIT_AND", expression, ("value", (1 << getattr(node.type, "width", 1)) - 1)

    def _refusal(self, what: str) -> InputError:
        place = f"line {self._line}" if self._has_lines else f"instruction {self._line}"
        return InputError(f"{self._name}, {place}, {what}. Only stabilizer circuits can be tested.")


@cache
def _stim_names() -> dict[str, str]:
    gates = (
        gate
        for gate in stim.gate_data().values()
        if gate.is_single_qubit_gate or gate.is_two_qubit_gate
    )
    return {str(gate.tableau): gate.name for gate in gates if gate.is_unitary}


def _wanted_state(run: Preparation, data: int, name: str) -> Code:
    live = Live(stim.TableauSimulator(seed=0))
    live.simulator.set_num_qubits(data)
    q, bits = GadgetQubits(data, live), frozenset(range(MOST_STEPS))
    try:
        Preparation(run.statements, bits, run.file)(q)  # it rejects nothing
    except Endless:
        raise InputError(
            f"{name} does not end even with no fault, so it prepares nothing."
        ) from None
    live.catch_up(q)
    stabilizers = live.simulator.canonical_stabilizers()[:data]
    if any(max(stabilizer.pauli_indices()) >= data for stabilizer in stabilizers):
        raise InputError(
            f"{name} leaves its first register entangled with other qubits, so it prepares no "
            "state there. Declare the data first, and measure each ancilla."
        )
    return Code([stim.PauliString(str(stabilizer)[: data + 1]) for stabilizer in stabilizers])
