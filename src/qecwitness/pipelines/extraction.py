"""Spares `extract` the simulator, where it can be shown to do the same in every round and cycle.

- *Recorded*: it returns parities of its measurements and never looks at them. One symbolic run
  shows what it does on every fault. If that is right, it need not run again.
- *Played back*: its gates are fixed. It runs on real bits, worked out from the recorded circuit.
- *Live*: there is no shortcut, so it runs on a `Device`.

A shortcut needs each call to be independent of the calls before. They could reach it in four ways,
and each is ruled out: the measurement record, the qubit count, Python state, and the ancillas.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np
import scipy.sparse as sp
import stim
from numpy.typing import NDArray

from qecwitness.model import gf2
from qecwitness.model.codes import Pairs
from qecwitness.model.sparse import row_indices
from qecwitness.pipelines.contract import replenish
from qecwitness.pipelines.definition import Pipeline
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.qubits import Measure, Places, Qubits, as_circuit, as_paulis
from qecwitness.pipelines.states import RANDOM_SHOTS, CodeState, Device, results_of
from qecwitness.tracing.snapshot import Snapshot

Mode = Literal["recorded", "played back", "live"]


@dataclass
class Extracted:
    """One run of `extract`. `disturbed` lists the checks and logical operators that it changed."""

    record: Any
    measured: list[bool]
    disturbed: set[int]


class NoShortcut(BaseException):
    """The code needs more than a shortcut knows. No `except Exception` swallows this."""


def no_shortcut(*_: object) -> NoReturn:
    raise NoShortcut


class SymbolicResult:
    """The parity of some measurements, and of a constant."""

    def __init__(self, results: frozenset[int], constant: bool = False) -> None:
        self.results, self.constant = results, constant

    def __xor__(self, other: object) -> "SymbolicResult":
        if isinstance(other, SymbolicResult):
            return SymbolicResult(self.results ^ other.results, self.constant ^ other.constant)
        if isinstance(other, bool):
            return SymbolicResult(self.results, self.constant ^ other)
        raise NoShortcut

    __rxor__ = __ne__ = __xor__  # type: ignore[assignment]
    __bool__ = __eq__ = __hash__ = __index__ = __repr__ = __format__ = __array__ = no_shortcut


class RecordTail:
    """The end of a measurement record of unknown length. It can be read only from its end."""

    def __init__(self, results: list[Any]) -> None:
        self._results = results

    def __getitem__(self, key: Any) -> Any:
        ends, step = [key], 1
        if isinstance(key, slice):
            ends, step = [key.start, -1 if key.stop is None else key.stop], key.step or 1
        if step < 0 or not all(end is not None and -len(self._results) <= end < 0 for end in ends):
            raise NoShortcut
        return self._results[key]

    __len__ = __iter__ = __eq__ = __hash__ = __repr__ = __array__ = no_shortcut


class DetachedQubits(Qubits):
    """A `q` for one call, which does not know what was measured before that call."""

    __slots__ = ()

    def current_measurement_record(self) -> Any:
        return RecordTail(super().current_measurement_record() or no_shortcut())

    def _look_back(self, steps: int) -> None:
        if steps > len(self._record):
            raise NoShortcut


class UncountedQubits(DetachedQubits):
    """It does not know the qubit count either."""

    __slots__ = ()
    num_qubits = property(no_shortcut)


def playback(values: Iterable[Any]) -> Measure:
    """Hands out measurement results that are known in advance. Past them there is no shortcut."""
    remaining = itertools.chain(values, iter(no_shortcut, None))
    return lambda _, count: [*itertools.islice(remaining, count)]


def paulis_applied(recover: Callable[[Qubits], Any], places: Places) -> Pairs:
    """Raises `NoShortcut` unless Paulis on the data are all that the next cycle can see of it."""
    q, num_qubits = DetachedQubits(places, no_shortcut), places.num_qubits
    recover(q)
    pairs = as_paulis(q.operations, places.data)
    return no_shortcut() if pairs is None or places.num_qubits != num_qubits else pairs


class Extractor:
    """Studies a pipeline's `extract`. If it ends up live, `extract` may have kept state from that.

    Attributes:
        places: its qubits, as each call leaves them.
        container: list or tuple, while the recording proves `extract` right on every fault.
        suspects: the Paulis on which the recording predicts that it goes wrong.
        is_random: whether a result that it looks at can be random.
    """

    def __init__(self, pipeline: Pipeline, state: CodeState, space: FaultSpace) -> None:
        self._function: Any = pipeline.extract
        self._state, self._space, self._shot = state, space, 0
        self.mode: Mode = "live"
        self.container: type | None = None
        self.suspects: list[int] = []
        self.is_random, self.places = False, state.places()
        self._qubits = DetachedQubits
        self._memory = start = Snapshot([pipeline.extract])
        if not start.complete:
            return
        # Whatever `extract` raises here, it raises again on the device, where that is judged.
        bits = None
        if not start.tests_identity():
            with contextlib.suppress(BaseException):
                bits = self._record()
        if bits is not None:
            self._analyse(bits, None)
        else:
            start.restore()
            # Without parities to compare, nothing may let the code tell the first call from others.
            self._memory, self._qubits, reference = start, UncountedQubits, None
            with contextlib.suppress(BaseException):
                reference = self._run_clean()
            if reference is not None:
                self._analyse(None, reference)
        if self.container:
            self._memory.keep_shared([pipeline.read, pipeline.decode, pipeline.recover])

    def check_unchanged(self) -> None:
        """Raises `NoShortcut` once some stage has changed Python state that `extract` can read."""
        if self._memory.changed():
            raise NoShortcut

    def give_up(self) -> None:
        self.mode, self.container = "live", None

    def _run(self, q: Qubits) -> Any:
        """A generator measures only as it is read, so it is read to its end here."""
        return replenish(self._function(q))[1]

    def play(self, error: list[int], symptom: set[int]) -> Extracted:
        """Raises `NoShortcut` if `extract` leaves the recorded circuit."""
        self._shot += 1
        values = self._reference ^ self._random[self._shot % RANDOM_SHOTS]
        for index in error:
            values[row_indices(self._flips, index)] ^= 1
        measured = values[: self._count].astype(bool).tolist()
        violated = set(np.flatnonzero(values[self._watchers]).tolist())
        return Extracted(self._repeat(measured), measured, violated ^ symptom)

    def _repeat(self, results: Sequence[Any]) -> Any:
        """Calls `extract` after the first call, which it has to copy."""
        q, num_qubits = self._qubits(self.places, playback(results)), self.places.num_qubits
        try:
            record = self._run(q)
        except Exception:  # Only a real `q` shows whether that is the fault of the code.
            raise NoShortcut from None
        if q.operations != self._operations or self.places.num_qubits != num_qubits:
            raise NoShortcut
        return record

    def _record(self) -> Sequence[SymbolicResult] | None:
        """None unless a second call returns the same parities, and real bits give their values."""
        numbers = itertools.count()
        symbols = (SymbolicResult(frozenset([number])) for number in numbers)
        q = DetachedQubits(self._state.places(), playback(symbols))
        record = self._run(q)
        if type(record) not in (list, tuple) or len(record) != self._space.num_checks:
            return None
        count, parities = next(numbers), [(set(bit.results), bit.constant) for bit in record]
        self.places, self._operations, self._count = q.places, q.operations, count
        if self._memory.changed():  # The first call alone may do that, to fill a cache, say.
            self._memory = Snapshot([self._function])
        # New numbers show a bit that was kept from the first call.
        second = self._repeat([SymbolicResult(frozenset([~number])) for number in range(count)])
        self.check_unchanged()
        values = self._repeat([True] * count)
        self.check_unchanged()
        agrees = (
            self._memory.complete
            and record is not second
            and parities == [({~number for number in bit.results}, bit.constant) for bit in second]
            and values == type(record)(len(bits) % 2 != flip for bits, flip in parities)
            and all(type(value) is bool for value in values)
        )
        return record if agrees else None

    def _run_clean(self) -> list[bool]:
        """The results of a fault-free call, and of `_afterwards`."""
        device = Device(self._state, 0)
        _, operations, measured = device.call(self._run)
        self.places, self._operations, self._count = device.q.places, operations, len(measured)
        self.check_unchanged()
        self._repeat(measured)
        self.check_unchanged()
        return measured + results_of(device.simulator, self._afterwards())

    def _afterwards(self) -> stim.Circuit:
        """Measures the watchers, and then the ancillas."""
        return self._state.watch + as_circuit([("M", tuple(self.places.ancillas))])

    def _analyse(self, bits: Sequence[SymbolicResult] | None, reference: list[bool] | None) -> None:
        """Chooses the mode, from the returned parities or else from a fault-free run."""
        state, space, count = self._state, self._space, self._count
        circuit = as_circuit(self._operations) + self._afterwards()
        self._watchers = slice(count, count + state.num_watchers)
        ancillas = slice(self._watchers.stop, None)
        flips = state.flips(circuit, space.paulis + [("X", a) for a in self.places.ancillas])
        self._flips, self._random = flips[: len(space.paulis)], state.randomness(circuit)
        # What matters of a call: the bits that its Python code can tell apart, then the watchers.
        seen = [{result} for result in range(self._watchers.stop)]
        if bits is not None:
            seen[:count] = (set(bit.results) for bit in bits)
        matters = gf2.matrix_of(seen, circuit.num_measurements).T
        effects = gf2.modulo_two(flips @ matters)
        self.is_random = bool(((self._random @ matters) & 1).any())
        # A random parity is wrong whatever the signs, and simulating that is slow.
        if reference is None and not self.is_random:
            reference = results_of(state.simulator(0), circuit)
        self._reference = np.array(reference or np.zeros(circuit.num_measurements), np.uint8)

        left = self._flips[:, ancillas]
        dirty = self._reference[ancillas] | self._random[:, ancillas].any(axis=0)
        dirty[left.indices] = 1
        needed = _needed(effects[len(space.paulis) :], flips[len(space.paulis) :, ancillas])
        right = space.symptoms
        if bits is not None:
            right = sp.hstack([space.data_model.detectors, right], format="csr")
        wrong = gf2.modulo_two(effects[: len(space.paulis), -right.shape[1] :] + right)
        suspects = np.diff(wrong.indptr) + np.diff(left[:, needed].indptr)
        self.suspects = np.flatnonzero(suspects).tolist()
        if dirty[needed].any():
            return
        self.mode = "played back"
        if bits is not None and not self.is_random and not self.suspects:
            constants = [bit.constant for bit in bits] + [False] * state.num_watchers
            if np.array_equal((self._reference @ matters) & 1, constants):
                self.mode, self.container = "recorded", type(bits)


def _needed(effects: sp.csr_array, spread: sp.csr_array) -> NDArray[np.intp]:
    """The ancillas that must be in 0 as a call starts.

    If each call leaves these in 0, then by induction every call acts as the first does.

    Args:
        effects: for each ancilla, the results that matter and that a 1 in it flips.
        spread: for each ancilla, those that a 1 in it flips by the end of the call.
    """
    needed = np.diff(effects.indptr) > 0
    while (more := (spread @ needed.astype(int) > 0) & ~needed).any():
        needed |= more
    return np.flatnonzero(needed)
