"""The Python API, which the commands call too. Each function takes the fields of `Options`."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from qecwitness.decoders.conformance import run_conformance
from qecwitness.decoders.process import (
    DEFAULT_DECODER,
    SeveralDecoders,
    decoder_program,
    decoder_programs,
)
from qecwitness.errors import InputError, require_positive
from qecwitness.model.failures import Failure
from qecwitness.options import Options
from qecwitness.search.campaign import run_campaign
from qecwitness.search.driver import Observer
from qecwitness.search.results import Results, Run
from qecwitness.search.subject import Subject
from qecwitness.search.witness import ReplayRequest, load_witness, not_a_witness
from qecwitness.search.witness_replay import replay_witness
from qecwitness.targets import KINDS, Entry, name_targets, portable_entries, script_of


def test(target: Any, decoder: object = None, **options: Any) -> Run:
    """Searches for the smallest fault that a decoder or pipeline gets wrong.

    Args:
        target: a path, `stim.Circuit` or `stim.DetectorErrorModel`; or a `Pipeline`, or its
            `"file.py:name"`.
        decoder: a name as `--decoder` takes it, a `sinter.Decoder`, or a `make(dem)` function.
            The default is PyMatching.
        options: see `Options`. Witness files are written only if `out` is given.
    """
    chosen = make_options(options)
    if (decoders := decoder_programs(decoder, chosen.python))[1:]:
        raise SeveralDecoders(decoders)
    return Entry(None, target, *decoders).search(chosen)[0][0]


test.__test__ = False  # type: ignore[attr-defined]  # so that importing it makes no pytest test


def campaign(
    targets: Any, decoders: object = None, *, observer: Observer | None = None, **options: Any
) -> Results:
    """Tests each decoder on each file, or each file of a folder, locally or on a Dask cluster.

    Targets may be Stim objects too. The keys of a dictionary only label its values.
    """
    chosen = make_options(options)
    programs = decoder_programs(decoders, chosen.python)
    named = name_targets(targets)
    if not named:
        raise InputError("Nothing to test. Give at least one target.")
    if len(named) == 1 and len(programs) <= 1:
        try:
            [(run, _)] = Entry(*next(iter(named.items())), *programs).search(chosen, observer)
            return Results(runs=[run])
        except SeveralDecoders as error:
            programs = error.programs
    entries = portable_entries(named, programs or decoder_programs(DEFAULT_DECODER, chosen.python))
    return run_campaign(list(entries), chosen, script_of, observer)


def conformance(decoder: object, *, observer: Observer | None = None, **options: Any) -> Results:
    """Tests a decoder on the built-in suite of models."""
    chosen, runs = make_options(options), []
    for program in decoder_programs(decoder, chosen.python):
        try:
            runs += run_conformance(program, chosen, observer)
        except SeveralDecoders as error:
            runs += conformance(error.programs, observer=observer, **options).runs
    return Results(runs=runs)


def replay(
    witness: str | os.PathLike[str],
    subject: object = None,
    *,
    python: Any = None,
    deadline: float | None = None,
    reference: object = None,
    announce: Callable[[str], None] = lambda code: None,
) -> Failure | None:
    """Runs the witness's calls again, and returns the failure, or None if there is none now.

    Args:
        witness: the path of a witness file.
        subject: the decoder or pipeline to run. By default, the code that the witness names.
        python: the interpreter to run it under.
        deadline: the seconds after which an input counts as a hang.
        reference: the decoder to compare with, in place of the one that a `mismatch` names.
        announce: told which code is about to run, before it does.
    """
    require_positive("deadline", deadline)
    loaded = load_witness(path := Path(witness))
    kind = type(subject) if isinstance(subject, Subject) else KINDS.get(loaded.subject)
    if kind is None or kind.kind != loaded.subject:
        raise not_a_witness(path, f"it is about a {loaded.subject!r}, and that was not given")
    second = None if reference is None else decoder_program(reference)
    request = ReplayRequest(loaded, path, subject, python, deadline, announce, second)
    return replay_witness(kind, request)


def make_options(given: dict[str, Any]) -> Options:
    """The reference becomes a `Program`, which can be sent to workers."""
    options = Options(**given)
    if options.reference is None:
        return options
    return replace(options, reference=decoder_program(options.reference, options.reference_python))
