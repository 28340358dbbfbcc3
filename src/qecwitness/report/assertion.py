"""A one-line assertion for pytest, or any other test runner."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

from qecwitness.api import Program, SearchOptions, conformance, test
from qecwitness.decoders.conformance_models import cases
from qecwitness.decoders.process import DecoderSpec, SeveralDecoders
from qecwitness.decoders.witness import is_about
from qecwitness.errors import InconclusiveError, StaleWitnessError
from qecwitness.model.target import Target, load_target
from qecwitness.model.traces import Failure
from qecwitness.report import phrases
from qecwitness.report.console import aligned, plain
from qecwitness.search.replay import replay
from qecwitness.search.results import DEFAULT_SECONDS, Options, Results, Run
from qecwitness.search.witness import Witness, load_witness
from qecwitness.targets import DEFAULT_DECODER, is_pipeline

_DEFAULT_REPLAYS = 100_000


def assert_correct(
    target: Any = None,
    decoder: object = None,
    *,
    python: Program = None,
    reference: object = None,
    reference_python: Program = None,
    **options: Unpack[SearchOptions],
) -> list[Run]:
    """Replays this test's saved witnesses, then searches. Raises unless every run passed.

    The arguments are those of `test`; with no target, the decoder runs the conformance suite.
    Witnesses go to `out`, by default `witnesses/<test>/` beside the calling file. Commit them, and
    they become regression tests. By default the search has one worker, seed 0 and 100,000 replays,
    so it repeats exactly unless it reaches its limit of ten seconds first.
    """
    __tracebackhide__ = True
    chosen: SearchOptions = {"first": True, "workers": 1}
    if target is not None and not (options.get("seconds") or options.get("replays")):
        options |= {"replays": _DEFAULT_REPLAYS, "seconds": DEFAULT_SECONDS, "overtime": True}
    programs: dict[str, Any] = {"reference": reference, "reference_python": reference_python}
    pipeline = target is not None and is_pipeline(target)
    if target is not None and not pipeline:
        postselect = Options(**options).postselect_detectors_with_non_zero_4th_coord
        target = load_target(target, postselect=postselect)

    runs: list[Run] = []
    subjects = [target] if pipeline else DecoderSpec.several(decoder or DEFAULT_DECODER, python)
    while subjects:
        subject = subjects.pop(0)
        label = subject.label if isinstance(subject, DecoderSpec) else _pipeline_label(target)
        folder = Path(options.get("out") or _default_folder(sys._getframe(1), label))
        chosen = chosen | options | {"out": folder}
        try:
            for problem in _saved_failures(folder, target, subject, python, Options(**chosen)):
                raise AssertionError(problem)
            if target is None:
                runs += conformance(subject, **programs, **chosen).runs
            else:
                given = decoder if pipeline else subject
                runs.append(test(target, given, python=python, **programs, **chosen))
        except SeveralDecoders as error:
            if not error.came_from(subject):
                raise
            subjects += error.specs
    if (results := Results(runs=runs)).status != "passed":
        raise AssertionError(
            "\n\n".join(_complaints(results)) or "The decoder declined every model."
        )
    return runs


def _saved_failures(
    folder: Path, target: Any, subject: object, python: Program, options: Options
) -> Iterator[str]:
    """A witness of a target that has changed since is left where it is, and proves nothing."""
    for path in sorted(folder.glob("*.json")):
        if _applies(load_witness(path), path, target, options):
            with suppress(StaleWitnessError):
                try:
                    if failure := replay(path, subject, python=python, deadline=options.deadline):
                        yield _explain(failure, f"the saved witness {path}")
                except InconclusiveError as error:
                    yield f"inconclusive: {error}"


def _applies(witness: Witness, path: Path, target: Any, options: Options) -> bool:
    if (witness.subject == "pipeline") != (target is not None and is_pipeline(target)):
        return False
    if witness.subject == "decoder" and witness.case.get("strict") and not options.strict:
        return False
    promised = options.max_weight is None or len(witness.fault) <= options.max_weight
    if witness.kind in ("miscorrection", "decomposition") and not promised:
        return False
    if target is None:  # their models were shrunk
        return witness.target in [case.name for case in cases()]
    return not isinstance(target, Target) or is_about(witness, path, target)


def _complaints(results: Results) -> Iterator[str]:
    for run in results.runs:
        yield from (_explain(finding, phrases.title(run)) for finding in run.findings)
        if reason := run.missing or run.error:
            yield f"{phrases.title(run)}: {run.status}\n  {reason}"


def _pipeline_label(target: object) -> str:
    return target if isinstance(target, str) else "pipeline"


def _default_folder(caller: Any, label: str) -> Path:
    file = Path(caller.f_code.co_filename)
    running = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0].partition("::")[2]
    name = f"{file.stem}.{running or caller.f_code.co_name}.{Path(label).name}"
    return file.parent / "witnesses" / re.sub(r"[^\w.-]+", "_", name)[:200]


def _explain(failure: Failure, title: str) -> str:
    rows = map("".join, aligned(phrases.failure_rows(failure)))
    return plain("\n".join([f"{failure.kind} in {title}", f"  {failure.message}", *rows])).plain
