"""The strategy that needs no symbols. It has `prober` search, and proposes what stood out there."""

import math
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qecwitness.errors import QecWitnessError
from qecwitness.model.faults import Fault, Faults, stack_faults
from qecwitness.search.units import Strategy

if TYPE_CHECKING:
    from qecwitness.pipelines.subject import PipelineSubject

_FEWEST_FAULTS = 12_000  # A promise of fewer is sooner replayed than probed.
_PROBES_PER_TURN = 1000
_FEWEST_PROBES = 50  # A smaller budget is better spent on replays.
_SLICE_SECONDS = 0.25  # A turn is cut into calls, so that a probe that hangs is soon given up.
_DEADLINE_SECONDS = 2.5  # A call may also have to rewrite files.
_MOST_PROPOSED = 64  # in one turn. A bug that is easy to meet fails on most probes.
_MOST_DEATHS = 2


class Operands(Strategy):
    """Its probes count as replays. They run rewritten code, so they only ever propose.

    Args:
        seconds: gives the time that it may take in all.
    """

    name = "operands"
    share = 4.0

    def __init__(self, subject: "PipelineSubject", seconds: Callable[[], float]) -> None:
        self._subject, self._limit, self._seconds = subject, seconds, 0.0
        atoms = subject.space.num_atoms
        self._promise = min(subject.promise, atoms)
        faults = sum(math.comb(atoms, weight) for weight in range(min(self._promise, 14) + 1))
        self.exhausted = not subject.tracer or self._promise < 2 or faults <= _FEWEST_FAULTS
        self._running: Path | None = None
        self._notable: deque[Fault] = deque(maxlen=_MOST_PROPOSED)
        self._deaths = 0

    def notes(self) -> list[str]:
        stopped = "The search by operands stopped early, as its probes hung or crashed."
        return [stopped] * (self._deaths >= _MOST_DEATHS)

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        runs = int(min(_PROBES_PER_TURN, self.budget_left / 4))
        self.exhausted = runs < _FEWEST_PROBES
        goal = self.own_replays + runs
        is_urgent = False
        while self.own_replays < goal and not (self.exhausted or is_urgent):
            started = time.monotonic()
            is_urgent = self._probe(goal - self.own_replays)
            self._seconds += time.monotonic() - started
            self.exhausted |= self._seconds >= self._limit() or self._deaths >= _MOST_DEATHS
        batch = [*self._notable][-max(1, int(min(size, self.budget_left - runs)) - 1) :]
        self._notable.clear()
        # A probe starts with an empty frame, so one that failed also meets a fresh process.
        self.restart_after = len(batch) if is_urgent else 0
        batch += batch[-1:] * is_urgent
        return stack_faults(batch) if batch else None

    def _probe(self, runs: int) -> bool:
        """Whether it met a new failure."""
        subject = self._subject
        if self._running is None:
            folder = subject.resources.enter_context(tempfile.TemporaryDirectory())
            self._running = Path(folder, "running")
            self._running.write_bytes(bytes(4 * (self._promise + 1)))
        seed = subject.options.seed + self._deaths
        search = {"promise": self._promise, "seed": seed, "running": str(self._running)}
        try:
            assert subject.tracer
            reply = subject.tracer.result().study(
                "probe", _DEADLINE_SECONDS, search=search, runs=runs, seconds=_SLICE_SECONDS
            )
        except (QecWitnessError, RuntimeError):
            weight, *atoms = np.fromfile(self._running, np.int32).tolist()
            self._notable.append(tuple(atoms[:weight]))
            self._deaths += 1
            return True
        self.exhausted = reply["finished"]
        self.own_replays += reply["runs"]
        self._notable += map(tuple, reply["faults"])
        return bool(reply["failed"])
