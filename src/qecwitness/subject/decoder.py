"""Names a decoder, and drives it in a worker process."""

import importlib.util
import inspect
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qecwitness.errors import InputError, QecWitnessError, UnsupportedModelError
from qecwitness.model.faults import Packed
from qecwitness.model.traces import Kind
from qecwitness.subject.pickling import pickled
from qecwitness.subject.process import Closed, Crashed, Hung, Raised, WorkerProcess

_FORMS = (
    "Name a sinter decoder such as pymatching, a trained policy's folder, or file.py:name or "
    "module:name of a sinter.Decoder or a make(dem) function."
)
_CHECKED_KINDS: dict[str, Kind] = {
    "NoDecision": "unhandled",
    "Malformed": "malformed",
    "InvalidCorrection": "invalid-correction",
}


@dataclass(frozen=True)
class DecoderSpec:
    """Which decoder to run, and under which Python.

    Attributes:
        label: what reports call it.
        name: what loads it from any folder; None for an object that has no importable name.
        pickled: the object itself, when the Python API was given one.
    """

    label: str
    name: str | None
    python: str | None = None
    pickled: bytes | None = None

    @classmethod
    def of(cls, decoder: object, python: str | os.PathLike[str] | None = None) -> "DecoderSpec":
        """From a name as the command line takes it, a `sinter.Decoder` or a `make(dem)`."""
        program = None if python is None else os.fspath(python)
        if program and os.sep in program:
            program = os.path.abspath(program)  # not resolved: a venv's Python is a link
        if isinstance(decoder, DecoderSpec):
            return replace(decoder, python=program or decoder.python)
        if isinstance(decoder, str | os.PathLike):
            return cls(os.fspath(decoder), _absolute_name(os.fspath(decoder)), program)
        label = getattr(decoder, "__qualname__", type(decoder).__qualname__)
        sent = pickled(decoder, [decoder], f"decoder={decoder!r}")
        return cls(label, _importable_name(decoder), program, sent)


def _absolute_name(name: str) -> str:
    place, colon, attribute = name.rpartition(":")
    if colon and place.lower().endswith(".py"):
        if not os.path.isfile(place):
            raise InputError(f"decoder={name!r}: there is no file {place}. Check the path.")
        return f"{os.path.abspath(place)}:{attribute}"
    if name.lower().endswith(".py"):
        raise InputError(f"decoder={name!r} names no object in the file. Write {name}:make.")
    # A bare name is a folder only if it holds a model, so ./pymatching/ hides no built-in.
    if os.path.isdir(name) and (os.sep in name or any(Path(name).glob("*config.json"))):
        return os.path.abspath(name)
    return name


def _importable_name(decoder: object) -> str | None:
    module, name = inspect.getmodule(decoder), getattr(decoder, "__qualname__", "")
    if module is None or getattr(module, name, None) is not decoder:
        return None
    file = getattr(module, "__file__", None)
    if module.__name__ == "__main__" or not file:
        return None
    return f"{module.__name__ if 'site-packages' in file else file}:{name}"


class Misbehaviour(QecWitnessError):
    """A call to the decoder gave no usable answer."""

    def __init__(self, kind: Kind, cause: str, message: str, log: str = "") -> None:
        super().__init__(kind, cause, message, log)
        self.kind, self.cause, self.message, self.log = kind, cause, message, log

    def __str__(self) -> str:
        return f"The decoder {self.message}."


class Answers(NamedTuple):
    """The reply to one batch. `discarded` and `mutated` list shots."""

    predictions: Packed
    discarded: NDArray[np.intp]
    mutated: NDArray[np.intp]


