"""Findings and summaries for a terminal. Users' text is never read as markup."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from qecwitness.model.traces import Failure
from qecwitness.report import phrases
from qecwitness.suites.run import Finding, Run
from qecwitness.witness.format import Witness

# Escape sequences in a file name or a decoder's message must not reach the terminal.
_CONTROLS = dict.fromkeys(
    [*range(10), *range(11, 32), *range(127, 160)], "\N{REPLACEMENT CHARACTER}"
)


def make_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def plain(text: str, style: str = "") -> Text:
    return Text(text.translate(_CONTROLS), style=style)


def say(text: str, style: str = "") -> None:
    make_console().print(plain(text, style), soft_wrap=True)


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode())


def print_rows(rows: list[tuple[str, str]]) -> None:
    """Labelled lines, which are not wrapped, so that a command can be copied."""
    width = max((len(label) for label, _ in rows), default=0) + 2
    for label, value in rows:
        lines = value.replace("\n", "\n" + " " * (width + 2))
        line = Text.assemble(plain(f"  {label:<{width}}", "dim"), plain(lines))
        make_console().print(line, soft_wrap=True)


def print_failure(failure: Failure, title: str) -> None:
    say(f"{failure.kind} in {title}", "bold red")
    say(f"  {failure.message}")
    rows = [("fault", "\n".join(phrases.fault_lines(failure)))]
    for step in failure.path:
        rows.append((step.name, step.actual))
        if step.diverges or (step.reference != step.actual and step.name != "logical result"):
            rows.append(("  reference", step.reference))
    rows.append(("first divergence", f"{failure.stage} stage"))
    rows += [(label.lower(), text) for label, text in failure.details.items()]
    if isinstance(failure, Finding):
        if failure.others:
            rows.append(("also", phrases.count(failure.others, "other input") + " showed this"))
        if failure.witness:
            rows.append(("replay", f"qecwitness replay {shlex.quote(failure.witness)}"))
    print_rows(rows)
    say("")


def print_run(run: Run) -> None:
    title = phrases.title(run)
    for finding in run.findings:
        print_failure(finding, title)
    style = "bold red" if run.findings else "bold green"
    say(f"{title}: {phrases.headline(run)}", style)
    print_rows(phrases.summary_rows(run))


def print_runs(runs: list[Run]) -> None:
    """One run in full; or many runs' findings, and then a line for each run."""
    if len(runs) == 1:
        print_run(runs[0])
        return
    for run in runs:
        for finding in run.findings:
            print_failure(finding, phrases.title(run))
    print_table(phrases.TABLE_HEADERS, [phrases.table_row(run) for run in runs])
    for run in runs:
        for remark in filter(None, [run.error, run.unsupported, *run.notes]):
            say(f"{run.target}: {remark}", "dim")


def print_table(headers: list[str], rows: list[list[str]]) -> None:
    table = Table(*headers, box=None, header_style="bold")
    for row in rows:
        table.add_row(*map(plain, row))
    for column in table.columns:
        column.overflow = "fold"
    make_console().print(table)


class ProgressBar:
    """Follows a search. It draws only on a terminal."""

    def __init__(self, progress: Progress, label: str) -> None:
        self._progress = progress
        self._task = progress.add_task(plain(label).plain, total=1, replays=0)

    def progress(self, fraction: float, replays: int) -> None:
        self._progress.update(self._task, completed=fraction, replays=replays)

    def found(self, witness: Witness) -> None:
        if not self._progress.disable:
            seconds = self._progress.tasks[0].elapsed or 0
            line = f"found after {seconds:.1f} s: {witness.message} ({witness.kind})"
            self._progress.console.print(plain(line, "red"))


@contextmanager
def progress_bar(label: str) -> Iterator[ProgressBar]:
    console = make_console(stderr=True)
    columns: list[Any] = [
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[replays]:,} replays"),
        TimeElapsedColumn(),
    ]
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        yield ProgressBar(progress, label)
