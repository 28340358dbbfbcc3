"""The `q` that `extract` and `recover` get: the gate methods of `stim.TableauSimulator`."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import stim

from qecwitness.errors import InputError, did_you_mean
from qecwitness.model.codes import MAX_QUBITS, pairs_of
from qecwitness.worker.errors import Refusal

Operation = tuple[str, tuple[int | str, ...]]
"""A Stim gate's name and its targets: simulator qubits, or text such as "rec[-1]"."""

Measure = Callable[["Qubits", int], Sequence[Any]]
"""Gives the results of the last operation, which made that many."""

_ONE_QUBIT = "x y z h h_xy h_xz h_yz s s_dag sqrt_x sqrt_x_dag sqrt_y sqrt_y_dag c_xyz c_zyx"
TWO_QUBIT_GATES = [
    "cnot",
    "swap",
    "iswap",
    "iswap_dag",
    *(f"{a}c{b}" for a in ("", *"xyz") for b in "xyz"),
]
RESETS = {"reset": "R", "reset_x": "RX", "reset_y": "RY", "reset_z": "R"}
_ANNOTATIONS = {"DETECTOR", "OBSERVABLE_INCLUDE", "QUBIT_COORDS", "SHIFT_COORDS", "TICK"}
_MOST_OPERATIONS = 5_000_000


class Refused(InputError, Refusal):
    """The program asked for something that no hardware offers, so its definition is wrong."""


class Places(dict[int, int]):
    """Maps the program's qubits to the simulator's: data, then `reserved` others, then ancillas."""

    def __init__(self, data: int, reserved: int) -> None:
        super().__init__(zip(range(data), range(data), strict=True))
        self.data, self._reserved = data, reserved

    @property
    def size(self) -> int:
        return len(self) + self._reserved

    def __missing__(self, qubit: int) -> int:
        if not 0 <= qubit < 1 << 24:
            raise IndexError(f"qubit {qubit} does not exist: targets are non-negative integers")
        if self.size > 2 * MAX_QUBITS:
            raise Refused(f"More than {2 * MAX_QUBITS:,} qubits are in use. Reuse ancillas.")
        self[qubit] = self.size
        return self[qubit]


