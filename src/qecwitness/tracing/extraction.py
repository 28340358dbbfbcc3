"""Runs `extract` on faults, as cheaply as its code allows.

- *Recorded*: it returns parities of its measurements and never looks at them. One symbolic run
  shows what it does on every fault. If that is right, it need not run again.
- *Played back*: its gates are fixed. It runs on real bits, worked out from the recorded circuit.
- *Live*: it chooses gates by what it measured. It runs on a TableauSimulator for each fault.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np
import scipy.sparse as sp
import stim
from numpy.typing import NDArray

from qecwitness.model import gf2
from qecwitness.model.pipeline_faults import FaultSpace
from qecwitness.model.sparse import row_indices
from qecwitness.reference.repair import replenish
from qecwitness.tracing.qubits import Operation, Qubits, as_circuit
from qecwitness.tracing.states import RANDOM_SHOTS, CodeState, Live

Mode = Literal["recorded", "played back", "live"]

_THOROUGH_SHOTS = 16


@dataclass
class Extracted:
    """One run of `extract`. `disturbed` lists the checks and logical operators that it changed."""

    record: Any
    measured: list[bool]
    disturbed: set[int]
    operations: list[Operation]


class Inspected(BaseException):
    """`extract` looked at a bit that has no value yet. No `except Exception` swallows this."""


class Outcome:
    """The parity of some measurements, and of a constant."""

    def __init__(self, results: frozenset[int], constant: bool = False) -> None:
        self.results, self.constant = results, constant

    def __xor__(self, other: object) -> "Outcome":
        if isinstance(other, Outcome):
            return Outcome(self.results ^ other.results, self.constant ^ other.constant)
        if isinstance(other, bool):
            return Outcome(self.results, self.constant ^ other)
        raise Inspected

    __rxor__ = __ne__ = __xor__  # type: ignore[assignment]

    def _inspect(self, *_: object) -> NoReturn:
        raise Inspected

    __bool__ = __eq__ = __hash__ = __index__ = __repr__ = __format__ = __array__ = _inspect


class Playback:
    """Hands out measurement results that are known in advance."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values, self._next = values, 0

    def __call__(self, _: Qubits, count: int) -> Sequence[Any]:
        self._next += count
        if self._next > len(self._values):
            raise Inspected
        return self._values[self._next - count : self._next]


