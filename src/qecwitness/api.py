"""The Python API, which the commands call too. Each function takes the fields of `Options`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qecwitness.decoders.conformance import run_conformance
from qecwitness.decoders.process import (
    SeveralDecoders,
    decoder_program,
    decoder_programs,
)
from qecwitness.decoders.witness import decoder_witnesses
from qecwitness.errors import InputError, require_positive
from qecwitness.model.failures import Failure
from qecwitness.options import RUNNING_OPTIONS, Options, RateOptions
from qecwitness.search.campaign import run_campaign
from qecwitness.search.driver import Observer
from qecwitness.search.results import Finding, Results, Run
from qecwitness.search.subject import Subject
from qecwitness.search.witness import ReplayRequest, load_witness, not_a_witness
from qecwitness.search.witness_replay import replay_witness
from qecwitness.targets import (
    KINDS,
    Entry,
    default_decoder,
    is_stim,
    name_targets,
    portable_entries,
    script_of,
)

if TYPE_CHECKING:
    from qecwitness.rates.results import Rate, Rates


def test(target: Any, decoder: object = None, **options: Any) -> Run:
    """Searches for the smallest fault that a decoder, pipeline or gadget gets wrong.

    Args:
        target: a path, `stim.Circuit` or `stim.DetectorErrorModel`; a `Pipeline` or a `Gadget`,
            or its `"file.py:name"`; or an OpenQASM file or a Qiskit circuit.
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
    entries = portable_entries(named, programs, chosen)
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


def compare(
    targets: Any,
    decoders: object = None,
    *,
    scales: Sequence[float] = (1.0,),
    witnesses: Any = (),
    progress: Callable[[str], None] = lambda text: None,
    **options: Any,
) -> "Rates":
    """The logical error rate of each decoder on each target, at each multiple of the noise.

    Args:
        targets, decoders: as `campaign` takes them. The first decoder is the baseline.
        witnesses: files from `test`, or folders of them, whose failure modes are to be covered.
        options: those of `RateOptions`, `RUNNING_OPTIONS` and `out`.
    """
    from qecwitness.rates.gadgets import gadget_rates
    from qecwitness.rates.results import Rates
    from qecwitness.rates.run import RateRun, suppression

    own = {f.name: options.pop(f.name) for f in fields(RateOptions) if f.name in options}
    if unknown := options.keys() - {*RUNNING_OPTIONS, "out"}:
        raise InputError(f"A rate takes no option {min(unknown)}.")
    for scale in scales or [0]:
        require_positive("scale", scale)
    rate_options, named = RateOptions(**own), name_targets(targets)
    chosen = Options(seconds=rate_options.seconds, **options)
    programs = decoder_programs(decoders, chosen.python)
    run, results = (
        RateRun(chosen, rate_options, scales, decoder_witnesses(witnesses), progress),
        Rates(),
    )
    for name, target in named.items():
        if not (isinstance(target, InputError) or is_stim(target)):
            try:
                given = replace(chosen, max_weight=rate_options.max_weight)
                with Entry(name, target, *programs[:1]).open(given) as subject:
                    results.rates += gadget_rates(subject, name, rate_options, scales, progress)
                continue
            except InputError as error:
                target = error
        found = run.run(
            name, target, programs or decoder_programs(default_decoder(target), chosen.python)
        )
        results.rates += found.rates
        results.comparisons += found.comparisons
    if not results.rates or (len(named) == 1 and not programs[1:] and results.rates[0].error):
        raise InputError(results.rates[0].error if results.rates else "Give at least one target.")
    results.suppression = list(suppression(results.rates))
    return results


def rate(target: Any, decoder: object = None, *, scale: float = 1.0, **options: Any) -> "Rate":
    """One decoder's logical error rate on one target. The options are those of `compare`."""
    name = os.fspath(target) if isinstance(target, str | os.PathLike) else "target"
    found, *others = compare({name: target}, decoder, scales=[scale], **options).rates
    if others:
        raise InputError("That names several decoders. Choose one, or use `compare`.")
    return found


def replay(
    witness: str | os.PathLike[str] | Finding,
    subject: object = None,
    *,
    python: Any = None,
    deadline: float | None = None,
    reference: object = None,
    announce: Callable[[str], None] = lambda code: None,
) -> Failure | None:
    """Runs the witness's calls again, and returns the failure, or None if there is none now.

    Args:
        witness: a finding, or the path of a witness file.
        subject: the decoder, pipeline or gadget to run. By default, what the witness names.
        python: the interpreter to run it under.
        deadline: the seconds after which an input counts as a hang.
        reference: the decoder to compare with, in place of the one that a `mismatch` names.
        announce: told which code is about to run, before it does.
    """
    require_positive("deadline", deadline)
    if not isinstance(witness, Finding):
        loaded = load_witness(path := Path(witness))
    elif witness.source:
        loaded, path = witness.source.witness, Path(witness.witness or "The finding")
        subject = witness.source.code if subject is None else subject
    elif witness.witness:
        loaded = load_witness(path := Path(witness.witness))
    else:
        raise InputError("The finding was read from results, and has no witness file.")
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
