"""Findings and summaries for a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from qecwitness.model.failures import Failure
from qecwitness.report import phrases
from qecwitness.report.console import STYLES, make_console, plain, print_rows, print_table, say
from qecwitness.search.results import Results, Run
from qecwitness.search.witness import Witness


def print_failure(failure: Failure, title: str) -> None:
    say(f"{failure.kind} in {title}", "bold red")
    say(f"  {failure.message}")
    print_rows(phrases.failure_rows(failure))
    say("")


def print_run(run: Run) -> None:
    title = phrases.title(run)
    for finding in run.findings:
        print_failure(finding, title)
    say(f"{title}: {phrases.headline(run)}", STYLES.get(run.status, "bold"))
    print_rows(phrases.summary_rows(run))


def print_results(results: Results) -> None:
    """One run in full; or many runs' findings, and then a line for each run."""
    runs = results.runs
    if len(runs) == 1:
        print_run(runs[0])
        return
    shown = set()
    for run in runs:
        for finding in run.findings:
            problem = (run.subject, finding.message if finding.cause else id(finding))
            if problem not in shown:
                shown.add(problem)
                print_failure(finding, phrases.title(run))
    print_table(phrases.TABLE_HEADERS, [phrases.table_row(run) for run in runs])
    for run in runs:
        accepted = map(": ".join, phrases.baseline_rows(run))
        for remark in filter(
            None, [run.error, run.unsupported, run.missing, *accepted, *run.notes]
        ):
            say(f"{run.target}: {remark}", "dim")
    say(phrases.overall(results), STYLES[results.status])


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
