"""Tests a decoder on the built-in suite of models."""

import math
from dataclasses import replace
from functools import partial

import stim

from qecwitness.decoders.conformance_models import SuiteModel, conformance_models
from qecwitness.decoders.model_shrinking import shrink_model
from qecwitness.decoders.process import DecoderProcess
from qecwitness.decoders.subject import DecoderSubject
from qecwitness.errors import InconclusiveError, InputError
from qecwitness.model.target import Target
from qecwitness.options import DEFAULT_SECONDS, Options
from qecwitness.search.driver import Observer, Search
from qecwitness.search.results import Run, to_findings
from qecwitness.search.witness import Witness
from qecwitness.workers.pool import Pool
from qecwitness.workers.program import Program

_REPLAYS_PER_MODEL = 5000  # every pair, in most of the models
_SHRINK_SHARE = 0.15  # of the time budget, for each witness's model


def run_conformance(
    decoder: Program, options: Options, observer: Observer | None = None
) -> list[Run]:
    """`options.seconds` is shared among the models, and `options.replays` applies to each."""
    if options.cluster:
        raise InputError("The conformance suite runs on this machine. Leave out --cluster.")
    suite, budget, runs = conformance_models(), options.time_limit, list[Run]()
    with Pool(
        partial(DecoderProcess, decoder, options.memory_gb), options.workers, here=True
    ) as pool:
        each = replace(
            options,
            replays=options.replays or _REPLAYS_PER_MODEL,
            overtime=options.may_overrun,
            # Most decoders finish a model well inside its time, so each may have twice its part.
            seconds=budget * min(2 * pool.width / len(suite), 1) if budget < math.inf else None,
            workers=1,
            out=None,
        )
        shrink_seconds = _SHRINK_SHARE * min(budget, 10 * DEFAULT_SECONDS)
        tasks = (partial(_run_model, m, each, shrink_seconds, m is suite[-1]) for m in suite)
        for model, future in zip(suite, [pool.submit(task) for task in tasks], strict=True):
            try:
                run, witnesses, imported = future.result()
            except InconclusiveError as error:
                run, witnesses, imported = Run.untested(model.name, decoder.label, error), [], True
            run.findings = to_findings(witnesses, options.out, DecoderSubject.script)
            runs.append(run)
            if observer:
                observer.progress(len(runs) / len(suite), sum(run.replays for run in runs))
            if not imported or (options.first and run.findings):
                break
    return runs


def _run_model(
    model: SuiteModel,
    options: Options,
    shrink_seconds: float,
    teardown: bool,
    process: DecoderProcess,
) -> tuple[Run, list[tuple[Witness, int]], bool]:
    """Also says whether the decoder could be imported."""
    target = Target(model.name, stim.DetectorErrorModel(model.text))
    subject = DecoderSubject(target, process.program, options)
    subject.process, subject.rewrite = process, model.rewrite
    subject.before, subject.after = model.before, model.after
    search, witnesses = Search(subject, teardown=teardown, shares_process=True), []
    try:
        run = search.run()
    except InputError as error:
        if not process.imported:
            raise
        run = Run.untested(model.name, subject.label, error)
        run.status = "unsupported" if run.unsupported else run.status
    for witness, others in search.tally.witnesses:
        smaller, replays = shrink_model(witness, subject, shrink_seconds)
        witnesses.append((smaller, others))
        run.replays += replays
    return run, witnesses, process.imported
