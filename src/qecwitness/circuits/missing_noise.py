"""Finds operations and waiting qubits that have no noise."""

import stim

from qecwitness.circuits.operations import Operation, qubit_groups, role_of
from qecwitness.model.circuits import rewritten, unrolled


class MissingNoise:
    """Each list is in the order of the circuit, with no repeats.

    Attributes:
        two_qubit_gates: noise strikes neither both qubits just before, nor both just after. No
            model of the circuit can show their hook errors.
        measurements: they have no flip probability, and no noise of their own just before.
        one_qubit_gates: with resets. They have no noise of their own on either side.
        idle_qubits: each waits through a tick of others' operations, and nothing strikes it.
    """

    def __init__(self, circuit: stim.Circuit) -> None:
        hooks, singles = _Hooks(), _Singles()
        # Two turns of a loop show every pair of neighbouring instructions.
        for line in unrolled(rewritten(circuit, most_repeats=2)):
            if line.name == "TICK":
                singles.tick()
            elif line.name != "DETECTOR" and (role := role_of(line)) != "other":
                groups = qubit_groups(line)
                if role == "noise":
                    hooks.strike(groups)
                    singles.strike(groups)
                else:
                    hooks.operate(line.name, groups, role == "gate")
                    singles.operate(line, groups)
        self.two_qubit_gates = list(dict.fromkeys(gate for gate, bare in hooks.gates if bare))
        self.measurements = list(singles.measurements)
        self.one_qubit_gates = list(dict.fromkeys([*singles.gates, *singles.waiting.values()]))
        self.idle_qubits = sorted(singles.idle)


class _Hooks:
    """Any noise will do, whoever owns it, since it gives the same errors."""

    def __init__(self) -> None:
        self.gates: list[tuple[Operation, set[int]]] = []  # with their qubits still to be struck
        self._waiting: dict[int, set[int]] = {}
        self._struck: set[int] = set()  # since the last operation on them

    def strike(self, groups: list[tuple[int, ...]]) -> None:
        self._struck.update(qubits := set().union(*groups))
        for qubit in qubits & self._waiting.keys():
            self._waiting.pop(qubit).discard(qubit)

    def operate(self, name: str, groups: list[tuple[int, ...]], unitary: bool) -> None:
        for qubits in groups:
            if unitary and len(qubits) < 2:  # it only turns one Pauli into another
                continue
            bare = set(qubits)
            if unitary and not self._struck.issuperset(qubits):
                self.gates.append((Operation(name, qubits), bare))
            for qubit in qubits:
                self._waiting[qubit] = bare
            self._struck.difference_update(qubits)


class _Singles:
    """Noise in the tick of an operation on its qubit is that operation's, and serves no later one.

    Nor does a two-qubit channel that follows a two-qubit gate, which needs no TICK to show it.
    """

    def __init__(self) -> None:
        self.measurements: dict[Operation, None] = {}
        self.gates: list[Operation] = []
        self.waiting: dict[int, Operation] = {}  # gates that noise may yet follow
        self.idle: set[int] = set()
        self._struck: set[int] = set()  # since the last operation on them
        self._paired: set[int] = set()  # whose last operation was on several
        self._busy: set[int] = set()  # in this tick
        self._started: set[int] = set()
        self._waited: set[int] = set()  # through a whole tick since their last operation

    def tick(self) -> None:
        if self._busy:
            self._waited |= self._started - self._busy
        self._started |= self._busy
        self._struck -= self._busy
        self._busy = set()

    def strike(self, groups: list[tuple[int, ...]]) -> None:
        qubits = set().union(*groups)
        for qubit in qubits & self.waiting.keys():
            del self.waiting[qubit]
        shared = bool(groups) and len(groups[0]) == 2
        self._struck |= qubits - (self._paired & self._busy) if shared else qubits

    def operate(self, line: stim.CircuitInstruction, groups: list[tuple[int, ...]]) -> None:
        name, role, qubits = line.name, role_of(line), set().union(*groups)
        self.gates += [self.waiting.pop(qubit) for qubit in sorted(qubits & self.waiting.keys())]
        if role != "reset":  # what a reset forgets needs no noise
            self.idle |= (qubits & self._waited) - self._struck
        if role == "measurement":
            if not any(line.gate_args_copy()):
                bare = (group for group in groups if self._struck.isdisjoint(group))
                self.measurements.update((Operation(name, group), None) for group in bare)
        elif not stim.gate_data(name).is_two_qubit_gate:  # feedback is often only bookkeeping
            for group in groups:
                if len(group) == 1 and (role == "reset" or group[0] not in self._struck):
                    self.waiting[group[0]] = Operation(name, group)
        self._paired -= qubits
        self._paired.update(*(group for group in groups if len(group) > 1))
        self._struck -= qubits
        self._waited -= qubits
        self._busy |= qubits
