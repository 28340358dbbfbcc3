"""A one-line assertion for pytest, or any other test runner."""

import os
import re
import sys
from pathlib import Path
from typing import Any, Unpack

from qecwitness.model.traces import Failure
from qecwitness.report import phrases
from qecwitness.report.console import aligned
from qecwitness.subject.decoder import DecoderSpec
from qecwitness.suites.api import Program, SearchOptions, conformance, test
from qecwitness.suites.run import DEFAULT_SECONDS, Run
from qecwitness.suites.targets import DEFAULT_DECODER, is_pipeline
from qecwitness.witness.replay import replay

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
    """Replays this test's saved witnesses, then searches; fails with the witness if there is one.

    The arguments are those of `test`; with no target, the decoder runs the conformance suite.
    Witnesses go to `out`, by default `witnesses/<test>/` beside the calling file. Commit them, and
    they become regression tests. By default the search has one worker, seed 0 and 100,000 replays,
    so it repeats exactly unless it reaches its limit of ten seconds first.
    """
    __tracebackhide__ = True
    pipeline = target is not None and is_pipeline(target)
    subject = target if pipeline else DecoderSpec.of(decoder or DEFAULT_DECODER, python)
    label = subject.label if isinstance(subject, DecoderSpec) else _pipeline_label(target)
    folder = Path(options.get("out") or _default_folder(sys._getframe(1), label))
    for path in sorted(folder.glob("*.json")):
        if failure := replay(path, subject, python=python, deadline=options.get("deadline")):
            raise AssertionError(_explain(failure, f"the saved witness {path}"))

    chosen: SearchOptions = {"first": True, "workers": 1}
    if target is not None and not options.keys() & {"seconds", "replays"}:
        chosen |= {"replays": _DEFAULT_REPLAYS, "seconds": DEFAULT_SECONDS}
    chosen = chosen | options | {"out": folder}
    programs: dict[str, Any] = {"reference": reference, "reference_python": reference_python}
    if target is None:
        runs = conformance(subject, **programs, **chosen).runs
    else:
        runs = [test(target, decoder, python=python, **programs, **chosen)]
    found = [_explain(finding, phrases.title(run)) for run in runs for finding in run.findings]
    if found or all(run.unsupported for run in runs):
        raise AssertionError("\n\n".join(found) or "The decoder declined every model.")
    return runs


def _pipeline_label(target: object) -> str:
    return target if isinstance(target, str) else "pipeline"


def _default_folder(caller: Any, label: str) -> Path:
    file = Path(caller.f_code.co_filename)
    running = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0].partition("::")[2]
    name = f"{file.stem}.{running or caller.f_code.co_name}.{Path(label).name}"
    return file.parent / "witnesses" / re.sub(r"[^\w.-]+", "_", name)[:200]


def _explain(failure: Failure, title: str) -> str:
    rows = map("".join, aligned(phrases.failure_rows(failure)))
    return "\n".join([f"{failure.kind} in {title}", f"  {failure.message}", *rows])
