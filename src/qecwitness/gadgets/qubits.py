"""The `q` of a gadget. It notices when the code reads what a merged state no longer holds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from qecwitness.gadgets.steps import MOST_STEPS, Endless, OwnPlaces, fed_back
from qecwitness.pipelines.qubits import Measure, Qubits

SKIPPED = object()
"""Stands in the record for the results of calls that were not run."""

_UNKNOWN_RESULTS = 4096  # more than code looks back over


class History(NamedTuple):
    """What `q` remembers from call to call."""

    record: tuple[bool, ...]
    used: tuple[int, ...]
    num_qubits: int


class GadgetQubits(Qubits):
    """A gate that a result controls is written down as the Pauli that it applies, if any.

    Attributes:
        source: the file and line of the running statement, if the program is not Python.
        forgetful: called if the code needs a history that this `q` was not given.
    """

    __slots__ = ("_fed", "_turns", "forgetful", "source")

    def __init__(self, data: int, measure: Measure) -> None:
        super().__init__(OwnPlaces(data), measure)
        self.source: tuple[str, int] | None = None
        self.forgetful: Callable[..., NoReturn] | None = None
        self._fed, self._turns = False, 0

    @property
    def history(self) -> History | None:
        if self.forgetful:
            return None
        places = self.places
        return History(tuple(self._record), tuple(sorted(places.known)), places.num_qubits)

    def resume(self, history: History | None) -> None:
        self.operations.clear()
        self._turns = 0
        if history is None:
            self._record = [SKIPPED] if self.forgetful else []
        else:
            self._record, self.places.num_qubits = list(history.record), history.num_qubits
            self.places.known = dict(zip(history.used, history.used, strict=True))

    def current_measurement_record(self) -> Any:
        if self.forgetful is None:
            return list(self._record)
        known = self._record[::-1].index(SKIPPED)
        unknown = _Unknown(self.forgetful)
        start = len(self._record) - known
        return [unknown] * (_UNKNOWN_RESULTS + start) + self._record[start:]

    def set_num_qubits(self, new_num_qubits: int) -> None:
        self._need_history()
        super().set_num_qubits(new_num_qubits)

    @property
    def num_qubits(self) -> int:
        self._need_history()
        return self.places.num_qubits

    def gate(self, name: str, qubits: Sequence[int]) -> None:
        """For a program that is not Python, which names any gate as Stim does."""
        self._gate(name, qubits)

    def turn(self) -> None:
        """Such a program calls this at each turn of a loop, so that an endless one is noticed."""
        self._turns += 1
        if self._turns > MOST_STEPS:
            raise Endless

    def _need_history(self) -> None:
        if self.forgetful:
            self.forgetful()

    def _look_back(self, steps: int) -> None:
        if SKIPPED in self._record[-steps:]:
            self._need_history()
        super()._look_back(steps)

    def _place(self, target: Any) -> int | str:
        self._fed |= not isinstance(target, int)
        return super()._place(target)

    def _gate(self, name: str, targets: Sequence[Any]) -> None:
        super()._gate(name, targets)
        if self._fed:
            self._fed = False
            self.operations.extend(fed_back(self.operations.pop(), self._record))


class _Unknown:
    """A result that may be sliced away, and nothing else."""

    def __init__(self, used: Callable[..., NoReturn]) -> None:
        self._used = used

    def __bool__(self, *_: object) -> Any:
        self._used()

    __eq__ = __hash__ = __int__ = __index__ = __float__ = __repr__ = __format__ = __bool__
    __getattr__ = __xor__ = __rxor__ = __add__ = __radd__ = __or__ = __ror__ = __bool__
