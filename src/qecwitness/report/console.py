"""Plain output. Users' text is never read as markup."""

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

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


def aligned(rows: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Pads the labels to one width, and indents further lines of each value to match."""
    width = max((len(label) for label, _ in rows), default=0) + 4
    return [(f"  {k}".ljust(width), v.replace("\n", "\n" + " " * width)) for k, v in rows]


def print_rows(rows: list[tuple[str, str]]) -> None:
    """Labelled lines, which are not wrapped, so that a command can be copied."""
    for label, value in aligned(rows):
        make_console().print(Text.assemble(plain(label, "dim"), plain(value)), soft_wrap=True)


def print_table(headers: list[str], rows: list[list[str]]) -> None:
    table = Table(*headers, box=None, header_style="bold")
    for row in rows:
        table.add_row(*map(plain, row))
    for column in table.columns:
        column.overflow = "fold"
    make_console().print(table)