class Extractor:
    """Studies `extract` on the fault-free state. Whatever it raises there comes out of here.

    Attributes:
        container: list or tuple, once the recording has proved `extract` right on every fault.
        suspects: the Paulis on which the recording predicts that it goes wrong.
    """

    def __init__(self, extract: Callable[[Qubits], Any], state: CodeState, space: FaultSpace):
        self._function, self._state, self._space = extract, state, space
        self.mode: Mode = "played back"
        self.container: type | None = None
        self._shot = 0
        recording = self._record()
        if recording is None:
            self._analyse(*self._clean_run())
            self.suspects = self._suspects([])
            return
        operations, count, record = recording
        self._analyse([operations] * 2, [count] * 2, None)
        parities = gf2.matrix_of((bit.results for bit in record), count).T
        bits = self._results
        random = any(((self._random[:, run] @ parities) & 1).any() for run in bits) or any(
            self._random[:, after].any() for after in self._watchers
        )
        if not random:  # Otherwise it is wrong whatever the signs, and simulating that is slow.
            self._sample_reference()
        self.suspects = self._suspects([self._flips[:, run] @ parities for run in bits])
        constants = np.array([bit.constant for bit in record], np.uint8)
        clean = not any(((self._reference[run] @ parities) & 1 ^ constants).any() for run in bits)
        clean &= not any(self._reference[after].any() for after in self._watchers)
        if clean and not random and not self.suspects:
            self.mode, self.container = "recorded", type(record)

    def runs(self, error: list[int], *, thorough: bool) -> Iterator[Iterator[Extracted]]:
        """For each shot, a run on the error and then a second run on what the first left.

        `thorough` takes enough shots to see a random bit, and leaves out no second run.
        """
        shots = _THOROUGH_SHOTS if thorough and self._may_be_random else 1
        for shot in range(shots):
            self._shot = shot if thorough else self._shot + 1
            yield self._twice(error, thorough)

    def parities(self, run: Extracted) -> list[list[int]]:
        """For each measurement of a run, the Paulis that flip it."""
        flips = self._flips[:, self._results[0]]
        if run.operations != self._operations[0]:
            flips = self._state.flips(as_circuit(run.operations), self._space.paulis)
        return gf2.row_lists(flips.T.tocsr())

    def simulator_after(self, error: list[int]) -> stim.TableauSimulator:
        """The state that `recover` meets, ancillas included."""
        simulator = self._state.simulator([self._space.paulis[i] for i in error], self._shot)
        self._run_live(simulator)
        return simulator

    def _extract(self, q: Qubits) -> Any:
        """A generator measures only as it is read, so it is read to its end here."""
        return replenish(self._function(q))[1]

    def _record(self) -> tuple[list[Operation], int, Sequence[Outcome]] | None:
        """None unless `extract` does the same twice, and agrees with a run on real bits."""
        with contextlib.suppress(Inspected, Exception):
            (q, record), (again, second) = self._run_symbolic(), self._run_symbolic()
            count = len(q.current_measurement_record())
            real = Qubits(self._state.places, Playback([True] * count))
            values = self._extract(real)
            parities = [[(bit.results, bit.constant) for bit in run] for run in (record, second)]
            if (
                type(record) in (list, tuple)
                and record is not second
                and len(record) == self._space.num_checks
                and q.operations == again.operations == real.operations
                and parities[0] == parities[1]
                and values == type(record)(len(bits) % 2 != flip for bits, flip in parities[0])
                and all(type(value) is bool for value in values)
            ):
                return q.operations, count, record
        return None

    def _run_symbolic(self) -> tuple[Qubits, Any]:
        numbers = iter(range(1 << 62))
        q = Qubits(
            self._state.places,
            lambda _, count: [Outcome(frozenset([next(numbers)])) for _ in range(count)],
        )
        return q, self._extract(q)

    def _clean_run(self) -> tuple[list[list[Operation]], list[int], list[bool]]:
        simulator = self._state.simulator([], 0)
        operations, counts, results = [], [], []
        for _ in range(2):
            q = self._run_live(simulator)[0]
            violated = self._state.violated(simulator)
            operations.append(q.operations)
            counts.append(len(q.current_measurement_record()))
            results += q.current_measurement_record()
            results += [watcher in violated for watcher in range(self._state.num_watchers)]
        return operations, counts, results

    def _analyse(
        self, operations: list[list[Operation]], counts: list[int], reference: list[bool] | None
    ) -> None:
        """Lays out the results of: a run, the watchers, a second run, the watchers."""
        state, self._operations = self._state, operations
        first = as_circuit(operations[0])
        second = first if operations[1] == operations[0] else as_circuit(operations[1])
        self._circuit = first + state.watch + second + state.watch
        edges = np.cumsum([0, counts[0], state.num_watchers, counts[1], state.num_watchers])
        parts = [slice(*edges[part : part + 2].tolist()) for part in range(4)]
        self._results, self._watchers = parts[::2], parts[1::2]
        self._flips = state.flips(self._circuit, self._space.paulis)
        self._random = state.randomness(self._circuit)
        self._may_be_random = bool(self._random.any())
        self._reference = np.array(reference or np.zeros(edges[-1]), np.uint8)

    def _sample_reference(self) -> None:
        simulator = self._state.simulator([], 0)
        simulator.do(self._circuit)
        self._reference[:] = simulator.current_measurement_record()[-len(self._reference) :]

    def _suspects(self, records: list[sp.csr_array]) -> list[int]:
        space = self._space
        pairs = [(self._flips[:, after], space.symptoms) for after in self._watchers]
        pairs += [(record, space.data_model.detectors) for record in records]
        wrong = sum(np.diff(gf2.modulo_two(actual + right).indptr) for actual, right in pairs)
        suspects: list[int] = np.flatnonzero(wrong).tolist()
        return suspects

    def _twice(self, error: list[int], thorough: bool) -> Iterator[Extracted]:
        symptom = self._space.symptom(self._space.paulis[index] for index in error)
        done = 0
        if self.mode != "live":
            values = self._values(error)
            first, second = (values[part] for part in self._results)
            same = not thorough and np.array_equal(first, second)
            for run, results in enumerate((first, second)):
                disturbed = set(np.flatnonzero(values[self._watchers[run]]).tolist()) ^ symptom
                if run and same and not disturbed and self._operations[0] == self._operations[1]:
                    return
                measured = results.astype(bool).tolist()
                played = self._play(measured, self._operations[run])
                if played is None:
                    self.mode = "live"
                    break
                done += 1
                yield Extracted(played[0], measured, disturbed, self._operations[run])
            else:
                return
        simulator = self._state.simulator([self._space.paulis[i] for i in error], self._shot)
        for run in range(2):
            q, record = self._run_live(simulator)
            disturbed = self._state.violated(simulator) ^ symptom
            if run >= done:
                yield Extracted(record, q.current_measurement_record(), disturbed, q.operations)

    def _values(self, error: list[int]) -> NDArray[np.uint8]:
        values: NDArray[np.uint8] = self._reference ^ self._random[self._shot % RANDOM_SHOTS]
        for index in error:
            values[row_indices(self._flips, index)] ^= 1
        return values

    def _play(self, measured: list[bool], operations: list[Operation]) -> tuple[Any] | None:
        """None if `extract` left the recorded circuit, from where on the results were wrong."""
        q = Qubits(self._state.places, Playback(measured))
        try:
            record = self._extract(q)
        except Inspected:
            return None
        except Exception:
            if q.operations == operations[: len(q.operations)]:
                raise
            return None
        return (record,) if q.operations == operations else None

    def _run_live(self, simulator: stim.TableauSimulator) -> tuple[Qubits, Any]:
        live = Live(simulator)
        q = Qubits(self._state.places, live)
        record = self._extract(q)
        live.catch_up(q)
        return q, record