class DecoderProcess:
    """A decoder in its own process. Calls raise `Misbehaviour` when it goes wrong.

    Attributes:
        entry, calling: the decoder's form, once it has loaded and compiled; see docs/formats.md.
    """

    entry, calling = "make", "function"

    def __init__(self, spec: DecoderSpec, memory_gb: float | None = None) -> None:
        self.spec, self._memory_gb = spec, memory_gb
        self._worker = self._spawn()
        self._used = self._closed = False
        self._late_imports: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def restart(self, deadline: float = math.inf) -> None:
        """Gives a process that has imported the decoder and done nothing else."""
        if self._used:
            imports, self._late_imports = self._late_imports, []
            if self._worker.branch(imports):
                return
            self._worker.close()
            self._worker = self._spawn()
        if self._closed:
            self._worker.close()
            raise Closed
        self._used = True
        try:
            with _translating(deadline, "on import"):
                self._load(deadline)
        except BaseException:
            self._worker.close()
            raise
        self._worker.branch()

    def compile(self, dem_text: str, *, slot: int = 0, deadline: float = math.inf) -> None:
        """Compiles a model. Those in different slots stay alive side by side."""
        if not self._used:
            self.restart(deadline)
        with _translating(deadline, "while loading the model"):
            try:
                self.calling, imported = self._worker.call(
                    "compile",
                    deadline=deadline,
                    text=dem_text,
                    slot=slot,
                    scratch=self._worker.scratch,
                )
            except Raised as error:
                if "UnsupportedModelError" in error.types:
                    raise UnsupportedModelError(error.message) from None
                if {"NotADecoder", "ImportError", "QecWitnessError"} & {*error.types}:
                    raise self._unloadable(error) from None
                raise
        self._late_imports += imported

    def decode(self, shots: Packed, *, slot: int = 0, deadline: float = math.inf) -> Answers:
        with _translating(deadline, ""):
            try:
                reply = self._worker.call("decode", deadline=deadline, shots=shots, slot=slot)
            except Raised as error:
                if "ModuleNotFoundError" in error.types:
                    raise self._unloadable(error) from None
                raise
        return Answers(**reply)

    def predict(self, shots: Packed) -> Packed:
        """Only the predicted observable flips."""
        return self.decode(shots).predictions

    def shut_down(self, deadline: float) -> None:
        with _translating(deadline, "while shutting down"):
            self._worker.call("release", deadline=deadline)
            self._worker.shut_down(deadline)

    def close(self) -> None:
        self._closed = True
        self._worker.close()

    def _spawn(self) -> WorkerProcess:
        return WorkerProcess(
            ".decoders:DecoderHandler", python=self.spec.python, memory_gb=self._memory_gb
        )

    def _load(self, deadline: float) -> None:
        name = self.spec.name or ""
        arguments: dict[str, Any]
        if self.spec.pickled is not None:
            path = [] if self.spec.python else sys.path
            sent = np.frombuffer(self.spec.pickled, np.uint8)
            method, arguments = "load_pickled", {"pickled": sent, "path": path}
        elif ":" in name and not os.path.isdir(name):
            method, arguments = "load_named", {"name": name}
        elif "/" in name:
            method, arguments = "load_policy", {"name": name}
        else:
            sinter: Any = importlib.util.find_spec("sinter")
            folder = os.path.dirname(sinter.origin)
            method, arguments = "load_built_in", {"name": name, "sinter_folder": folder}
        try:
            self.entry = self._worker.call(method, deadline=deadline, **arguments)
        except Raised as error:
            raise self._unloadable(error) from None

    def _unloadable(self, error: Raised) -> InputError:
        remedy = _FORMS
        if "ImportError" in error.types:
            remedy = "Install what it needs, or give --python an environment that has it."
        elif "QecWitnessError" in error.types:
            return InputError(error.message)
        return InputError(f"decoder={self.spec.label!r} would not load: {error}. {remedy}")


@contextmanager
def _translating(deadline: float, when: str) -> Iterator[None]:
    """Restates the ways that a worker call fails as the verdict's kinds."""
    suffix = f" {when}" if when else ""
    try:
        yield
    except Crashed as error:
        cause = error.cause + suffix
        raise Misbehaviour("crash", cause, f"died{suffix} ({error.cause})", error.log) from None
    except Hung:
        raise Misbehaviour("hang", when, f"gave no answer in {deadline:.3g} s{suffix}") from None
    except Raised as error:
        if error.place.startswith("adapters.py") and error.types[0] in _CHECKED_KINDS:
            cause = re.sub(r"[\d(\[].*", "", error.message).strip()
            raise Misbehaviour(_CHECKED_KINDS[error.types[0]], cause, error.message) from None
        cause = f"{error.types[0]} at {error.place}{suffix}"
        raise Misbehaviour("unhandled", cause, f"raised {error}{suffix}".rstrip(".")) from None
