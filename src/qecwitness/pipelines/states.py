"""The encoded state on Stim's simulators.

Each logical qubit is maximally entangled with a reference qubit that the program cannot touch. One
run then speaks for every logical state. The *watchers* are the operators that fix this state: the
checks, then each logical operator joined with its reference qubit.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import stim
from numpy.typing import NDArray

from qecwitness.model import gf2
from qecwitness.model.codes import Code, Pairs, row_pairs
from qecwitness.pipelines.qubits import (
    Measure,
    Operation,
    Places,
    Qubits,
    as_circuit,
    measurement_of,
)

RANDOM_SHOTS = 64  # A random result looks fixed in all of them with a chance of 2**-64.
_RETRIES = 16  # A random watcher looks right in all of them with a chance of 2**-16.
_CHUNK = 2048  # Paulis in one frame simulation: 26 MB of frames on the largest code.
_MOST_CACHED_QUBITS = 8000  # A spare tableau of this size takes 32 MB.


def results_of(simulator: stim.TableauSimulator, circuit: stim.Circuit) -> list[bool]:
    simulator.do(circuit)
    return list(simulator.current_measurement_record()[-circuit.num_measurements :])


class CodeState:
    def __init__(self, code: Code) -> None:
        count = code.num_logicals
        self._data, self._size = code.num_qubits, code.num_qubits + count
        self.watchers = code.supports + [
            [*logical, ("XZ"[index // count], code.num_qubits + index % count)]
            for index, logical in enumerate(row_pairs(code.logical_matrix))
        ]
        self.negated = [*code.negated, *[False] * (2 * count)]
        self.num_watchers = len(self.watchers)
        self._kept: stim.TableauSimulator | None = None

    def places(self) -> Places:
        """For a new `q`, which has only the data."""
        return Places(self._data, self._size - self._data)

    @cached_property
    def watch(self) -> stim.Circuit:
        """Measures every watcher."""
        return as_circuit(map(measurement_of, self.watchers, self.negated))

    def simulator(self, seed: int) -> stim.TableauSimulator:
        simulator = self._kept or self._encode()
        if self._size <= _MOST_CACHED_QUBITS:
            self._kept = simulator
        return simulator.copy(seed=seed)

    def disturbed(self, simulator: stim.TableauSimulator, expected: set[int]) -> set[int]:
        """The watchers that are random, or violated otherwise than expected.

        It measures copies, so that the state and the record that `rec[]` reads stay as they are.
        """
        wrong: set[int] = set()
        for seed in range(_RETRIES):
            measured = simulator.copy(seed=seed)
            wrong |= self._violated(measured) ^ expected
            if measured.current_inverse_tableau() == simulator.current_inverse_tableau():
                break
        return wrong

    def _violated(self, simulator: stim.TableauSimulator) -> set[int]:
        return set(np.flatnonzero(results_of(simulator, self.watch)).tolist())

    def _encode(self) -> stim.TableauSimulator:
        """Measures the watchers, then applies a Pauli that flips those that came out wrong."""
        simulator = stim.TableauSimulator(seed=0)
        simulator.set_num_qubits(self._size)
        # Stim transposes its tableau once for each run of disjoint products, so runs are made long.
        layers: dict[int, set[int]] = defaultdict(set)
        order = []
        for index, watcher in enumerate(self.watchers):
            taken = set().union(*(layers[qubit] for _, qubit in watcher))
            layer = min(set(range(len(taken) + 1)) - taken)
            for _, qubit in watcher:
                layers[qubit].add(layer)
            order.append((layer, index))
        simulator.do(as_circuit(measurement_of(self.watchers[i]) for _, i in sorted(order)))
        if wrong := self._violated(simulator):
            equations = gf2.Echelon(first_pivot=1)
            for index, watcher in enumerate(self.watchers):
                flippers = [1 + 2 * q for p, q in watcher if p != "X"]
                flippers += [2 + 2 * q for p, q in watcher if p != "Z"]
                equations.add(gf2.mask_of(flippers) | (index in wrong))
            fix = gf2.ones(equations.complete(1) >> 1)
            simulator.do(as_circuit(("XZ"[bit % 2], (bit // 2,)) for bit in fix))
        return simulator

    def flips(self, circuit: stim.Circuit, paulis: Pairs) -> sp.csr_array:
        """Shape (Paulis, measurements): one run of the frame simulator for each Pauli."""
        blocks = []
        for start in range(0, len(paulis), _CHUNK):
            chunk = paulis[start : start + _CHUNK]
            frames = stim.FlipSimulator(
                batch_size=len(chunk),
                num_qubits=max(self._size, circuit.num_qubits),
                disable_stabilizer_randomization=True,
            )
            for instance, (letter, qubit) in enumerate(chunk):
                frames.set_pauli_flip(letter, qubit_index=qubit, instance_index=instance)
            frames.do(circuit)
            packed = frames.get_measurement_flips(bit_packed=True)
            results, octets = np.divmod(np.flatnonzero(packed.reshape(-1) > 0), packed.shape[1])
            bits = np.unpackbits(packed[results, octets][:, None], axis=1, bitorder="little")
            which, bit = np.nonzero(bits)
            entries = np.ones(len(bit), np.uint8), (8 * octets[which] + bit, results[which])
            blocks.append(sp.csr_array(entries, (len(chunk), circuit.num_measurements)))
        return sp.vstack(blocks, format="csr")

    def randomness(self, circuit: stim.Circuit) -> NDArray[np.uint8]:
        """Shape (shots, measurements): how fault-free runs differ from any one of them."""
        frames = stim.FlipSimulator(batch_size=RANDOM_SHOTS, num_qubits=self._size, seed=0)
        # Stim starts each qubit in 0, with a random Z. The encoded qubits get random watchers.
        start = frames.to_numpy(output_zs=True)[1]
        frames.broadcast_pauli_errors(pauli="Z", mask=start)
        frames.do(self.watch + circuit)
        return np.ascontiguousarray(frames.get_measurement_flips()[self.num_watchers :].T, np.uint8)


class Live:
    """Runs a program's operations on a TableauSimulator, whenever it needs a result.

    Attributes:
        done, measured: the operations and their results. Whoever reads them may clear them.
    """

    def __init__(self, simulator: stim.TableauSimulator) -> None:
        self.simulator = simulator
        self.done: list[Operation] = []
        self.measured: list[bool] = []

    def __call__(self, q: Qubits, count: int) -> Sequence[Any]:
        name, targets = q.operations[-1]
        results: list[bool]
        # Stim gives other results only as a copy of its whole record.
        if name == "M" and all(isinstance(target, int) for target in targets):
            last = q.operations.pop()
            self.catch_up(q)
            self.done.append(last)
            results = self.simulator.measure_many(*targets)
        else:
            self.catch_up(q)
            results = self.simulator.current_measurement_record()[-count:]
        self.measured += results
        return results

    def catch_up(self, q: Qubits) -> None:
        if q.operations:
            self.simulator.do(as_circuit(q.operations))
            self.done += q.operations
            q.operations.clear()


class Device(Live):
    """One `q` on one simulator, which starts in the encoded state and lasts from call to call.

    Attributes:
        error: the Paulis that are known to be on the data.
    """

    def __init__(
        self, state: CodeState, seed: int, qubits: Callable[[Places, Measure], Qubits] = Qubits
    ) -> None:
        super().__init__(state.simulator(seed))
        self.q = qubits(state.places(), self)
        self.error: Pairs = []

    def set_error(self, error: Pairs) -> None:
        """Changes the data behind the program's back, so that just this error is on it."""
        self.simulator.do(as_circuit((letter, (qubit,)) for letter, qubit in self.error + error))
        self.error = error.copy()

    def call(self, function: Callable[[Qubits], Any]) -> tuple[Any, list[Operation], list[bool]]:
        """What the function returns, its operations, and their results."""
        operations, results = len(self.done), len(self.measured)
        output = function(self.q)
        self.catch_up(self.q)
        return output, self.done[operations:], self.measured[results:]
