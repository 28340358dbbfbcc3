"""Plain output. Users' text is never read as markup."""

import os
import sys
from contextlib import suppress

from rich.console import Console
from rich.table import Table
from rich.text import Text

from qecwitness.errors import InputError

# Escape sequences in a file name or a decoder's message must not reach the terminal.
_CONTROLS = dict.fromkeys(
    [*range(10), *range(11, 32), *range(127, 160)], "\N{REPLACEMENT CHARACTER}"
)
STYLES: dict[str | None, str] = {
    "passed": "bold green",
    "failed": "bold red",
    "refused": "bold yellow",
    "inconclusive": "bold yellow",
}


def make_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def plain(text: str, style: str = "") -> Text:
    return Text(text.translate(_CONTROLS), style=style)


def say(text: str, style: str = "") -> None:
    _show(plain(text, style), soft_wrap=True)


def print_json(value: object) -> None:
    from qecwitness.files import to_json

    write(to_json(value).decode() + "\n")


def write(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError as error:
        # Python would try again as it exits, and change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A reader such as `head -1` has what it wanted, and the status and the report still count.
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write the output: {error.strerror}.") from None


def complain(text: str) -> None:
    with suppress(OSError):
        print(plain(text).plain, file=sys.stderr)


def _show(renderable: Text | Table, soft_wrap: bool = False) -> None:
    console = make_console()
    with console.capture() as captured:
        console.print(renderable, soft_wrap=soft_wrap)
    write(captured.get())


def aligned(rows: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Pads the labels to one width, and indents further lines of each value to match."""
    width = max((len(label) for label, _ in rows), default=0) + 4
    return [(f"  {k}".ljust(width), v.replace("\n", "\n" + " " * width)) for k, v in rows]


def print_rows(rows: list[tuple[str, str]]) -> None:
    """Labelled lines, which are not wrapped, so that a command can be copied."""
    for label, value in aligned(rows):
        _show(Text.assemble(plain(label, "dim"), plain(value)), soft_wrap=True)


def print_table(headers: list[str], rows: list[list[str]]) -> None:
    table = Table(*headers, box=None, header_style="bold")
    for row in rows:
        table.add_row(*map(plain, row))
    for column in table.columns:
        column.overflow = "fold"
    _show(table)
