"""Names a decoder, and drives it in a worker process."""

import importlib.util
import inspect
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qecwitness.errors import InputError
from qecwitness.model.faults import Packed
from qecwitness.workers.endings import Unloadable
from qecwitness.workers.loading import is_users
from qecwitness.workers.pickling import pickled
from qecwitness.workers.process import Closed, WorkerProcess

_FORMS = (
    "Name a sinter decoder such as pymatching, a trained policy's folder, or file.py:name or "
    "module:name of a sinter.Decoder or a make(dem) function."
)


@dataclass(frozen=True)
class DecoderSpec:
    """Which decoder to run, and under which Python.

    Attributes:
        label: what reports call it.
        name: what loads it from any folder; None for an object that has no importable name.
        pickled: the object itself, when the Python API was given one.
        key: which one, where `name` is a dictionary of decoders or a function that returns one.
        folder: where a module is looked for, which a cluster's worker could not guess.
    """

    label: str
    name: str | None
    python: str | None = None
    pickled: bytes | None = None
    key: str | None = None
    folder: str = ""

    @classmethod
    def of(cls, decoder: object, python: str | os.PathLike[str] | None = None) -> "DecoderSpec":
        """From a name as the command line takes it, a `sinter.Decoder` or a `make(dem)`."""
        program = None if python is None else os.fspath(python)
        if program and os.sep in program:
            program = os.path.abspath(program)  # not resolved: a venv's Python is a link
        if isinstance(decoder, DecoderSpec):
            return replace(decoder, python=program or decoder.python)
        if isinstance(decoder, str | os.PathLike):
            label = name = os.fspath(decoder)
            if keyed := re.fullmatch(r"(.+:[\w.]+)\[(.*)]", label):
                name = keyed[1]
            key = keyed[2] if keyed else None
            return cls(label, _absolute_name(name), program, key=key, folder=os.getcwd())
        label = getattr(decoder, "__qualname__", type(decoder).__qualname__)
        sent = pickled(decoder, [decoder], f"decoder={decoder!r}")
        return cls(label, _importable_name(decoder), program, sent)

    @classmethod
    def several(
        cls, decoders: object, python: str | os.PathLike[str] | None
    ) -> "list[DecoderSpec]":
        """From one decoder, a list of them, or a dictionary whose keys label them."""
        if isinstance(decoders, Mapping):
            return [replace(cls.of(d, python), label=str(key)) for key, d in decoders.items()]
        if isinstance(decoders, Iterable) and not isinstance(decoders, str):
            return [cls.of(decoder, python) for decoder in decoders]
        return [cls.of(decoders, python)]


class SeveralDecoders(InputError):
    """One decoder was wanted, and the name stands for a dictionary of them."""

    def __init__(self, specs: list[DecoderSpec]) -> None:
        super().__init__(specs)
        self.specs = specs

    def came_from(self, decoder: object) -> bool:
        """As against from the reference, say."""
        return (
            isinstance(decoder, DecoderSpec)
            and self.specs[0].name == decoder.name
            and not decoder.key
        )

    def __str__(self) -> str:
        labels = ", ".join(repr(spec.label) for spec in self.specs)
        return f"That names several decoders. Choose one of {labels}."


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
    return f"{module.__name__ if not is_users(file) else file}:{name}"


class Answers(NamedTuple):
    """The reply to one batch. `discarded` and `mutated` list shots."""

    predictions: Packed
    discarded: NDArray[np.intp]
    mutated: NDArray[np.intp]


class DecoderProcess:
    """A decoder in its own process. Calls raise `Ending` when it goes wrong.

    Attributes:
        entry, calling: the decoder's form, once it has loaded and compiled; see docs/formats.md.
    """

    entry, calling = "make", "function"

    def __init__(self, spec: DecoderSpec, memory_gb: float | None = None) -> None:
        self.spec, self._memory_gb = spec, memory_gb
        self._worker = self._spawn()
        self._used = self._closed = self.imported = False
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
        self._used, self.imported = True, False
        try:
            with self._naming_the_decoder():
                self._load(deadline)
        except BaseException:
            self._worker.close()
            raise
        self.imported = True
        self._worker.branch()

    def compile(self, dem_text: str, *, slot: int = 0, deadline: float = math.inf) -> None:
        """Compiles a model. Those in different slots stay alive side by side."""
        if not self._used:
            self.restart(deadline)
        with self._naming_the_decoder():
            self.calling, imported = self._worker.call(
                "compile",
                "load",
                deadline=deadline,
                text=dem_text,
                slot=slot,
                scratch=self._worker.scratch,
            )
        self._late_imports += imported

    def decode(self, shots: Packed, *, slot: int = 0, deadline: float = math.inf) -> Answers:
        with self._naming_the_decoder():
            return Answers(**self._worker.call("decode", deadline=deadline, shots=shots, slot=slot))

    def predict(self, shots: Packed) -> Packed:
        """Only the predicted observable flips."""
        return self.decode(shots).predictions

    def shut_down(self, deadline: float) -> None:
        self._worker.call("release", "teardown", deadline=deadline)
        self._worker.shut_down(deadline)

    def close(self) -> None:
        self._closed = True
        self._worker.close()

    def _spawn(self) -> WorkerProcess:
        return WorkerProcess(
            "_qecwitness.decoders.handler:DecoderHandler",
            python=self.spec.python,
            memory_gb=self._memory_gb,
        )

    def _load(self, deadline: float) -> None:
        spec, name = self.spec, self.spec.name or ""
        where: dict[str, Any]
        if spec.pickled is not None:
            sent = np.frombuffer(spec.pickled, np.uint8)
            where = {"form": "pickled", "pickled": sent, "path": [] if spec.python else sys.path}
        elif ":" in name and not os.path.isdir(name):
            where = {"form": "named", "spec": name, "folder": spec.folder}
        elif "/" in name:
            where = {"form": "policy", "name": name}
        else:
            sinter: Any = importlib.util.find_spec("sinter")
            folder = os.path.dirname(sinter.origin)
            where = {"form": "built-in", "name": name, "sinter_folder": folder}
        entry = self._worker.call("load", "import", deadline=deadline, key=spec.key, **where)
        if isinstance(entry, str):
            self.entry = entry
        elif entry[1:]:
            raise SeveralDecoders([replace(spec, label=f"{spec.label}[{k}]", key=k) for k in entry])
        else:
            self.spec = replace(spec, key=entry[0])
            self._load(deadline)

    @contextmanager
    def _naming_the_decoder(self) -> Iterator[None]:
        try:
            yield
        except Unloadable as error:
            remedy = _FORMS
            if error.missing:
                remedy = "Install what it needs, or give --python an environment that has it."
            raise InputError(
                f"decoder={self.spec.label!r} would not load: {error.why}. {remedy}"
            ) from None
