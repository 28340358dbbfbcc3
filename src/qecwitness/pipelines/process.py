"""Names a pipeline, and drives it in a worker process."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import psutil
from numpy.typing import NDArray

from qecwitness.errors import InputError, QecWitnessError
from qecwitness.model.faults import Fault, Faults, Packed
from qecwitness.pipelines.cycles import FUNCTIONS, STAGES, Divergence, RepairPath
from qecwitness.pipelines.definition import Pipeline
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.workers.endings import Ending, SlowLoad, Unloadable
from qecwitness.workers.pickling import own_modules, pickled
from qecwitness.workers.process import Closed, WorkerProcess

_HANDLER = "qecwitness.pipelines.handler:PipelineHandler"
_LOAD_SECONDS = 120.0
# Studying `extract` is our work, and grows with the code, so it is added to the user's deadline.
_STUDY_SECONDS_PER_QUBIT = 0.004


@dataclass(frozen=True)
class PipelineSpec:
    """Which pipeline to run.

    Attributes:
        label: what reports call it.
        name: `file.py:name`, to load it from any folder; None for an object without such a name.
        pickled: the object itself, when the Python API was given one.
    """

    label: str
    name: str | None
    pickled: bytes | None = None
    python: str | None = None

    @classmethod
    def of(cls, pipeline: object, python: str | os.PathLike[str] | None = None) -> Self:
        program = None if python is None else os.fspath(python)
        if isinstance(pipeline, cls):
            return pipeline
        if isinstance(pipeline, Pipeline):
            name = _name_of(pipeline)
            sent = pickled(pipeline, pipeline.stages.values(), "The pipeline")
            return cls(os.path.basename(name or "pipeline"), name, sent, program)
        label = os.fspath(pipeline) if isinstance(pipeline, str | os.PathLike) else ""
        file, _, attribute = label.rpartition(":")
        if not file.lower().endswith(".py") or not attribute:
            raise InputError(f"{pipeline!r:.80} names no pipeline. Write file.py:name.")
        if not os.path.isfile(file):
            raise InputError(f"{label}: there is no file {file}. Check the path.")
        return cls(label, f"{os.path.abspath(file)}:{attribute}", None, program)


@dataclass(frozen=True)
class Definition:
    """All that is known of a pipeline outside its own process. A stage has a file and line."""

    space: FaultSpace
    checks: list[str]
    max_weight: int | None
    stages: dict[str, tuple[str, int]]


@dataclass
class Replayed:
    """The first `len(reached)` faults of a batch.

    Attributes:
        reached: for each fault, the flags DECIDED and RECOVERED.
        flips: for each fault, the logical operators that its decision flips.
        diverged: the paths that left the contract, by the fault's place in the batch.
        extraction: how `extract` is run, if there is one.
        container: the type of its record, if the recording proved it right.
        suspects: Paulis on which the recording predicts that `extract` goes wrong.
    """

    reached: NDArray[np.uint8]
    times: NDArray[np.float32]
    flips: Packed
    diverged: list[tuple[int, RepairPath]]
    extraction: str | None = None
    container: str | None = None
    suspects: list[int] = field(default_factory=list)


class Died(Exception):
    """The process crashed or hung on the fault at `index`. It restarts at the next call."""

    def __init__(self, index: int, divergence: Divergence) -> None:
        super().__init__(index, divergence)
        self.index, self.path = index, RepairPath(divergences=[divergence])


class PipelineProcess:
    """A pipeline in its own process. A wrong definition raises `InputError`."""

    def __init__(self, spec: PipelineSpec, memory_gb: float | None = None) -> None:
        self._spec, self._memory_gb = spec, memory_gb
        self._worker = self._spawn()
        self._definition: Definition | None = None
        self._loaded = self._closed = self._stale = False
        self._study_seconds = 0.0
        self._loading = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._worker.close()

    def prepare_tracing(self) -> None:
        """Works in the background. A failure is left for `trace` to run into again."""

        def load() -> None:
            with self._loading, suppress(QecWitnessError, Closed, Died, OSError, psutil.Error):
                self._call("prepare_tracing", _LOAD_SECONDS)

        threading.Thread(target=load, daemon=True).start()

    def load(self) -> Definition:
        """Makes the process ready, and restarts it if that was asked for."""
        with self._loading:
            return self._make_ready()

    def _make_ready(self) -> Definition:
        if self._stale and self._loaded and not self._worker.branch():
            self._worker.close()
            self._worker, self._loaded = self._spawn(), False
            if self._closed:
                self._worker.close()
                raise Closed
        self._stale = False
        if not self._loaded or self._definition is None:
            self._definition, self._loaded = self._load(), True
            self._worker.branch()
        return self._definition

    def restart(self) -> None:
        """The next call meets the pipeline as it was just after loading."""
        self._stale = True

    def replay(
        self, faults: Faults, *, seconds: float, deadline: float, thorough: bool = False
    ) -> Replayed:
        """Starts no fault after `seconds`, and gives the last one `deadline` more."""
        reply = self._call(
            "replay", seconds + deadline, faults=faults, seconds=seconds, thorough=thorough
        )
        paths = msgspec.convert(reply.pop("diverged"), list[tuple[int, RepairPath]])
        return Replayed(**reply, diverged=paths)

    def inspect(self, fault: Fault, deadline: float) -> RepairPath:
        return msgspec.convert(self._call("inspect", deadline, fault=fault), RepairPath)

    def own_lines(self, fault: Fault, others: Sequence[Fault], deadline: float) -> list[str]:
        lines: list[str] = self._call("own_lines", deadline, fault=fault, others=others)
        return lines

    def trace(self, fault: Fault, container: str | None, seconds: float) -> dict[str, Any]:
        traced: dict[str, Any] = self._call(
            "trace", 2 * seconds + 1, fault=fault, container=container, seconds=seconds
        )
        return traced

    def _spawn(self) -> WorkerProcess:
        return WorkerProcess(_HANDLER, python=self._spec.python, memory_gb=self._memory_gb)

    def _load(self) -> Definition:
        spec, self._progress = self._spec, Path(self._worker.scratch, "progress")
        self._progress.write_bytes(bytes(16))
        try:
            reply = self._worker.call(
                "load",
                "import",
                deadline=_LOAD_SECONDS,
                name=spec.name,
                pickled=spec.pickled and np.frombuffer(spec.pickled, np.uint8),
                paths=sys.path if spec.pickled else [],
                progress=str(self._progress),
            )
        except Unloadable as error:
            raise InputError(f"Cannot load {spec.label}: {error.why}.") from None
        except Ending as error:
            if error.kind == "hang":
                raise SlowLoad(spec.label, _LOAD_SECONDS, "import") from None
            raise InputError(
                f"Cannot load {spec.label}: the process {error.message}. Move work that "
                "is no part of the definition under `if __name__ == '__main__':`."
            ) from None
        definition = Definition(**reply | {"space": FaultSpace.from_data(reply["space"])})
        if "extract" in definition.stages:
            self._study_seconds = _STUDY_SECONDS_PER_QUBIT * definition.space.num_qubits
        return definition

    def _call(self, method: str, deadline: float, **arguments: Any) -> Any:
        self.load()
        try:
            return self._worker.call(method, deadline=deadline + self._study_seconds, **arguments)
        except Unloadable as error:
            raise InputError(f"{self._spec.label}: {error.why}.") from None
        except Ending as error:
            if not error.fatal:
                raise RuntimeError(f"{method} {error.message}\n{error.log}") from None
            self.restart()
            number, index = np.fromfile(self._progress, np.int64).tolist()
            stage = STAGES[number]
            divergence = Divergence("hang", stage, f"{FUNCTIONS[stage]} missed its deadline.")
            if error.kind == "crash":
                message = f"The process died in {FUNCTIONS[stage]} ({error.cause})."
                divergence = Divergence("crash", stage, message, error.cause)
            raise Died(index, divergence) from None


def _name_of(pipeline: Pipeline) -> str | None:
    for module in own_modules(pipeline.stages.values()):
        for name, value in vars(module).items():
            if value is pipeline and module.__name__ != "__main__":
                return f"{os.path.abspath(module.__file__)}:{name}"
    return None
