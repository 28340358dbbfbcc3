"""Tests a decoder on the built-in suite of models."""

import queue
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import stim

from qecwitness.decoders.conformance_models import Case, cases
from qecwitness.decoders.model_shrinking import shrink_model
from qecwitness.decoders.process import DecoderProcess, DecoderSpec, SeveralDecoders
from qecwitness.decoders.subject import Plan
from qecwitness.errors import InputError, UnsupportedModelError
from qecwitness.model.target import Target
from qecwitness.search.driver import Observer
from qecwitness.search.results import DEFAULT_SECONDS, Options, Results, Run
from qecwitness.search.review import DecoderExaminer, DecoderJob
from qecwitness.search.witness import Witness
from qecwitness.workers.pool import BorrowedLane, default_width

_REPLAYS_PER_MODEL = 5000
_SHRINK_SHARE = 0.15


def run_conformance(
    decoders: Sequence[DecoderSpec],
    options: Options,
    *,
    reference: DecoderSpec | None = None,
    observer: Observer | None = None,
) -> Results:
    runs = []
    for decoder in decoders:
        try:
            runs += _run_suite(decoder, options, reference, observer)
        except SeveralDecoders as error:
            if not error.came_from(decoder):
                raise
            runs += run_conformance(
                error.specs, options, reference=reference, observer=observer
            ).runs
    return Results(runs=runs)


def _run_suite(
    decoder: DecoderSpec, options: Options, reference: DecoderSpec | None, observer: Observer | None
) -> list[Run]:
    """`options.seconds` is shared among the models, and `options.replays` applies to each."""
    suite, width = cases(), options.workers or default_width()
    budget = options.time_limit
    # Most decoders finish a model's replays well inside its time, so each may have twice its part.
    each = replace(
        options,
        replays=options.replays or _REPLAYS_PER_MODEL,
        overtime=options.may_overrun,
        seconds=min(2 * budget * width / len(suite), budget, 1e9),
    )
    shrink_seconds = _SHRINK_SHARE * min(budget, 10 * DEFAULT_SECONDS)
    idle: queue.SimpleQueue[DecoderProcess] = queue.SimpleQueue()

    def run_case(case: Case) -> tuple[Run, bool]:
        process = idle.get()
        try:
            run = _run_case(case, process, each, reference, shrink_seconds, case is suite[-1])
            return run, process.imported
        finally:
            idle.put(process)

    runs: list[Run] = []
    with ExitStack() as stack:
        threads = ThreadPoolExecutor(width, "qecwitness")
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        for _ in range(width):
            idle.put(stack.enter_context(DecoderProcess(decoder, options.memory_gb)))
        for run, imported in threads.map(run_case, suite):
            runs.append(run)
            if observer:
                observer.progress(len(runs) / len(suite), sum(run.replays for run in runs))
            if not imported or (options.first and run.findings):
                break
    return runs


def _run_case(
    case: Case,
    process: DecoderProcess,
    options: Options,
    reference: DecoderSpec | None,
    shrink_seconds: float,
    teardown: bool,
) -> Run:
    started, decoder = time.time(), process.spec
    plan = Plan(
        Target(case.name, stim.DetectorErrorModel(case.text)),
        decoder,
        options,
        reference=decoder if case.rewrite else reference,
        before=case.before,
        after=case.after,
        rewrite=case.rewrite,
    )
    examiner = DecoderExaminer(DecoderJob(plan.setup), process)
    extra_replays = 0

    def refine(witness: Witness) -> Witness:
        nonlocal extra_replays
        witness, replays = shrink_model(witness, examiner.bench, shrink_seconds)
        extra_replays += replays
        return witness

    try:
        run = plan.run(BorrowedLane(examiner), started=started, teardown=teardown, refine=refine)
    except InputError as error:
        if not examiner.bench.session.loading_seconds and not isinstance(
            error, UnsupportedModelError
        ):
            raise  # the decoder itself will not load
        run = Run.untested(case.name, decoder.label, error)
        run.status = "unsupported" if run.unsupported else run.status
    finally:
        if examiner.bench.reference:
            examiner.bench.reference.process.close()
    run.replays += extra_replays
    return run
