"""A one-line assertion for pytest, or any other test runner."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qecwitness.api import compare, conformance, make_options, replay, test
from qecwitness.decoders.conformance_models import conformance_models
from qecwitness.decoders.process import DEFAULT_DECODER, SeveralDecoders, decoder_programs
from qecwitness.decoders.witness import is_about
from qecwitness.errors import InconclusiveError, InputError, StaleWitnessError
from qecwitness.gadgets.process import QASM_SUFFIXES
from qecwitness.model.failures import Failure
from qecwitness.model.target import Target, load_target
from qecwitness.options import DEFAULT_SECONDS, Options
from qecwitness.report import phrases
from qecwitness.report.console import aligned, plain
from qecwitness.search.results import Results, Run
from qecwitness.search.witness import Witness, load_witness
from qecwitness.targets import default_decoder, is_stim

if TYPE_CHECKING:
    from qecwitness.rates.results import Rate

_DEFAULT_REPLAYS = 100_000  # under a second for a fast decoder


def assert_correct(target: Any = None, decoder: object = None, **options: Any) -> list[Run]:
    """Replays this test's saved witnesses, then searches. Raises unless every run passed.

    The arguments are those of `test`; with no target, the decoder runs the conformance suite.
    Witnesses go to `out`, by default `witnesses/<test>/` beside the calling file. Commit them, and
    they become regression tests. By default the search has one worker, seed 0 and 100,000 replays,
    so it repeats exactly unless it reaches its limit of ten seconds first.
    """
    __tracebackhide__ = True
    if target is not None and not (options.get("seconds") or options.get("replays")):
        options |= {"replays": _DEFAULT_REPLAYS, "seconds": DEFAULT_SECONDS, "overtime": True}
    options = {"first": True, "workers": 1} | options
    chosen, runs, subjects = make_options(options), [], [target]
    if decodes := target is None or is_stim(target):
        subjects = decoder_programs(decoder or default_decoder(target), chosen.python)
        target = None if target is None else load_target(target, **chosen.loading)
    while subjects:
        subject = subjects.pop(0)
        folder = Path(chosen.out or _default_folder(sys._getframe(1), _label(subject)))
        here: dict[str, Any] = options | {"out": folder}
        try:
            # With a baseline, the search decides what is new.
            for problem in (
                () if chosen.baseline else _saved_failures(folder, target, subject, chosen)
            ):
                raise AssertionError(problem)
            if target is None:
                runs += conformance(subject, **here).runs
            else:
                runs.append(test(target, subject if decodes else decoder, **here))
        except SeveralDecoders as error:
            subjects += error.programs
    if (results := Results(runs=runs)).status != "passed":
        raise AssertionError(
            "\n\n".join(_complaints(results)) or "The decoder declined every model."
        )
    return runs


def _saved_failures(folder: Path, target: Any, subject: object, options: Options) -> Iterator[str]:
    """A witness of a target that has changed since is left where it is, and proves nothing."""
    for path in sorted(folder.glob("*.json")):
        if _applies(load_witness(path), path, target, options):
            with suppress(StaleWitnessError):
                try:
                    if failure := replay(
                        path,
                        subject,
                        python=options.python,
                        deadline=options.deadline,
                        reference=options.reference,
                    ):
                        yield _explain(failure, f"the saved witness {path}")
                except InconclusiveError as error:
                    yield f"inconclusive: {error}"


def _applies(witness: Witness, path: Path, target: Any, options: Options) -> bool:
    if (witness.subject == "decoder") != (target is None or is_stim(target)):
        return False
    if witness.case.get("strict") and not options.strict:
        return False
    promised = options.max_weight is None or len(witness.fault) <= options.max_weight
    if witness.kind in ("miscorrection", "decomposition") and not promised:
        return False
    if target is None:  # their models were shrunk
        return witness.target in [model.name for model in conformance_models()]
    return not isinstance(target, Target) or is_about(witness, path, target)


def _complaints(results: Results) -> Iterator[str]:
    for run in results.runs:
        yield from (_explain(finding, phrases.title(run)) for finding in run.findings)
        if reason := run.missing or run.error:
            yield f"{phrases.title(run)}: {run.status}\n  {reason}"


def _label(subject: object) -> str:
    """Users commit folders with these names, so a change would orphan their witnesses."""
    if isinstance(subject, str):
        return subject
    if isinstance(subject, os.PathLike):
        return "circuit" if Path(subject).suffix.lower() in QASM_SUFFIXES else "pipeline"
    return str(getattr(subject, "label", getattr(subject, "kind", "circuit")))


def _default_folder(caller: Any, label: str) -> Path:
    file = Path(caller.f_code.co_filename)
    running = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0].partition("::")[2]
    name = f"{file.stem}.{running or caller.f_code.co_name}.{Path(label).name}"
    return file.parent / "witnesses" / re.sub(r"[^\w.-]+", "_", name)[:200]


def _explain(failure: Failure, title: str) -> str:
    rows = map("".join, aligned(phrases.failure_rows(failure)))
    return plain("\n".join([f"{failure.kind} in {title}", f"  {failure.message}", *rows])).plain


def assert_rate(
    target: Any,
    decoder: object = None,
    *,
    below: float | None = None,
    no_worse_than: object = None,
    scale: float = 1.0,
    **options: Any,
) -> "Rate":
    """Raises unless the rate converged and meets the bounds. The options are those of `compare`.

    Args:
        below: the whole 95% interval has to lie under this.
        no_worse_than: a decoder, on the same faults. The paired 95% interval of the ratio to its
            rate must not lie wholly above 1.
    """
    __tracebackhide__ = True
    from qecwitness.report import rates

    if below is None and no_worse_than is None:
        raise InputError("Nothing to assert. Give below=, no_worse_than= or both.")
    decoders = [no_worse_than, decoder or DEFAULT_DECODER] if no_worse_than is not None else decoder
    options.setdefault("workers", 1)
    results = compare([target], decoders, scales=[scale], **options)
    problems = []
    for rate in results.rates:
        problems += [_explain(finding, phrases.title(rate)) for finding in rate.findings]
        rows = ["".join(row) for row in aligned(rates.rate_rows(rate))]
        over = rate is results.rates[-1] and below and rate.interval and rate.interval[1] >= below
        if over or not rate.converged:
            bound = f"; it is not shown to be below {below:g}" if over else ""
            problems.append(
                "\n".join([f"{phrases.title(rate)}: {rates.headline(rate)}{bound}", *rows])
            )
    problems += [rates.comparison_text(c) for c in results.comparisons if c.interval[0] > 1]
    if results.rates[1:] and not (problems or results.comparisons) and results.rates[-1].rate:
        problems.append(
            f"{results.rates[0].subject} never fails, and {results.rates[-1].subject} does."
        )
    if problems:
        raise AssertionError(plain("\n\n".join(problems)).plain)
    return results.rates[-1]
