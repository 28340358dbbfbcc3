"""Starts clean, then replays the faults on which the recording of `extract` goes wrong."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from qecwitness.model.faults import Faults, stack_faults
from qecwitness.search.pipelines.examiner import PipelineJob
from qecwitness.search.units import Outcome, Strategy, Unit
from qecwitness.subject.pipeline import PipelineProcess


class Concolic(Strategy):
    name = "concolic"
    lag = 0

    def __init__(self, tracer: PipelineProcess | None, job: PipelineJob, seconds: float) -> None:
        self.leading, self.traces = True, 0
        self.counts: Counter[str] = Counter()
        self.allowance: Callable[[], bool] = lambda: True
        self._suspects: list[int] | None = None

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        self._suspects = outcome.observed.last.suspects if outcome.observed.last else []

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        if self._suspects is None:
            return stack_faults([()])
        self.leading, self.exhausted = False, True
        return stack_faults([(atom,) for atom in self._suspects[:size]])

    def notes(self) -> list[str]:
        return []
