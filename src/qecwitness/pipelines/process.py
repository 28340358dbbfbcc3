"""Names a pipeline, and drives it in a process of its own."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from qecwitness.errors import InputError
from qecwitness.model.faults import Fault
from qecwitness.pipelines.cycles import STAGES
from qecwitness.pipelines.definition import Control
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.workers.endings import Ending, Unloadable
from qecwitness.workers.pickling import own_modules, pickled
from qecwitness.workers.program import Program, ProgramProcess, in_file

# Studying `extract` is our work, and grows with the code, so it is added to the user's deadline.
_STUDY_SECONDS_PER_QUBIT = 0.004


class OtherKind(InputError):
    """The name holds a gadget where a pipeline was expected, or the reverse."""

    def __str__(self) -> str:
        return f"{self.args[0]} is a {self.args[1]}."


def control_program(control: object, python: Any = None) -> Program:
    if isinstance(control, Program):
        return replace(control, python=python or control.python)
    if isinstance(control, Control):
        name = _name_of(control)
        sent = pickled(control, control.stages.values(), f"The {control.kind}")
        return Program(os.path.basename(name or control.kind), name, python, sent)
    label = os.fspath(control) if isinstance(control, str | os.PathLike) else ""
    if not (name := in_file(label)):
        raise InputError(f"{control!r:.80} names no pipeline or gadget. Write file.py:name.")
    return Program(label, name, python)


class ControlProcess(ProgramProcess):
    """Its handler keeps a file up to date with what is running, to be read if that dies."""

    def _load(self, deadline: float, **arguments: Any) -> Any:
        self._progress = Path(self._worker.scratch, "progress")
        self._progress.write_bytes(bytes(16))
        arguments |= self._whereabouts()
        reply = self.call(
            "load", "import", deadline=deadline, progress=str(self._progress), **arguments
        )
        if "other" in reply:
            raise OtherKind(self.program.label, reply["other"])
        return reply

    def _refusal(self, error: Unloadable) -> str:
        return f"{'' if self.imported else 'Cannot load '}{self.program.label}: {error.why}."


@dataclass(frozen=True)
class Definition:
    """All that is known of a pipeline outside its own process. A stage has a file and line."""

    space: FaultSpace
    checks: list[str]
    max_weight: int | None
    stages: dict[str, tuple[str, int]]


class PipelineProcess(ControlProcess):
    """It has a `definition` once it has started. A wrong one raises `InputError`."""

    handler = "qecwitness.pipelines.handler:PipelineHandler"
    definition: Definition

    def run(self, method: str, deadline: float, **arguments: Any) -> Any:
        """Calls a method that runs stages. If they die, the `Ending` says in which, and on what."""
        qubits = self.definition.space.num_qubits * ("extract" in self.definition.stages)
        try:
            return self.call(
                method, deadline=deadline + _STUDY_SECONDS_PER_QUBIT * qubits, **arguments
            )
        except Ending as error:
            if not error.fatal:  # the stages' own exceptions are caught where they run
                raise RuntimeError(f"{method} {error.message}\n{error.log}") from None
            stage, error.shot = np.fromfile(self._progress, np.int64).tolist()
            error.stage = STAGES[stage]
            raise

    def trace(self, fault: Fault, container: str | None, seconds: float) -> dict[str, Any]:
        arguments = {"fault": fault, "container": container, "seconds": seconds}
        return self.study("trace", 2 * seconds + 1, **arguments)

    def study(self, method: str, deadline: float, **arguments: Any) -> dict[str, Any]:
        """Nothing else restarts a process that is traced, so this does."""
        try:
            return dict(self.run(method, deadline, **arguments))
        except Ending:
            self.restart()
            raise

    def _import(self, deadline: float) -> None:
        reply = self._load(deadline)
        self.definition = Definition(**reply | {"space": FaultSpace.from_data(reply["space"])})


def _name_of(pipeline: Control) -> str | None:
    for module in own_modules(pipeline.stages.values()):
        for name, value in vars(module).items():
            if value is pipeline and module.__name__ != "__main__":
                return f"{os.path.abspath(module.__file__)}:{name}"
    return None
