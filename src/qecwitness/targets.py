"""Recognises what a user names, and makes a subject of it. A new kind of subject is added here."""

import copy
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import stim

from qecwitness.decoders.process import DEFAULT_DECODER, SeveralDecoders, decoder_program
from qecwitness.decoders.subject import DecoderSubject
from qecwitness.errors import InconclusiveError, InputError
from qecwitness.gadgets.process import QASM_SUFFIXES, program_of
from qecwitness.gadgets.subject import GadgetSubject
from qecwitness.model.matrices import MATRIX_SUFFIXES
from qecwitness.model.target import SUFFIXES, is_model, load_target, parse_stim, read_stim_text
from qecwitness.options import Options
from qecwitness.pipelines.process import OtherKind
from qecwitness.pipelines.subject import PipelineSubject
from qecwitness.search.campaign import Done
from qecwitness.search.driver import Observer, Search
from qecwitness.search.results import Run
from qecwitness.search.subject import Subject
from qecwitness.search.witness import Witness
from qecwitness.workers.program import Program

KINDS: dict[str, type[Subject]] = {
    kind.kind: kind for kind in (DecoderSubject, PipelineSubject, GadgetSubject)
}


def script_of(witness: Witness) -> str | None:
    return KINDS.get(witness.subject, Subject).script(witness)


class StimText(NamedTuple):
    """A circuit or model as it travels to a worker, which may lack the file."""

    text: str
    suffix: str


@dataclass(frozen=True)
class Entry:
    """One target with one decoder. `target` is the error, if it could not be read."""

    name: str | None
    target: Any
    decoder: Program | None = None

    def open(self, options: Options) -> Subject:
        target = self.target
        if isinstance(target, InputError):
            raise target
        if isinstance(target, StimText):
            target = parse_stim(*target, self.name or "")
        if is_stim(target):
            decoder = self.decoder or decoder_program(default_decoder(target), options.python)
            return DecoderSubject.load(target, decoder, options, self.name)
        if self.decoder or options.reference:
            raise InputError(f"{target} decodes by itself. Leave out --decoder and --reference.")
        if isinstance(target, Subject):
            subject = copy.copy(target)
            subject.options, subject.started, subject.resources = options, time.time(), ExitStack()
            return subject
        return open_control(target, options)

    def search(self, options: Options, observer: Observer | None = None) -> Done:
        try:
            subject = self.open(options)
        except InconclusiveError as error:
            return self.untested(error)
        with subject:
            search = Search(subject, observer)
            return [(search.run(), search.tally.witnesses)]

    def run(self, options: Options, resident: object = None) -> Done:
        """As a campaign's task, it runs each decoder of a dictionary, and keeps its errors."""
        try:
            return self.search(options)
        except SeveralDecoders as error:
            each = (replace(self, decoder=decoder) for decoder in error.programs)
            return [done for entry in each for done in entry.run(options)]
        except InputError as error:
            return self.untested(error)

    def untested(self, why: InputError | InconclusiveError) -> Done:
        label = self.decoder.label if self.decoder else ""
        return [(Run.untested(self.name or str(self.target), label, why), [])]

    def fingerprint(self) -> bytes:
        programs = [each for each in (self.target, self.decoder) if isinstance(each, Program)]
        return b"".join([repr(self).encode(), *(program.source for program in programs)])


def default_decoder(target: Any) -> str:
    """A `sinter.Task` may name its own."""
    return getattr(target, "decoder", None) or DEFAULT_DECODER


def open_control(target: Any, options: Options) -> PipelineSubject | GadgetSubject:
    """A guess from the file's text only chooses which kind is tried first."""
    program = program_of(target, options.python)
    kinds = PipelineSubject, GadgetSubject
    first, second = kinds[::-1] if b"Gadget" in program.source + (program.pickled or b"") else kinds
    try:
        return first(program, options)
    except OtherKind:
        return second(program, options)


def is_stim(target: object) -> bool:
    if isinstance(target, str | os.PathLike):
        name = os.fspath(target).lower()
        return not (
            name.endswith((".py", *QASM_SUFFIXES)) or name.rpartition(":")[0].endswith(".py")
        )
    return is_model(target)


def name_targets(targets: Any) -> dict[str, Any]:
    """Each target by what reports call it. A folder stands for the circuits and models below it."""
    if isinstance(targets, Mapping):
        return {str(name): target for name, target in targets.items()}
    named: dict[str, Any] = {}
    many = isinstance(targets, Iterable) and not isinstance(targets, str) and not is_stim(targets)
    for number, target in enumerate(targets if many else [targets], start=1):
        if not isinstance(target, str | os.PathLike):
            named[f"target {number}"] = target
        elif not os.path.isdir(target):
            named[os.fspath(target)] = target
        else:
            files: dict[str, Any] = {
                str(path): path
                for path in sorted(Path(target).rglob("*"))
                if path.suffix.lower() in (*SUFFIXES, *QASM_SUFFIXES) and not path.is_dir()
                if not any(part.startswith(".") for part in path.relative_to(target).parts)
            }
            empty = InputError(
                f"{target} holds no circuit, model or matrix. Name a folder that does."
            )
            named |= files or {os.fspath(target): empty}
    return named


def portable_entries(
    named: dict[str, Any], decoders: list[Program], options: Options
) -> Iterator[Entry]:
    """Each circuit with each decoder, and each other target once, in forms for any worker."""
    for name, target in named.items():
        own_decoder = default_decoder(target)
        try:
            is_path = isinstance(target, str | os.PathLike)
            if is_path and is_stim(target) and Path(target).suffix.lower() not in MATRIX_SUFFIXES:
                target = StimText(read_stim_text(Path(target)), Path(target).suffix)
            elif isinstance(target, stim.Circuit | stim.DetectorErrorModel):
                target = StimText(
                    str(target), ".stim" if isinstance(target, stim.Circuit) else ".dem"
                )
            elif is_stim(target):
                target = load_target(target, name=name, **options.loading)
            elif not isinstance(target, InputError | Subject):
                target = program_of(target)
        except InputError as error:
            target = error
        if isinstance(target, Program | Subject):
            yield Entry(name, target)
        else:
            each = decoders or [decoder_program(own_decoder, options.python)]
            yield from (Entry(name, target, decoder) for decoder in each)
