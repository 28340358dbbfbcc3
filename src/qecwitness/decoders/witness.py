"""What a decoder's witness stores, and how that is read back."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from qecwitness.decoders.process import DecoderProcess, decoder_program
from qecwitness.errors import InputError
from qecwitness.model.failures import Failure
from qecwitness.model.faults import Atom, stack_faults
from qecwitness.model.target import Target, parse_stim
from qecwitness.search.calls import Calls
from qecwitness.search.witness import (
    Limit,
    ReplayRequest,
    Witness,
    load_witness,
    not_a_witness,
    witnesses_in,
)
from qecwitness.workers.program import Program


class Rewrite(Struct, frozen=True):
    """The target's model written another way, where its detector d is called `detectors[d]`."""

    model: str
    detectors: list[int]


class NamedDecoder(Struct):
    """`name` is None for an object from the Python API that cannot be imported."""

    label: str
    name: str | None
    python: str | None = None
    key: str | None = None
    entry: Literal["make", "sinter", "sinter-class", "live", "live-class", "matrix", "checks"] = (
        "make"
    )
    calling: Literal[
        "function", "packed", "files", "correction", "decode", "decode_batch", "__call__"
    ] = "function"

    @classmethod
    def of(cls, process: DecoderProcess) -> Self:
        form = {"entry": process.entry, "calling": process.calling}
        return msgspec.convert(vars(process.program) | form, cls)

    def find(self, request: ReplayRequest) -> Program:
        """A stranger's witness may not name just any program as its Python."""
        python = self.python or ""
        usable = os.path.isfile(python) and Path(python).name.startswith("python")
        program = decoder_program(request.find(self.name, self.label), python if usable else None)
        return replace(program, label=self.label, key=self.key)


class Symptom(Struct):
    detectors: list[int]
    observables: list[int]


class DecoderCase(Struct, kw_only=True):
    """The `case` of a decoder witness; docs/formats.md describes each field."""

    decoder: NamedDecoder
    reference: NamedDecoder | None = None
    promise: int
    erasures: int = 0
    least_distance: int = 1
    heralds: list[int] = []
    postselected: list[int] = []
    strict: bool = False
    deadline: Limit
    memory_gb: Limit | None = None
    atoms: list[Symptom]
    batches: list[list[list[int]]]
    probe: int = 0
    against_alone: bool = False
    shut_down: bool = False
    expected: list[int] = []
    tested_model: int = 0
    models: list[str]
    rewrite: Rewrite | None = None
    circuit: str | None = None
    is_matrix: bool = False
    returns: Literal["flips", "columns"] | None = None


def atoms_of(failure: Failure) -> list[Atom]:
    return [Atom.from_json(atom) for atom in failure.fault]


def read_case(witness: Witness, path: Path) -> DecoderCase:
    case = ReplayRequest(witness, path).case(DecoderCase)
    shots = [shot for batch in case.batches for shot in batch]
    checks = {
        "tested_model is not one of the models": 0 <= case.tested_model < len(case.models),
        "a batch is empty": all(case.batches),
        "probe is not in the last batch": 0 <= case.probe < len((case.batches or [[[]]])[-1]),
        "a shot names no listed atom": all(0 <= a < len(case.atoms) for s in shots for a in s),
    }
    for complaint, holds in checks.items():
        if not holds:
            raise not_a_witness(path, complaint)
    return case


def read_calls(case: DecoderCase, name: str, path: Path) -> tuple[Target, Calls]:
    """The embedded model, and the calls in terms of its atoms."""
    models = [parse_stim(text, ".dem", f"The model in {path}") for text in case.models]
    dem = models[case.tested_model]
    if not all(0 <= d < dem.num_detectors for d in (*case.heralds, *case.postselected)):
        raise not_a_witness(path, "a herald or post-selected detector is not in its model")
    target = Target(name, dem, None, case.postselected, case.heralds, case.is_matrix)
    if case.rewrite:
        parse_stim(case.rewrite.model, ".dem", f"The rewritten model in {path}")
        if sorted(case.rewrite.detectors) != list(range(target.model.num_detectors)):
            raise not_a_witness(path, "the rewrite does not renumber the model's detectors")
    atoms = []
    for symptom in case.atoms:
        atom = target.model.find(Atom(tuple(symptom.detectors), tuple(symptom.observables)))
        if atom is None:
            raise not_a_witness(path, f"its model has no atom {msgspec.to_builtins(symptom)}")
        atoms.append(atom)
    batches = [stack_faults([[atoms[a] for a in shot] for shot in b]) for b in case.batches]
    return target, Calls(tuple(batches), case.probe, case.against_alone, case.shut_down)


def is_about(witness: Witness, path: Path, target: Target) -> bool:
    """Whether the witness was found on this very target, up to rounding."""
    case = read_case(witness, path)
    dem = parse_stim(case.models[case.tested_model], ".dem", f"The model in {path}")
    heralds = target.heralds.detectors if target.heralds else []
    same = (case.heralds, case.postselected) == (heralds, target.postselected)
    return same and bool(dem.approx_equals(target.dem, atol=1e-15))


def decoder_witnesses(places: Any) -> dict[str, Witness]:
    """By path, from files and folders. A folder's other JSON and subjects are passed over."""
    witnesses = {}
    for place in map(Path, [places] if isinstance(places, str | os.PathLike) else places):
        found = witnesses_in(place) if place.is_dir() else {place: load_witness(place)}
        for path, witness in found.items():
            if witness.subject == "decoder":
                read_case(witness, path)
                witnesses[str(path)] = witness
            elif path == place:
                raise InputError(
                    f"{path} is about a {witness.subject}. Give witnesses of a decoder."
                )
    return witnesses