class Qubits:
    """Writes down the operations that it is asked for. Only `measure` gives them a meaning."""

    def __init__(self, places: Places, measure: Measure) -> None:
        self.operations: list[Operation] = []
        self._places, self._measure = places, measure
        self._record: list[Any] = []

    def measure(self, target: int) -> Any:
        self.operations.append(("M", (self._places[operator.index(target)],)))
        return self._results(1)[0]

    def measure_many(self, *targets: Any) -> list[Any]:
        self._gate("M", targets)
        return self._results(len(targets))

    def measure_observable(self, observable: Any, *, flip_probability: float = 0.0) -> Any:
        if flip_probability:
            raise _refusal("measure_observable(flip_probability=...)")
        if not isinstance(observable, stim.PauliString):
            raise TypeError(f"measure_observable needs a stim.PauliString, not {observable!r:.60}")
        if observable.sign.imag:
            raise ValueError(f"observable {observable} is not Hermitian")
        placed = ((letter, self._places[qubit]) for letter, qubit in pairs_of(observable))
        self.operations.append(measurement_of(placed, observable.sign == -1))
        return self._results(1)[0]

    def current_measurement_record(self) -> list[Any]:
        return list(self._record)

    def do(self, circuit_or_pauli_string: Any) -> None:
        given = circuit_or_pauli_string
        if isinstance(given, stim.PauliString):
            self.do_pauli_string(given)
        elif isinstance(given, stim.CircuitInstruction):
            self._instruction(given)
        elif isinstance(given, stim.CircuitRepeatBlock):
            for _ in range(given.repeat_count):
                self.do(given.body_copy())
        elif isinstance(given, stim.Circuit):
            for item in given:
                self.do(item)
        else:
            raise ValueError(f"Don't know how to handle {given!r:.60}")

    def do_circuit(self, circuit: stim.Circuit) -> None:
        self.do(circuit)

    def do_pauli_string(self, pauli_string: stim.PauliString) -> None:
        if not isinstance(pauli_string, stim.PauliString):
            raise TypeError(f"do_pauli_string needs a stim.PauliString, not {pauli_string!r:.60}")
        for letter, qubit in pairs_of(pauli_string):
            self._gate(letter, (qubit,))

    def do_tableau(self, tableau: stim.Tableau, targets: Sequence[int]) -> None:
        if len(tableau) != len(targets):
            raise ValueError("len(tableau) != len(targets)")
        for gate in tableau.to_circuit():
            self._gate(gate.name, [targets[target.value] for target in gate.targets_copy()])

    def set_num_qubits(self, new_num_qubits: int) -> None:
        """Ancillas appear when they are first used, so there is nothing to do."""

    @property
    def num_qubits(self) -> int:
        """The data, and the ancillas that this call has used."""
        used = {target for _, targets in self.operations for target in targets}
        return 1 + max(
            q for q, place in self._places.items() if q < self._places.data or place in used
        )

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(stim.TableauSimulator, name):
            raise _refusal(name)
        known = (known for known in dir(Qubits) if hasattr(stim.TableauSimulator, known))
        raise AttributeError(f"q has no method {name!r}.{did_you_mean(name, known)}")

    def _results(self, count: int) -> list[Any]:
        results = list(self._measure(self, count))
        self._record += results
        return results

    def _gate(self, name: str, targets: Sequence[Any]) -> None:
        try:
            placed: tuple[int | str, ...] = (
                *map(self._places.__getitem__, map(operator.index, targets)),
            )
        except TypeError:
            placed = tuple(map(self._place, targets))
        self.operations.append((name, placed))

    def _place(self, target: Any) -> int | str:
        if not isinstance(target, stim.GateTarget):
            if not hasattr(target, "__index__"):
                raise IndexError(f"{target!r:.60} is no qubit: targets are non-negative integers")
            return self._places[operator.index(target)]
        if target.is_combiner:
            return "*"
        if target.is_sweep_bit_target:
            return f"sweep[{target.value}]"
        if target.is_measurement_record_target:
            if -target.value > len(self._record):
                raise IndexError(f"rec[{target.value}] lies before the first measurement")
            return f"rec[{target.value}]"
        prefix = "!" * target.is_inverted_result_target + target.pauli_type.strip("I")
        return f"{prefix}{self._places[target.value]}" if prefix else self._places[target.value]

    def _instruction(self, instruction: stim.CircuitInstruction) -> None:
        name, targets = instruction.name, instruction.targets_copy()
        if len(self.operations) > _MOST_OPERATIONS:
            raise Refused(f"q.do made over {_MOST_OPERATIONS:,} operations. Shorten the circuit.")
        if name in _ANNOTATIONS:
            return
        if any(instruction.gate_args_copy()):
            raise _refusal(f"do({name} with noise)")
        if name == "MPAD" or name.startswith("HERALDED"):
            bits = (target.value if name == "MPAD" else 0 for target in targets)
            self.operations.append(("MPAD", tuple(map(str, bits))))
        elif instruction.num_measurements or not stim.gate_data(name).is_noisy_gate:
            self._gate(name, [t.value if _is_plain(t) else t for t in targets])
        if instruction.num_measurements:
            self._results(instruction.num_measurements)


def measurement_of(pairs: Iterable[tuple[str, int]], negated: bool = False) -> Operation:
    product = "*".join(f"{letter}{qubit}" for letter, qubit in pairs)
    return ("MPP", ("!" * negated + product,)) if product else ("MPAD", (str(int(negated)),))


def as_circuit(operations: Iterable[Operation]) -> stim.Circuit:
    """Stim parses text much faster than it appends instructions."""
    lines = (f"{name} {' '.join(map(str, targets))}" for name, targets in operations)
    return stim.Circuit("\n".join(lines))


def _is_plain(target: stim.GateTarget) -> bool:
    return bool(target.is_qubit_target and not target.is_inverted_result_target)


def _refusal(what: str) -> Refused:
    return Refused(
        f"q.{what} is refused: a pipeline may not peek, postselect, copy or set the state, or add "
        "noise. Use gates, resets and measurements; the search injects the faults."
    )


def _one_qubit_gate(name: str) -> Callable[..., None]:
    def apply(self: Qubits, *targets: Any) -> None:
        self._gate(name, targets)

    apply.__name__ = name.lower()
    return apply


def _two_qubit_gate(name: str) -> Callable[..., None]:
    def apply(self: Qubits, *targets: Any) -> None:
        self._gate(name, targets)
        placed = self.operations[-1][1]
        if len(placed) == 2 and placed[0] != placed[1]:
            return
        if len(placed) % 2 or any(map(operator.eq, placed[::2], placed[1::2])):
            self.operations.pop()
            raise ValueError(f"{name} needs pairs of different qubits, and got {targets!r:.60}")

    return apply


for _method in _ONE_QUBIT.split():
    setattr(Qubits, _method, _one_qubit_gate(_method.upper()))
for _method, _name in RESETS.items():
    setattr(Qubits, _method, _one_qubit_gate(_name))
for _method in TWO_QUBIT_GATES:
    setattr(Qubits, _method, _two_qubit_gate(_method.upper()))
