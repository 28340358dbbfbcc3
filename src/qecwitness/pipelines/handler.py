"""The worker's side of a pipeline: it loads the user's code, and replays or traces faults."""

import inspect
import os
import traceback
from typing import Any

import msgspec
import numpy as np

from qecwitness.errors import InputError
from qecwitness.model.faults import Faults
from qecwitness.pipelines.definition import Control, Pipeline
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.runner import Runner
from qecwitness.tracing.sources import quote, watch_lines
from qecwitness.workers.errors import Refusal
from qecwitness.workers.loading import is_users, load_program


class PipelineHandler:
    def load(self, progress: str, **where: Any) -> dict[str, Any]:
        """`progress` names a file of two integers, kept at the running stage and fault."""
        found = load_definition(**where)
        if not isinstance(found, Pipeline):
            return {"other": found.kind}
        self._pipeline, self._space = found, FaultSpace.of(found)
        self._progress: Any = np.memmap(progress, np.int64, "r+", shape=2).data
        self._runner = Runner(found, self._space, self._progress)
        self._tracer: Any = None
        self._prober: Any = None
        return {
            "space": self._space.to_data(),
            "checks": [found.code.check_text(check) for check in range(found.code.num_checks)],
            "max_weight": found.max_weight,
            "stages": {name: place_of(stage) for name, stage in found.stages.items()},
        }

    def replay(self, faults: Faults, thorough: bool) -> dict[str, Any]:
        checks, diverged = self._space.num_checks, []
        flips = np.zeros((len(faults), self._space.data_model.num_observables), bool)
        decided, recovered = np.zeros((2, len(faults)), bool)
        remembers = self._runner.watch_memory()
        for index, row in enumerate(faults.tolist()):
            self._progress[1] = index
            path = self._runner.run(tuple(atom for atom in row if atom >= 0), thorough=thorough)
            failure = path.failure
            if path.decision is not None and not (failure and failure.stage == "decoder"):
                decided[index], recovered[index] = True, not failure
                flips[index, [row - checks for row in path.decided if row >= checks]] = True
            if path.divergences:
                diverged.append([index, msgspec.to_builtins(path)])
        extractor = self._runner.extractor
        return {
            "flips": np.packbits(flips, axis=1, bitorder="little"),
            "decided": decided,
            "recovered": recovered,
            "diverged": diverged,
            "remembers": remembers(),
            "extraction": [
                extractor and extractor.mode,
                extractor and extractor.container and extractor.container.__name__,
                next(iter(extractor.suspects), None) if extractor else None,
            ],
        }

    def inspect(self, fault: list[int]) -> Any:
        self._progress[1] = 0
        return msgspec.to_builtins(self._runner.run(tuple(fault), detailed=True))

    def own_lines(self, fault: list[int], others: list[list[int]]) -> list[str]:
        """The lines that a failing fault runs, and none of the others that pass."""
        passed: set[tuple[str, int]] = set()
        with watch_lines() as failing:
            self._runner.run(tuple(fault))
        for other in others:
            with watch_lines() as lines:
                path = self._runner.run(tuple(other))
            if not path.divergences:
                passed.update(lines)
        return [quote(*line) for line in failing if line not in passed] if passed else []

    def prepare_tracing(self) -> None:
        """This rewrites the user's functions, so a process that traces never replays."""
        from qecwitness.pipelines.tracer import Tracer

        self._tracer = self._tracer or Tracer(self._pipeline, self._space, self._runner.state)

    def trace(self, fault: list[int], container: str | None, seconds: float) -> dict[str, Any]:
        self.prepare_tracing()
        traced: dict[str, Any] = self._tracer.trace(tuple(fault), container, seconds)
        return traced

    def probe(self, search: dict[str, Any], runs: int, seconds: float) -> Any:
        from qecwitness.pipelines.concolic.prober import Prober

        self.prepare_tracing()  # It has to see the stages' state as it was loaded.
        self._prober = self._prober or Prober(self._runner, self._space, **search)
        return self._prober.probe(runs, seconds)

    def release(self) -> None:
        vars(self).clear()


def load_definition(**where: Any) -> Any:
    """A pipeline or a gadget. Which one a file holds is known only once it has run."""
    try:
        found = load_program(**where)
    except SystemExit:
        raise
    except BaseException as error:
        raise Refusal(_why_not_loaded(error)) from None
    if not isinstance(found, Control):
        raise Refusal(
            f"its type is {type(found).__name__}, not Pipeline or Gadget. "
            "Name a variable that holds qecwitness.Pipeline(...) or qecwitness.Gadget(...)."
        )
    return found


def place_of(stage: Any) -> tuple[str, int]:
    code = getattr(inspect.unwrap(getattr(stage, "func", stage)), "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else ("", 0)


def _why_not_loaded(error: BaseException) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
    place = "".join(f"{os.path.basename(f.filename)}:{f.lineno}: " for f in frames[-1:])
    if isinstance(error, InputError):
        return f"{place}{error}"
    cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
    return f"{place}{cause}. Correct that, so that Python can load it."
