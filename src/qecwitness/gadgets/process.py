"""Names a gadget, and drives it in a process of its own."""

import os
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qecwitness.errors import MissingExtraError
from qecwitness.pipelines.process import ControlProcess, control_program
from qecwitness.workers.endings import Ending
from qecwitness.workers.program import Program

QASM_SUFFIXES = (".qasm", ".qasm2", ".qasm3")


def program_of(target: Any, python: Any = None) -> Program:
    """Also takes an OpenQASM file, and a Qiskit circuit."""
    path = os.fspath(target) if isinstance(target, str | os.PathLike) else ""
    is_circuit = isinstance(target, getattr(sys.modules.get("qiskit"), "QuantumCircuit", ()))
    if not (is_circuit or path.lower().endswith(QASM_SUFFIXES)):
        return control_program(target, python)
    try:
        from qecwitness.gadgets.qasm import gadget_of
    except ModuleNotFoundError as error:
        raise MissingExtraError("qasm", error.name) from None
    program = control_program(gadget_of(target), python)
    return replace(program, label=path or "circuit", name=os.path.abspath(path) if path else None)


@dataclass(frozen=True)
class Outline:
    """All that is known of a gadget outside its own process. `place` is where `run` is defined."""

    checks: list[str]
    num_qubits: int
    max_weight: int | None
    prepares: bool
    place: tuple[str, int]


class GadgetProcess(ControlProcess):
    """It has an `outline` once it has started. A wrong definition raises `InputError`."""

    handler = "qecwitness.gadgets.handler:GadgetHandler"
    outline: Outline

    def __init__(self, program: Program, memory_gb: float | None, strict: bool) -> None:
        super().__init__(program, memory_gb)
        self._strict = strict

    def run(self, method: str, deadline: float, **arguments: Any) -> Any:
        try:
            return self.call(method, deadline=deadline, **arguments)
        except Ending as error:
            if not (
                error.fatal or error.out_of_memory
            ):  # the gadget's own are caught where it runs
                raise RuntimeError(f"{method} {error.message}\n{error.log}") from None
            error.stage = "gadget"
            raise

    def last_fault(self) -> list[int]:
        """That of a watched survey which died."""
        return [int(number) for number in np.fromfile(self._progress, np.int64)]

    def _import(self, deadline: float) -> None:
        self.outline = Outline(**self._load(deadline, strict=self._strict))
