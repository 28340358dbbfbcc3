"""Names a decoder, and drives it in a process of its own."""

import importlib.util
import inspect
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qecwitness.errors import InputError
from qecwitness.model.faults import Packed
from qecwitness.workers.endings import Unloadable
from qecwitness.workers.loading import is_users
from qecwitness.workers.pickling import pickled
from qecwitness.workers.program import Program, ProgramProcess, in_file

DEFAULT_DECODER = "pymatching"


def decoder_program(decoder: object, python: Any = None) -> Program:
    """From a name as the command line takes it, or an object."""
    if isinstance(decoder, Program):
        return replace(decoder, python=python or decoder.python)
    if isinstance(decoder, str | os.PathLike):
        label = os.fspath(decoder)
        keyed = re.fullmatch(r"(.+:[\w.]+)\[(.*)]", label)
        name, key = keyed.groups() if keyed else (label, None)
        return Program(label, _absolute_name(name), python, key=key)
    label = getattr(decoder, "__qualname__", type(decoder).__qualname__)
    sent = pickled(decoder, [decoder], f"decoder={decoder!r}")
    return Program(label, _importable_name(decoder), python, sent)


def decoder_programs(decoders: object, python: Any = None) -> list[Program]:
    """From none, one, a list, or a dictionary whose keys label its decoders."""
    if isinstance(decoders, Mapping):
        return [replace(decoder_program(d, python), label=str(k)) for k, d in decoders.items()]
    if isinstance(decoders, Iterable) and not (
        isinstance(decoders, str) or hasattr(decoders, "decode")
    ):
        return [decoder_program(decoder, python) for decoder in decoders]
    return [] if decoders is None else [decoder_program(decoders, python)]


class SeveralDecoders(InputError):
    """One decoder was wanted, and the name stands for a dictionary of them."""

    def __init__(self, programs: list[Program]) -> None:
        super().__init__(programs)
        self.programs = programs

    def __str__(self) -> str:
        labels = ", ".join(repr(program.label) for program in self.programs)
        return f"That names several decoders. Choose one of {labels}."


def _absolute_name(name: str) -> str:
    if name.lower().endswith(".py"):
        raise InputError(f"decoder={name!r} names no object in the file. Write {name}:make.")
    # A bare name is a folder only if it holds a model, so ./pymatching/ hides no built-in.
    if os.path.isdir(name) and (os.sep in name or any(Path(name).glob("*config.json"))):
        return os.path.abspath(name)
    return in_file(name) or name


def _importable_name(decoder: object) -> str | None:
    module, name = inspect.getmodule(decoder), getattr(decoder, "__qualname__", "")
    if module is None or getattr(module, name, None) is not decoder:
        return None
    file = getattr(module, "__file__", None)
    if module.__name__ == "__main__" or not file:
        return None
    return f"{file if is_users(file) else module.__name__}:{name}"


def origin_of(name: str) -> str:
    """Which of the handler's finders loads a decoder of this name."""
    if ":" in name and not os.path.isdir(name):
        return "own"
    return "policy" if "/" in name else "built-in"


class DecoderProcess(ProgramProcess):
    """`entry` and `calling` give the decoder's form once it has compiled; see docs/formats.md."""

    # Under another name, so that the decoder's environment stays as its user made it.
    handler = "_qecwitness.decoders.handler:DecoderHandler"
    entry, calling = "make", "function"

    def compile(
        self,
        dem_text: str,
        *,
        slot: int = 0,
        deadline: float = math.inf,
        is_matrix: bool = False,
        returns: str | None = None,
    ) -> None:
        """Compiles a model. Those in different slots stay alive side by side."""
        if not self._used:
            self.restart(deadline)
        self.entry, self.calling, imported = self.call(
            "compile",
            "load",
            deadline=deadline,
            text=dem_text,
            slot=slot,
            is_matrix=is_matrix,
            returns=returns,
            scratch=self._worker.scratch,
        )
        self._late_imports += imported

    def predict(self, shots: Packed) -> Packed:
        """Only the predicted observable flips."""
        return np.asarray(self.call("decode", shots=shots, slot=0)["flips"])

    def _import(self, deadline: float) -> None:
        program = self.program
        origin = "own" if program.pickled else origin_of(program.name or "")
        where = self._whereabouts() if origin == "own" else {"name": program.name}
        if origin == "built-in":
            sinter: Any = importlib.util.find_spec("sinter")
            where["sinter_folder"] = os.path.dirname(sinter.origin)
        entry = self.call(
            "load", "import", deadline=deadline, origin=origin, key=program.key, **where
        )
        if isinstance(entry, str):
            self.entry = entry
        elif entry[1:]:
            keyed = [replace(program, label=f"{program.label}[{key}]", key=key) for key in entry]
            raise SeveralDecoders(keyed)
        else:
            self.program = replace(program, key=entry[0])
            self._import(deadline)

    def _refusal(self, error: Unloadable) -> str:
        if self.imported and not error.missing:
            return f"decoder={self.program.label!r} cannot be used: {error.why}."
        remedy = (
            "Name a sinter decoder such as pymatching, a trained policy's folder, or file.py:name "
            "or module:name of a sinter.Decoder or a make(dem) function."
        )
        if error.missing:
            remedy = "Install what it needs, or give --python an environment that has it."
        return f"decoder={self.program.label!r} would not load: {error.why}. {remedy}"
