"""Stores a decoder's failure with its model and calls, and replays it."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct

from qecwitness.decoders.process import DecoderProcess, DecoderSpec
from qecwitness.decoders.replayer import PROOF_STEPS, Bench, DecoderFailure, Script
from qecwitness.errors import InconclusiveError, InputError
from qecwitness.model.faults import Atom, as_fault, stack_faults
from qecwitness.model.locations import locate
from qecwitness.model.target import Target, parse_stim
from qecwitness.model.traces import Failure
from qecwitness.reference.likeliest import Undecided
from qecwitness.search.subject import Rewrite, Setup
from qecwitness.search.witness import Limit, Witness, failure_fields, find_code, not_a_witness
from qecwitness.workers.endings import SlowLoad

# A randomised decoder fails only some of the time, so a replay that passes is tried again.
_MOST_ATTEMPTS, _RETRY_SECONDS = 30, 1.0


class NamedDecoder(Struct):
    """`name` is None for an object from the Python API that cannot be imported."""

    label: str
    name: str | None
    python: str | None = None
    key: str | None = None
    entry: Literal["make", "sinter", "sinter-class"] = "make"
    calling: Literal["function", "packed", "files", "correction"] = "function"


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


def to_witness(failure: DecoderFailure, bench: Bench, script: Script) -> Witness:
    setup, target, model = bench.setup, bench.setup.target, bench.model
    reference = bench.reference if failure.kind == "mismatch" else None
    used = sorted({atom for batch in script.batches for atom in as_fault(np.unique(batch))})
    number = {atom: index for index, atom in enumerate(used)}
    case = DecoderCase(
        decoder=_named(bench.session.process),
        reference=_named(reference.process) if reference else None,
        rewrite=setup.rewrite if reference else None,
        expected=list(failure.expected),
        promise=setup.promise,
        erasures=setup.erasures,
        least_distance=setup.least_distance,
        heralds=target.heralds.detectors if target.heralds else [],
        postselected=target.postselected,
        strict=setup.strict,
        deadline=setup.deadline,
        memory_gb=setup.memory_gb,
        atoms=[Symptom(*map(list, model.atom(atom))) for atom in used],
        batches=[[[number[a] for a in as_fault(row)] for row in b] for b in script.batches],
        probe=script.probe,
        against_alone=script.against_alone,
        shut_down=script.shut_down,
        tested_model=len(setup.before),
        models=setup.models,
        circuit=None if target.circuit is None else str(target.circuit),
    )
    witness = Witness(
        **failure_fields(failure),
        target=target.name,
        subject="decoder",
        case=msgspec.to_builtins(case),
    )
    if target.circuit is not None:
        witness.where = [str(place or "") for place in locate(target.circuit, atoms_of(failure))]
    return witness


def atoms_of(failure: Failure) -> list[Atom]:
    return [Atom.from_json(atom) for atom in failure.fault]


def read_case(witness: Witness, path: Path) -> DecoderCase:
    try:
        case = msgspec.convert(witness.case, DecoderCase)
    except msgspec.ValidationError as error:
        raise not_a_witness(path, f"{error} of the case") from None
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


def read_script(case: DecoderCase, name: str, path: Path) -> tuple[Target, Script]:
    """The embedded model, and the calls in terms of its atoms."""
    models = [parse_stim(text, ".dem", f"The model in {path}") for text in case.models]
    dem = models[case.tested_model]
    if not all(0 <= d < dem.num_detectors for d in (*case.heralds, *case.postselected)):
        raise not_a_witness(path, "a herald or post-selected detector is not in its model")
    target = Target(name, dem, None, case.postselected, case.heralds)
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
    return target, Script(tuple(batches), case.probe, case.against_alone, case.shut_down)


def is_about(witness: Witness, path: Path, target: Target) -> bool:
    """Whether the witness was found on this very target, up to rounding."""
    case = read_case(witness, path)
    dem = parse_stim(case.models[case.tested_model], ".dem", f"The model in {path}")
    heralds = target.heralds.detectors if target.heralds else []
    same = (case.heralds, case.postselected) == (heralds, target.postselected)
    return same and bool(dem.approx_equals(target.dem, atol=1e-15))


def describe(
    witness: Witness, path: Path, *, subject: object = None, python: str | None = None
) -> str:
    """Which code `replay` would run."""
    specs = _decoders(read_case(witness, path), path, subject, python)
    return " and ".join(
        f"{spec.name or spec.label}{f' under {spec.python}' if spec.python else ''}"
        for spec in specs
        if spec
    )


def replay(
    witness: Witness,
    path: Path,
    *,
    subject: object = None,
    python: str | None = None,
    deadline: float | None = None,
) -> Failure | None:
    """What is wrong with the decoder on the witness's calls now, if anything."""
    case = read_case(witness, path)
    decoder, reference = _decoders(case, path, subject, python)
    target, script = read_script(case, witness.target, path)
    setup = Setup(
        target=target,
        decoder=decoder,
        reference=reference,
        promise=case.promise,
        erasures=case.erasures,
        least_distance=case.least_distance,
        strict=case.strict,
        deadline=deadline or case.deadline,
        memory_gb=case.memory_gb,
        rewrite=case.rewrite,
        before=tuple(case.models[: case.tested_model]),
        after=tuple(case.models[case.tested_model + 1 :]),
    )
    bench = Bench(setup)
    try:
        failure = bench.check(script, steps=100 * PROOF_STEPS)
        until = time.monotonic() + _RETRY_SECONDS
        for _ in range(_MOST_ATTEMPTS):
            if failure or script.shut_down or time.monotonic() > until:
                break
            failure = bench.check(script, steps=100 * PROOF_STEPS)
    except SlowLoad:
        if witness.kind != "hang" or script.batches or script.shut_down:
            raise
        return Failure(**failure_fields(witness))  # it says just that: loading does not end
    except Undecided:
        raise InconclusiveError(
            f"{path}: undecided. The decoder's answer is wrong, and the check of whether that was "
            "avoidable ran out of effort. Run `qecwitness test` to look for a lighter witness."
        ) from None
    finally:
        bench.close()
    if failure and failure.fault == witness.fault:
        failure.where = witness.where
    return failure


def _named(process: DecoderProcess) -> NamedDecoder:
    spec = process.spec
    fields = {"label": spec.label, "name": spec.name, "python": spec.python, "key": spec.key}
    return msgspec.convert(
        fields | {"entry": process.entry, "calling": process.calling}, NamedDecoder
    )


def _decoders(
    case: DecoderCase, path: Path, subject: object, python: str | None
) -> tuple[DecoderSpec, DecoderSpec | None]:
    if subject is not None:
        decoder = DecoderSpec.of(subject, python)
    else:
        decoder = DecoderSpec.of(_find(case.decoder, path), python)
    if case.rewrite:
        return decoder, decoder
    return decoder, _find(case.reference, path) if case.reference else None


def _find(named: NamedDecoder, path: Path) -> DecoderSpec:
    if named.name is None:
        raise InputError(
            f"{path} came from {named.label}, an object with no importable name. "
            "Name the decoder to replay with --decoder."
        )
    name = find_code(named.name, named.label, path)
    python = named.python
    if python and not (os.path.isfile(python) and Path(python).name.startswith("python")):
        python = None
    return replace(DecoderSpec.of(name, python), label=named.label, key=named.key)
