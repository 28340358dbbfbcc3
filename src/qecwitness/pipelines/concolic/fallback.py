"""The strategy that needs no symbols. It has `prober` search, and proposes what failed there."""

import math
import tempfile
import time
from collections import deque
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
_PATIENCE_SECONDS, _START_SECONDS = 1.5, 5.0
_MOST_PROPOSED = 16  # in one turn. A bug that is easy to meet fails on most probes.
_MOST_DEATHS = 2


class Operands(Strategy):
    """Its probes count as replays. They run rewritten code, so they only ever propose."""

    name = "operands"

    def __init__(self, subject: "PipelineSubject", seconds: float) -> None:
        self._subject, self._seconds_left = subject, seconds
        atoms = subject.space.num_atoms
        self._promise = min(subject.promise, atoms)
        faults = sum(math.comb(atoms, weight) for weight in range(min(self._promise, 14) + 1))
        self.exhausted = not subject.tracer or self._promise < 2 or faults <= _FEWEST_FAULTS
        self._running: Path | None = None
        self._failing: deque[Fault] = deque(maxlen=_MOST_PROPOSED)
        self._deaths, self._is_started = 0, False

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        runs = int(min(_PROBES_PER_TURN, self.budget_left / 4))
        self.exhausted = runs < _FEWEST_PROBES
        goal = self.own_replays + runs
        while self.own_replays < goal and not self.exhausted:
            started = time.monotonic()
            is_urgent = self._probe(goal - self.own_replays)
            self._seconds_left -= time.monotonic() - started
            self.exhausted |= self._seconds_left <= 0 or self._deaths >= _MOST_DEATHS
            if is_urgent:
                break
        batch = [self._failing.pop() for _ in range(min(size, len(self._failing)))]
        return stack_faults(batch) if batch else None

    def _probe(self, runs: int) -> bool:
        """Whether it met something new."""
        subject = self._subject
        if self._running is None:
            folder = subject.resources.enter_context(tempfile.TemporaryDirectory())
            self._running = Path(folder, "running")
            self._running.write_bytes(bytes(4 * (self._promise + 1)))
        seed = subject.options.seed + self._deaths
        search = {"promise": self._promise, "seed": seed, "running": str(self._running)}
        deadline = _PATIENCE_SECONDS if self._is_started else _START_SECONDS
        try:
            assert subject.tracer
            reply = subject.tracer.result().study(
                "probe", deadline, search=search, runs=runs, seconds=_SLICE_SECONDS
            )
        except (QecWitnessError, RuntimeError):
            weight, *atoms = np.fromfile(self._running, np.int32).tolist()
            self._failing.append(tuple(atoms[:weight]))
            self._deaths, self._is_started = self._deaths + 1, False
            return True
        self._is_started, self.exhausted = True, reply["finished"]
        self.own_replays += reply["runs"]
        self._failing += map(tuple, reply["failing"])
        return bool(reply["is_new"])
