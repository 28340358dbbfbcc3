"""Feeds faults to a decoder in calls of about 0.1 s, and narrows down the calls that fail."""

import itertools
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from qecwitness.decoders.replayer import Script
from qecwitness.model.faults import Faults, Packed, as_fault, stack_faults
from qecwitness.search.subject import Session, Setup
from qecwitness.search.units import Unit
from qecwitness.workers.endings import Ending

_CALL_SECONDS = 0.1
_SPLIT = 32
_MOST_DEATHS = {"crash": 24, "hang": 5}
# Around the widths of bytes, words and vector registers, where batching code tends to slip.
_ODD_BATCHES = [1, 2, 3, 7, 8, 9, 31, 33, 63, 64, 65, 127, 129, 255, 256, 257, 1023, 1025]


class Pace:
    """How long the decoder's calls take, which sets their size and when one counts as stalled.

    A stall is only a suspicion: a hang is confirmed against the full deadline.
    """

    def __init__(self, deadline: float) -> None:
        self.patience = deadline / 3
        self.fastest_call, self._slowest_shot = math.inf, 0.0
        self.usual_shot = self._last_shot = 0.0  # the quicker of the last two calls' times per shot
        self._deadline, self._has_stalled = deadline, False
        self._per_shot: dict[str, float] = {}
        self._largest: dict[str, int] = {}

    def size(self, strategy: str, seconds_left: float) -> int:
        if strategy not in self._per_shot:
            return 1
        seconds = min(max(_CALL_SECONDS, self.fastest_call), seconds_left)
        if self._largest[strategy] == 1 and 2 * self._slowest_shot < seconds_left:
            return 2  # one shot does not tell a call's overhead from the time for each shot
        return max(1, int(min(seconds / self._per_shot[strategy], 8 * self._largest[strategy])))

    def stall_seconds(self, strategy: str, shots: int) -> float:
        per_shot = self._per_shot.get(strategy, max(self._per_shot.values(), default=0))
        overhead = self.fastest_call if self.fastest_call < math.inf else 0
        return self.patience + 3 * self._slowest_shot + 10 * (overhead + shots * per_shot)

    def first_wait(self, strategy: str) -> float:
        """Before anything is known, slow and hung look alike, so the whole deadline applies."""
        return self._deadline * (strategy not in self._per_shot and not self._has_stalled)

    def answered(self, strategy: str, shots: int, seconds: float) -> None:
        self.fastest_call = min(self.fastest_call, seconds)
        marginal = max(seconds - self.fastest_call, seconds / 20) / max(shots - 1, 1)
        self._slowest_shot = max(seconds if shots == 1 else 0, self._slowest_shot * 0.9)
        self.usual_shot, self._last_shot = min(seconds / shots, self._last_shot), seconds / shots
        self._per_shot[strategy] = max(marginal, self._per_shot.get(strategy, 0) / 8, 1e-9)
        self._largest[strategy] = max(shots, self._largest.get(strategy, 1))

    def stalled(self) -> None:
        """After one long wait, further ones would only use up the budget."""
        if not self._has_stalled:
            self.patience, self._has_stalled = self._deadline / 12, True

    def is_slow_on(self, session: Session, faults: Faults) -> bool:
        """A busy machine can delay any one call, so it takes three slow ones."""
        for _ in range(3):
            session.decode(faults, self.patience)
            if not self.is_slow(session.seconds):
                return False
        return True

    def is_slow(self, seconds: float) -> bool:
        """Whether a shot took well over what the quickest did."""
        return seconds > max(0.005, 5 * self.fastest_call)


@dataclass
class Fed:
    """What a decoder did with a unit. Masks have one entry per fault."""

    predictions: Packed
    answered: NDArray[np.bool_]
    discarded: NDArray[np.bool_]
    mutated: NDArray[np.bool_]
    failures: list[tuple[int, Ending, "Call"]] = field(default_factory=list)
    calls: list["Call"] = field(default_factory=list)
    too_slow: int = 0

    @property
    def failed(self) -> NDArray[np.bool_]:
        """The faults that ended in something other than a stall, which may be only slowness."""
        failed = np.zeros_like(self.answered)
        failed[[shot for shot, error, _ in self.failures if error.kind != "hang"]] = True
        return failed

    def script(self, shot: int) -> Script:
        """All that the process had been given when it answered this shot."""
        return next(c for c in self.calls if c.start <= shot < c.stop).script(shot)


@dataclass(frozen=True)
class Call:
    """Faults `start` to `stop` of a unit, which were call number `count` of `history`."""

    start: int
    stop: int
    history: list[Faults]
    count: int

    def script(self, shot: int) -> Script:
        return Script(tuple(self.history[: self.count]), shot - self.start)


