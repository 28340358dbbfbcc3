"""Names a user's code, and keeps it loaded in a process that can be put back to its start."""

import math
import os
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from qecwitness.errors import InputError
from qecwitness.workers.endings import Phase, Unloadable
from qecwitness.workers.pickling import HELD
from qecwitness.workers.pool import Resident
from qecwitness.workers.process import Closed, WorkerProcess


@dataclass(frozen=True)
class Program:
    """Which code to run, and under which Python.

    Attributes:
        label: what reports call it.
        name: what loads it from any folder; None for an object that has no importable name.
        pickled: the object itself, when the Python API was given one.
        key: which one, where `name` is a dictionary or a function that returns one.
        folder, path: the caller's folder and `sys.path`, which a worker could not guess.
    """

    label: str
    name: str | None
    python: str | None = None
    pickled: bytes | None = None
    key: str | None = None
    folder: str = field(default_factory=os.getcwd)
    path: tuple[str, ...] = field(default_factory=lambda: tuple(sys.path))

    def __post_init__(self) -> None:
        if self.python is not None:
            python = os.fspath(self.python)
            # Not resolved: a virtual environment's Python is a link.
            object.__setattr__(
                self, "python", os.path.abspath(python) if os.sep in python else python
            )

    def __str__(self) -> str:
        return (self.name or self.label) + f" under {self.python}" * bool(self.python)

    @property
    def source(self) -> bytes:
        """What its file holds now, if it has one."""
        file = (self.name or "").rpartition(":")[0]
        return Path(file).read_bytes() if os.path.isfile(file) else b""


def in_file(name: str) -> str | None:
    """`file.py:name` with an absolute path; None for a name of any other form."""
    file, colon, attribute = name.rpartition(":")
    if not (colon and attribute and file.lower().endswith(".py")):
        return None
    if not os.path.isfile(file):
        raise InputError(f"{name}: there is no file {file}. Check the path.")
    return f"{os.path.abspath(file)}:{attribute}"


class ProgramProcess(Resident, ABC):
    """A program in its own process. Calls raise `Ending` when it goes wrong.

    Attributes:
        handler: the class that serves it there, as `module:Class`.
        imported: whether the last attempt to import it succeeded.
    """

    handler: ClassVar[str]

    def __init__(self, program: Program, memory_gb: float | None = None) -> None:
        self.program, self._memory_gb = program, memory_gb
        self._worker = self._spawn()
        self._used = self._closed = self.imported = False
        self._late_imports: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def restart(self, deadline: float = math.inf) -> None:
        """Gives a process that has imported the program and done nothing else."""
        if self._used:
            imports, self._late_imports = self._late_imports, []
            if self._worker.branch(imports):
                return
            self._worker.close()
            self._worker = self._spawn()
        self._used, self.imported = True, False
        try:
            if self._closed:
                raise Closed
            self._import(deadline)
        except BaseException:
            self._worker.close()
            raise
        self.imported = True
        self._worker.branch()

    def call(self, method: str, phase: Phase = "call", /, **arguments: Any) -> Any:
        try:
            return self._worker.call(method, phase, **arguments)
        except Unloadable as error:
            raise InputError(self._refusal(error)) from None

    def shut_down(self, deadline: float) -> None:
        self.call("release", "teardown", deadline=deadline)
        self._worker.shut_down(deadline)

    def close(self) -> None:
        self._closed = True
        self._worker.close()

    @abstractmethod
    def _import(self, deadline: float) -> None:
        """Has the handler load the program, by `_whereabouts`."""

    @abstractmethod
    def _refusal(self, error: Unloadable) -> str:
        """The error's message for the user, with the remedy."""

    def _whereabouts(self) -> dict[str, Any]:
        """The arguments of `load_program`."""
        program = self.program
        pickled = program.pickled and np.frombuffer(program.pickled, np.uint8)
        path = [] if program.python else program.path
        return {
            "name": program.name or "",
            "folder": program.folder,
            "pickled": pickled,
            "path": path,
        }

    def _spawn(self) -> WorkerProcess:
        python, inherit = self.program.python, self.program.pickled in HELD
        if python and inherit:
            raise InputError(
                f"{self.program.label} cannot be pickled, so it cannot be sent to {python}. "
                "Name it as 'file.py:name' instead."
            )
        return WorkerProcess(
            self.handler, python=python, memory_gb=self._memory_gb, inherit=inherit
        )
