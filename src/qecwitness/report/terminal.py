"""Findings and summaries for a terminal."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from qecwitness.model.failures import Failure
from qecwitness.report import phrases, summary
from qecwitness.report.console import STYLES, make_console, plain, print_rows, print_table, say
from qecwitness.report.problems import decoder_case, models_of, problems_of, witness_of
from qecwitness.search.results import Results, Run
from qecwitness.search.witness import Witness

_MOST_PASSES_LISTED = 12  # more would push the runs that matter off the screen
_MOST_MODEL_LINES = 12  # a longer model is left to the witness and the HTML report


def print_failure(failure: Failure, title: str, more: Sequence[tuple[str, str]] = ()) -> None:
    say("")
    say(f"{failure.kind} in {title}", "bold red")
    say(f"  {failure.message}")
    print_rows([*more, *phrases.failure_rows(failure)])


def print_results(results: Results, *, verbose: bool = False) -> None:
    """The status first, then what was shown, then each problem."""
    runs = results.runs
    if len(runs) == 1:
        say(f"{runs[0].status}: {summary.headline(runs[0])}", STYLES.get(runs[0].status, "bold"))
        _print_summary(runs[0], verbose)
    else:
        say(f"{results.status}: {summary.overall(results)}", STYLES[results.status])
        _print_runs(runs, verbose)
    for problem in problems_of(runs):
        case = decoder_case(problem.finding, witness_of(problem.finding))
        models = models_of(case, _MOST_MODEL_LINES)
        others = [("also in", ", ".join(run.target for run in problem.runs[1:]))]
        more = [*others * bool(problem.runs[1:]), *models]
        print_failure(problem.finding, phrases.title(problem.runs[0]), more)
    if len(runs) > 1:  # by now the first line may have left the screen
        say("")
        say(f"{results.status}: {summary.overall(results)}", STYLES[results.status])


def _print_summary(run: Run, verbose: bool) -> None:
    for sentence in summary.sentences(run):
        say(f"  {sentence}")
    if verbose:
        covered = [(layer, f"{a:,} of {b:,}") for layer, (a, b) in run.coverage.items()]
        print_rows([("coverage", f"{layer}: {text}") for layer, text in covered])
        print_rows([("counted", f"{label}: {number:,}") for label, number in run.counts.items()])


def _print_runs(runs: list[Run], verbose: bool) -> None:
    if verbose:
        for run in runs:
            say("")
            say(f"{run.status}: {summary.headline(run)}", STYLES.get(run.status, "bold"))
            _print_summary(run, verbose)
        return
    passed = [run for run in runs if run.status == "passed"]
    folded = len(passed) > _MOST_PASSES_LISTED
    if listed := [run for run in runs if not (folded and run.status == "passed")]:
        say("")
        print_table(*summary.table(listed))
    if folded:
        say(f" {summary.passes(passed)} --verbose lists them.")
    for run in runs:
        for remark in summary.remarks(run):
            say(f" {phrases.title(run)}: {remark}", "dim")


class ProgressBar:
    """Follows a search. It draws only on a terminal."""

    def __init__(self, progress: Progress, label: str, total: float | None) -> None:
        self._progress = progress
        self._task = progress.add_task(plain(label).plain, total=total, replays=0)

    def progress(self, fraction: float, replays: int) -> None:
        self._progress.update(self._task, completed=fraction, replays=replays)

    def describe(self, text: str) -> None:
        self._progress.update(self._task, description=plain(text).plain)

    def found(self, witness: Witness) -> None:
        if not self._progress.disable:
            seconds = self._progress.tasks[0].elapsed or 0
            line = f"found after {seconds:.1f} s: {witness.message} ({witness.kind})"
            self._progress.console.print(plain(line, "red"))


@contextmanager
def progress_bar(label: str, *, counted: bool = True) -> Iterator[ProgressBar]:
    """Without `counted`, nobody knows how much is left, and the bar only pulses."""
    console = make_console(stderr=True)
    columns: list[Any] = [
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[replays]:,} replays" * counted),
        TimeElapsedColumn(),
    ]
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        yield ProgressBar(progress, label, 1 if counted else None)