class _GiveUp(Exception):
    pass


class Feeder:
    def __init__(self, setup: Setup, session: Session) -> None:
        self._setup, self._session = setup, session
        self.pace = Pace(setup.deadline)

    def feed(self, unit: Unit, seconds: float) -> Fed:
        """Raises `Ending` if the decoder cannot be started."""
        if not self._session.live:
            self._session.start()
        count = len(unit.faults)
        predictions = np.zeros(
            (count, (self._setup.target.model.num_observables + 7) // 8), np.uint8
        )
        self._unit, self._fed = unit, Fed(predictions, *np.zeros((3, count), bool))
        self._until, self._deaths = time.monotonic() + seconds, dict.fromkeys(_MOST_DEATHS, 0)
        # The empty fault says nothing about the time that the next ones will take.
        self._sort = unit.strategy if unit.faults.size else "empty"
        rng = np.random.default_rng(unit.seed)
        start, half = 0, unit.restart_after or (count // 2 if unit.rebatch else count)
        with suppress(_GiveUp):
            while start < count:
                size = self.pace.size(self._sort, self._until - time.monotonic())
                if unit.one_call:
                    size = count
                elif unit.restart_after and start == half:
                    if time.monotonic() + self._session.compile_seconds > self._until:
                        raise _GiveUp
                    self._session.live = False
                elif start >= half:
                    size = min(size, _ODD_BATCHES[rng.integers(len(_ODD_BATCHES))])
                stop = min(half if start < half else count, start + size)
                self._decode(start, stop)
                start = stop
        return self._fed

    def _decode(self, start: int, stop: int) -> bool:
        """Whether these faults, or some of them, failed."""
        session, fed, strategy = self._session, self._fed, self._sort
        spent = any(self._deaths[kind] >= most for kind, most in _MOST_DEATHS.items())
        shots = stop - start if self._unit.one_call else 1
        late = time.monotonic() + shots * self.pace.usual_shot > self._until
        if spent or (late and self._unit.index + start):
            raise _GiveUp
        try:
            first_wait = min(self.pace.first_wait(strategy), self._until - time.monotonic())
            deadline = max(self.pace.stall_seconds(strategy, stop - start), first_wait)
            if self._unit.thorough and stop - start == 1:
                deadline = max(deadline, self._setup.deadline)
            answers = session.decode(self._unit.faults[start:stop], deadline)
        except Ending as error:
            if error.before_any_input:
                raise
            self._narrow(error, Call(start, stop, session.history, len(session.history)))
            return True
        self.pace.answered(strategy, stop - start, session.seconds)
        fed.calls.append(Call(start, stop, session.history, len(session.history)))
        fed.predictions[start:stop], fed.answered[start:stop] = answers.predictions, True
        fed.discarded[start + answers.discarded] = fed.mutated[start + answers.mutated] = True
        return False

    def _narrow(self, error: Ending, call: Call) -> None:
        fed, shots = self._fed, call.stop - call.start
        if self._unit.one_call and (error.kind == "hang" or error.out_of_memory):
            raise _GiveUp  # a decoder may fairly need time and memory in proportion to its batch
        if error.kind in self._deaths:
            self._deaths[error.kind] += 1
        if error.kind == "hang":
            self.pace.stalled()
        if shots == 1:
            if error.kind == "hang" and self._slows_gradually(call.start):
                fed.too_slow += 1
                raise _GiveUp
            fed.failures.append((call.start, error, call))
            return
        # The whole call stands as the failure, unless a part of it fails in the same way.
        failures_before, started = len(fed.failures), time.monotonic()
        loading_before = self._session.loading_seconds
        try:
            cuts = np.unique(np.linspace(call.start, call.stop, _SPLIT + 1).astype(int)).tolist()
            for start, stop in itertools.pairwise(cuts):
                self._decode(start, stop)
        finally:
            busy = time.monotonic() - started - (self._session.loading_seconds - loading_before)
            merely_slow = error.kind == "hang" and (fed.too_slow or busy > self.pace.patience / 2)
            kinds = {failure.kind for _, failure, _ in fed.failures[failures_before:]}
            if error.kind not in kinds and not merely_slow:
                fed.failures.append((call.stop - 1, error, call))

    def _slows_gradually(self, shot: int) -> bool:
        """Past the promise, a decoder may take exponential time. A hang comes all at once."""
        fault = as_fault(self._unit.faults[shot])
        if self._setup.promises(fault):
            return False
        for weight in np.unique(np.geomspace(1, len(fault), 24).astype(int))[:-1]:
            if not len(part := self._setup.target.admit(stack_faults([fault[:weight]]))):
                continue
            try:
                if self.pace.is_slow_on(self._session, part):
                    return True
            except Ending:
                return False
        return False
