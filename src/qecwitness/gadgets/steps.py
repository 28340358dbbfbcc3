"""The steps of a path, each one gate, reset or measurement, and the atoms that can strike them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import stim

from qecwitness.model.codes import Pairs
from qecwitness.pipelines.qubits import Operation, Places, as_circuit

MOST_STEPS = 100_000
"""A call that takes more is endless."""

COIN = 16
"""An atom's code is below this. `COIN` and `COIN + 1` say that a random result was 0 and 1."""

STEP = 32
"""An atom or a coin is the number `STEP * step + code`, to which each earlier call adds `CALL`."""

CALL = 1 << 28

_FED_PAULIS = {"CX": "X", "CY": "Y", "CZ": "Z", "XCZ": "X", "YCZ": "Y"}


class Endless(BaseException):
    """A call does not end. It passes through the `except Exception` of a retry loop."""


class Step(NamedTuple):
    """`observable` is what a measurement or a reset fixes, with a letter for each qubit."""

    role: Literal["input", "idle", "gate", "reset", "measure"]
    gate: str
    qubits: tuple[int, ...]
    observable: str = ""

    @property
    def codes(self) -> range:
        """A gate's code has an X bit and a Z bit for each qubit. Other steps only flip."""
        return range(1, 1 << len(self.qubits) * 2 if not self.observable else 1 + bool(self.qubits))

    def pauli(self, code: int) -> Pairs:
        """What the atom leaves on the qubits."""
        if self.observable:
            letter = "Z" if "X" in self.observable else "X"
            return [(letter, self.qubits[0])] if self.role == "reset" else []
        letters = ("IXZY"[code >> 2 * slot & 3] for slot in range(len(self.qubits)))
        return [pair for pair in zip(letters, self.qubits, strict=True) if pair[0] != "I"]

    def __str__(self) -> str:
        if self.gate == "MPP":
            letters = zip(self.observable[1:], self.qubits, strict=True)
            return "MPP " + "*".join(f"{letter}{qubit}" for letter, qubit in letters)
        return " ".join([self.gate, *map(str, self.qubits)])


class OwnPlaces(Places):
    """Leaves each qubit the index that the program gave it."""

    def __init__(self, data: int) -> None:
        super().__init__(data, 0)

    def place(self, qubit: int) -> int:
        self.known[qubit] = qubit
        self.grow(qubit + 1)
        return qubit


def measurement(pairs: Pairs, negated: bool = False) -> Step:
    letters = "".join(letter for letter, _ in pairs)
    return Step("measure", "MPP", tuple(qubit for _, qubit in pairs), "+-"[negated] + letters)


def waiting(role: Literal["input", "idle"], qubits: Iterable[int]) -> tuple[Step, ...]:
    return tuple(Step(role, "I", (qubit,)) for qubit in qubits)


@lru_cache(1 << 16)
def steps_of(operation: Operation, idling: int = 0) -> tuple[Step, ...]:
    """The first `idling` qubits wait through a measurement, as do those that it measures."""
    circuit = as_circuit([operation])
    lines = circuit.decomposed() if operation[0].startswith("SPP") else circuit
    steps = [
        s for line in lines for group in line.target_groups() for s in _split(line.name, group)
    ]
    if idling and (measured := {q for s in steps if s.role == "measure" for q in s.qubits}):
        steps += waiting("idle", sorted(measured.union(range(idling))))
    return tuple(steps)


def _split(name: str, group: list[stim.GateTarget]) -> Iterator[Step]:
    gate, qubits = stim.gate_data(name), tuple(target.value for target in group)
    basis = name.removeprefix("M").removeprefix("R") or "Z"
    negated = sum(target.is_inverted_result_target for target in group) % 2
    if name == "MPAD":
        yield measurement([], bool(qubits[0]))
    elif name == "MPP":
        distinct = list(dict.fromkeys(qubits))
        factors = (stim.PauliString({distinct.index(t.value): t.pauli_type}) for t in group)
        product = math.prod(factors, start=stim.PauliString())
        pairs = [("IXYZ"[product[slot]], distinct[slot]) for slot in product.pauli_indices()]
        yield measurement(pairs, negated != (product.sign == -1))
    elif gate.produces_measurements:
        yield Step("measure", name.replace("R", ""), qubits, "+-"[negated] + basis)
    elif not gate.is_reset:
        yield Step("gate", name, qubits)
    if gate.is_reset:
        yield Step("reset", name.removeprefix("M"), qubits, f"+{basis}")


def fed_back(operation: Operation, record: Sequence[object]) -> Iterator[Operation]:
    """Turns each gate that a result controls into a Pauli or into nothing, as an `if` would."""
    name, targets = operation
    if name not in _FED_PAULIS or all(isinstance(target, int) for target in targets):
        yield operation
        return
    for pair in zip(targets[::2], targets[1::2], strict=True):
        bits = [target for target in pair if isinstance(target, str)]
        qubits = tuple(target for target in pair if isinstance(target, int))
        if not bits:
            yield name, pair
        elif qubits and bits[0].startswith("rec") and record[int(bits[0][4:-1])]:
            yield _FED_PAULIS[name], qubits
