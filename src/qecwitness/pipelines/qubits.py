"""The `q` that users' code gets: the gate and measurement methods of `stim.TableauSimulator`."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import stim

from qecwitness.errors import InputError, did_you_mean
from qecwitness.model.codes import MAX_QUBITS, Pairs, pairs_of
from qecwitness.workers.errors import Refusal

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
# The target of each pair that a gate flips. A classical bit may stand only in the other place.
_FLIPPED_TARGET = {"CX": 1, "CY": 1, "XCZ": 0, "YCZ": 0}
STIM_QUBITS = 1 << 24  # Stim keeps a qubit's index in 24 bits.
_MOST_OPERATIONS = 5_000_000  # About 1 GB, which one REPEAT block can ask for.


class Refused(InputError, Refusal):
    """The program asked for something that no hardware offers, so its definition is wrong."""


class Places:
    """Maps the program's qubits to the simulator's: data, then `reserved` others, then ancillas.

    Ancillas are placed in the order of their first use, so a high index costs nothing.

    Attributes:
        num_qubits: as Stim would count the program's qubits.
        known: the places of the qubits that were used and are below `num_qubits`.
    """

    def __init__(self, data: int, reserved: int) -> None:
        self.data, self.num_qubits, self._first_ancilla = data, data, data + reserved
        self.known = {qubit: qubit for qubit in range(data)}
        self._ancillas: dict[int, int] = {}

    @property
    def size(self) -> int:
        return self._first_ancilla + len(self._ancillas)

    @property
    def ancillas(self) -> range:
        return range(self._first_ancilla, self.size)

    def place(self, qubit: int) -> int:
        if qubit not in self.known:
            if self.size > 2 * MAX_QUBITS:
                raise Refused(f"More than {2 * MAX_QUBITS:,} qubits are in use. Reuse ancillas.")
            is_data = qubit < self.data
            self.known[qubit] = qubit if is_data else self._ancillas.setdefault(qubit, self.size)
            self.grow(qubit + 1)
        return self.known[qubit]

    def grow(self, num_qubits: int) -> None:
        self.num_qubits = max(self.num_qubits, num_qubits)

    def resize(self, num_qubits: int) -> list[int]:
        """Returns the places of the qubits that are dropped."""
        shrinks, self.num_qubits = num_qubits < self.num_qubits, num_qubits
        dropped = sorted(qubit for qubit in self.known if qubit >= num_qubits) if shrinks else []
        return [self.known.pop(qubit) for qubit in dropped]


class Qubits:
    """Writes down the operations that it is asked for. Only `measure` gives them a meaning.

    It takes the arguments that Stim takes, and raises the types that Stim raises.
    """

    __slots__ = ("__weakref__", "_measure", "_record", "operations", "places")

    def __init__(self, places: Places, measure: Measure) -> None:
        self.operations: list[Operation] = []
        self.places, self._measure = places, measure
        self._record: list[Any] = []

    def measure(self, target: int) -> Any:
        place = self.places.known.get(target) if type(target) is int else None
        if place is None:
            place = self.places.place(_natural(target))
        self.operations.append(("M", (place,)))
        return self._results(1)[0]

    def measure_many(self, *targets: Any) -> list[Any]:
        self._gate("M", targets)
        return self._results(len(targets))

    def measure_observable(self, observable: Any, *, flip_probability: float = 0.0) -> Any:
        _require(observable, stim.PauliString, "measure_observable")
        if flip_probability:
            raise _refusal("measure_observable(flip_probability=...)")
        if observable.sign.imag:
            raise ValueError(f"observable {observable} is not Hermitian")
        self.places.grow(len(observable))
        placed = ((letter, self.places.place(qubit)) for letter, qubit in pairs_of(observable))
        self.operations.append(measurement_of(placed, observable.sign == -1))
        return self._results(1)[0]

    def current_measurement_record(self) -> Any:
        return list(self._record)

    def do(self, circuit_or_pauli_string: Any) -> None:
        given = circuit_or_pauli_string
        if isinstance(given, stim.PauliString):
            self.do_pauli_string(given)
        elif isinstance(given, stim.CircuitInstruction):
            self._instruction(given)
        elif isinstance(given, stim.CircuitRepeatBlock):
            body = given.body_copy()
            for _ in range(given.repeat_count):
                self.do_circuit(body)
        elif isinstance(given, stim.Circuit):
            self.do_circuit(given)
        else:
            raise ValueError(f"Don't know how to handle {given!r:.60}")

    def do_circuit(self, circuit: stim.Circuit) -> None:
        _require(circuit, stim.Circuit, "do_circuit")
        self.places.grow(circuit.num_qubits)
        for item in circuit:
            self.do(item)

    def do_pauli_string(self, pauli_string: stim.PauliString) -> None:
        _require(pauli_string, stim.PauliString, "do_pauli_string")
        self.places.grow(len(pauli_string))
        for letter, qubit in pairs_of(pauli_string):
            self._gate(letter, (qubit,))

    def do_tableau(self, tableau: stim.Tableau, targets: Sequence[int]) -> None:
        _require(tableau, stim.Tableau, "do_tableau")
        qubits = [_natural(targets[index]) for index in range(len(targets))]
        if len(tableau) != len(qubits):
            raise ValueError("len(tableau) != len(targets)")
        if len(set(qubits)) < len(qubits):
            raise ValueError(f"targets contains duplicates: {qubits!r:.60}")
        self.places.grow(max(qubits, default=-1) + 1)
        for gate in tableau.to_circuit():
            self._gate(gate.name, [qubits[target.value] for target in gate.targets_copy()])

    def set_num_qubits(self, new_num_qubits: int) -> None:
        # Stim collapses a qubit that it drops, and brings it back in 0. A reset does the same.
        if dropped := self.places.resize(_natural(new_num_qubits)):
            self.operations.append(("R", tuple(dropped)))

    @property
    def num_qubits(self) -> int:
        return self.places.num_qubits

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(stim.TableauSimulator, name):
            raise _refusal(name)
        known = (known for known in dir(Qubits) if hasattr(stim.TableauSimulator, known))
        raise AttributeError(f"q has no method {name!r}.{did_you_mean(name, known)}")

    def _results(self, count: int) -> list[Any]:
        results = list(self._measure(self, count))
        self._record += results
        return results

    def _look_back(self, steps: int) -> None:
        if steps > len(self._record):
            raise IndexError(f"rec[-{steps}] lies before the first measurement")

    def _gate(self, name: str, targets: Sequence[Any]) -> None:
        placed: tuple[int | str, ...]
        try:
            placed = (*map(self.places.known.__getitem__, map(operator.index, targets)),)
        except (KeyError, TypeError):
            checked = list(map(_target, targets))
            if not all(isinstance(target, int) for target in checked):
                _check_instruction(stim.CircuitInstruction(name, checked))
            placed = tuple(map(self._place, checked))
        self.operations.append((name, placed))

    def _place(self, target: Any) -> int | str:
        if isinstance(target, int):
            return self.places.place(target)
        if target.is_combiner:
            return "*"
        if target.is_sweep_bit_target:
            return f"sweep[{target.value}]"
        if target.is_measurement_record_target:
            self._look_back(-target.value)
            return f"rec[{target.value}]"
        prefix = "!" * target.is_inverted_result_target + target.pauli_type.strip("I")
        return f"{prefix}{self.places.place(target.value)}"

    def _instruction(self, instruction: stim.CircuitInstruction) -> None:
        name, targets = instruction.name, instruction.targets_copy()
        results, is_gate = instruction.num_measurements, name not in _ANNOTATIONS
        if len(self.operations) > _MOST_OPERATIONS:
            raise Refused(f"q.do made over {_MOST_OPERATIONS:,} operations. Shorten the circuit.")
        if is_gate and any(instruction.gate_args_copy()):
            raise _refusal(f"do({name} with noise)")
        is_padding = name == "MPAD" or name.startswith("HERALDED")
        if is_gate and not is_padding and (results or not stim.gate_data(name).is_noisy_gate):
            self._gate(name, [_target(target) for target in targets])
        else:  # It touches no qubit, but Stim counts those that it names.
            self.places.grow(1 + max({target.qubit_value for target in targets} - {None} | {-1}))
        if is_padding:
            bits = (target.value if name == "MPAD" else 0 for target in targets)
            self.operations.append(("MPAD", tuple(map(str, bits))))
        if results:
            self._results(results)


def measurement_of(pairs: Iterable[tuple[str, int]], negated: bool = False) -> Operation:
    product = "*".join(f"{letter}{qubit}" for letter, qubit in pairs)
    return ("MPP", ("!" * negated + product,)) if product else ("MPAD", (str(int(negated)),))


def as_circuit(operations: Iterable[Operation]) -> stim.Circuit:
    """Stim parses text much faster than it appends instructions."""
    lines = (f"{name} {' '.join(map(str, targets))}" for name, targets in operations)
    return stim.Circuit("\n".join(lines))


def as_paulis(operations: Iterable[Operation], data: int) -> Pairs | None:
    """None unless the operations are all Paulis on the first `data` qubits."""
    pairs = []
    for name, targets in operations:
        for target in targets:
            if name not in ("X", "Y", "Z") or not isinstance(target, int) or target >= data:
                return None
            pairs.append((name, target))
    return pairs


def _natural(value: Any, error: type[Exception] = TypeError) -> int:
    """Stim takes whatever converts to an integer, such as a NumPy bool, but no Python float."""
    converts = hasattr(value, "__index__") or hasattr(value, "__int__")
    try:
        number = int(value) if converts and not isinstance(value, float) else -1
    except (TypeError, ValueError):
        number = -1
    if not 0 <= number < STIM_QUBITS:
        raise error(f"{value!r:.60} is no qubit: give an integer from 0 to {STIM_QUBITS - 1}")
    return number


def _target(target: Any) -> Any:
    """An integer, or a `stim.GateTarget` that is more than a qubit."""
    if not isinstance(target, stim.GateTarget):
        return _natural(target, IndexError)
    is_plain = target.is_qubit_target and not target.is_inverted_result_target
    return target.value if is_plain else target


def _check_instruction(instruction: stim.CircuitInstruction) -> None:
    """Raises now what Stim finds only as it simulates, which here may be much later, or never."""
    flipped = _FLIPPED_TARGET.get(instruction.name)
    for group in instruction.target_groups():
        if flipped is not None and not group[flipped].is_qubit_target:
            raise ValueError("Measurement record editing is not supported.")
        qubits = [target.value for target in group if target.pauli_type != "I"]
        if len(set(qubits)) < len(qubits):
            factors = (stim.PauliString({qubits.index(t.value): t.pauli_type}) for t in group)
            if math.prod(factors, start=stim.PauliString()).sign.imag:
                raise ValueError(f"{instruction} acts on an anti-Hermitian operator")


def _require(value: object, kind: type, method: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{method} needs a stim.{kind.__name__}, not {value!r:.60}")


def _refusal(what: str) -> Refused:
    return Refused(
        f"q.{what} is refused: tested code may not peek, postselect, copy or set the state, or add "
        "noise. Use gates, resets and measurements; the search injects the faults."
    )


def _one_qubit_gate(name: str) -> Callable[..., None]:
    def apply(self: Qubits, *targets: Any) -> None:
        self._gate(name, targets)

    apply.__name__ = name.lower()
    return apply


def _two_qubit_gate(name: str) -> Callable[..., None]:
    def apply(self: Qubits, *targets: Any) -> None:
        if len(targets) % 2:
            raise ValueError(f"{name} needs pairs of qubits, and got {targets!r:.60}")
        self._gate(name, targets)
        placed = self.operations[-1][1]
        if len(placed) == 2 and placed[0] != placed[1]:
            return
        if any(map(operator.eq, placed[::2], placed[1::2])):
            self.operations.pop()
            raise ValueError(f"{name} needs pairs of different qubits, and got {targets!r:.60}")

    return apply


for _method in _ONE_QUBIT.split():
    setattr(Qubits, _method, _one_qubit_gate(_method.upper()))
for _method, _name in RESETS.items():
    setattr(Qubits, _method, _one_qubit_gate(_name))
for _method in TWO_QUBIT_GATES:
    setattr(Qubits, _method, _two_qubit_gate(_method.upper()))
