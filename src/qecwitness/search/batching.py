"""Cuts a unit into calls that the subject can answer in time, and narrows down those that fail."""

import itertools
import time
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import Faults, as_fault, stack_faults
from qecwitness.search.calls import Calls
from qecwitness.search.replayer import Answers, Replayer
from qecwitness.search.units import Unit
from qecwitness.workers.endings import Ending

_SPLIT = 32  # wide, since each level of narrowing costs a restart or a stall
_MOST_DEATHS = {"crash": 24, "hang": 5}  # in one unit, so that other strategies get their turn
# Around the widths of bytes, words and vector registers, where batching code tends to slip.
_ODD_BATCHES = [1, 2, 3, 7, 8, 9, 31, 33, 63, 64, 65, 127, 129, 255, 256, 257, 1023, 1025]


class Batch(NamedTuple):
    """Faults `start` to `stop` of a unit, which were call number `number` of `history`."""

    start: int
    stop: int
    history: list[Faults]
    number: int

    def calls(self, shot: int) -> Calls:
        """All that the process had been given when it answered this shot."""
        return Calls(tuple(self.history[: self.number]), shot - self.start)


class _GiveUp(Exception):
    pass


class Replies:
    """What the subject did with a unit's faults within `seconds`.

    Making it raises `Ending` if the subject cannot be started.

    Attributes:
        answers: for the whole unit; zero where a fault was not `answered`.
        endings: each fault that ended otherwise, how, and in which call.
        too_slow: the heavy faults that were given up as merely slow.
    """

    def __init__(self, replayer: Replayer, unit: Unit, faults: Faults, seconds: float) -> None:
        self._replayer, self._pace, self._unit, self._faults = replayer, replayer.pace, unit, faults
        self.answers: Answers = {}
        self.answered = np.zeros(len(faults), bool)
        self.endings: list[tuple[int, Ending, Batch]] = []
        self.too_slow = 0
        self._batches: list[Batch] = []
        if not replayer.live:
            replayer.start()
        self._until, self._deaths = time.monotonic() + seconds, dict.fromkeys(_MOST_DEATHS, 0)
        # The empty fault says nothing about the time that the next ones will take.
        self._sort = unit.strategy if faults.size else "empty"
        with suppress(_GiveUp):
            self._call_in_turn()

    @property
    def concluded(self) -> NDArray[np.bool_]:
        """The faults with an answer or an ending. A stall is none, as it may be only slowness."""
        concluded = self.answered.copy()
        concluded[[shot for shot, error, _ in self.endings if error.kind != "hang"]] = True
        return concluded

    def reply(self, shot: int) -> dict[str, Any]:
        return {name: column[shot] for name, column in self.answers.items()}

    def calls(self, shot: int) -> Calls:
        return next(b for b in self._batches if b.start <= shot < b.stop).calls(shot)

    def _call_in_turn(self) -> None:
        unit, count, rng = self._unit, len(self._faults), np.random.default_rng(self._unit.seed)
        start, half = 0, unit.restart_after or (count // 2 if unit.rebatch else count)
        while start < count:
            size = self._pace.size(self._sort, self._until - time.monotonic())
            if unit.one_call:
                size = count
            elif unit.restart_after and start == half:
                if time.monotonic() + self._replayer.restart_seconds > self._until:
                    return
                self._replayer.live = False
            elif start >= half:
                size = min(size, _ODD_BATCHES[rng.integers(len(_ODD_BATCHES))])
            stop = min(half if start < half else count, count, start + size)
            self._call(start, stop)
            start = stop

    def _call(self, start: int, stop: int) -> None:
        replayer, pace, unit = self._replayer, self._pace, self._unit
        spent = any(self._deaths[kind] >= most for kind, most in _MOST_DEATHS.items())
        shots = stop - start if unit.one_call else 1
        late = time.monotonic() + shots * pace.usual_shot > self._until
        if spent or (late and unit.index + start):
            raise _GiveUp
        first_wait = min(pace.first_wait(self._sort), self._until - time.monotonic())
        deadline = max(pace.stall_seconds(self._sort, stop - start), first_wait)
        if unit.thorough and stop - start == 1:
            deadline = max(deadline, replayer.deadline)
        try:
            answers = replayer.call(self._faults[start:stop], deadline)
        except Ending as error:
            if error.before_any_input:
                raise
            self._narrow(error, Batch(start, stop, replayer.history, len(replayer.history)))
            return
        pace.answered(self._sort, stop - start, replayer.seconds)
        self._batches.append(Batch(start, stop, replayer.history, len(replayer.history)))
        self.answered[start:stop] = True
        for name, rows in answers.items():
            if name not in self.answers:
                self.answers[name] = np.zeros((len(self._faults), *rows.shape[1:]), rows.dtype)
            self.answers[name][start:stop] = rows

    def _narrow(self, error: Ending, batch: Batch) -> None:
        if self._unit.one_call and (error.kind == "hang" or error.out_of_memory):
            raise _GiveUp  # a decoder may fairly need time and memory in proportion to its batch
        if error.kind in self._deaths:
            self._deaths[error.kind] += 1
        if error.kind == "hang":
            self._pace.stalled()
        if batch.stop - batch.start == 1:
            if error.kind == "hang" and self._slows_gradually(batch.start):
                self.too_slow += 1
                raise _GiveUp
            self.endings.append((batch.start, error, batch))
            return
        # The whole call stands as the failure, unless a part of it fails in the same way.
        too_large = error.out_of_memory and self._pace.outgrew(self._sort, batch.stop - batch.start)
        known, started, loading = (
            len(self.endings),
            time.monotonic(),
            self._replayer.loading_seconds,
        )
        cuts, blamed = np.linspace(batch.start, batch.stop, _SPLIT + 1).astype(int), batch.stop - 1
        if error.shot is not None:
            blamed = batch.start + error.shot
            cuts = np.array([batch.start, blamed, blamed + 1, batch.stop])
        try:
            for start, stop in itertools.pairwise(np.unique(cuts).tolist()):
                self._call(start, stop)
        finally:
            busy = time.monotonic() - started - (self._replayer.loading_seconds - loading)
            merely_slow = error.kind == "hang" and (self.too_slow or busy > self._pace.patience / 2)
            narrowed = any(e.kind == error.kind for _, e, _ in self.endings[known:])
            if not (merely_slow or too_large or narrowed):
                self.endings.append((blamed, error, batch))

    def _slows_gradually(self, shot: int) -> bool:
        """Past the promise, a decoder may take exponential time. A hang comes all at once."""
        fault = as_fault(self._faults[shot])
        if self._replayer.subject.promises(fault):
            return False
        weights = np.unique(np.geomspace(1, len(fault), 24).astype(int))[:-1]
        with suppress(Ending):
            return any(self._replayer.is_slow_on(stack_faults([fault[:w]])) for w in weights)
        return False
