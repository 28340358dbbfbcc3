"""The `qecwitness` command. Each sibling module with a `command` becomes a subcommand."""

import errno
import importlib
import io
import pkgutil
import signal
import sys
import traceback

import typer

import qecwitness.cli
from qecwitness.errors import QecWitnessError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Find the smallest fault that a quantum error correction implementation gets wrong.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(qecwitness.cli.__path__):
        command = getattr(importlib.import_module(f"qecwitness.cli.{module.name}"), "command", None)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name)
        elif command is not None:
            app.command(module.name)(command)
    return app


def main() -> None:
    # Unwinding, as Ctrl-C does, stops workers and removes their scratch folders.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app()(prog_name="qecwitness")
    except Exception as error:
        from qecwitness.report.console import complain

        if isinstance(error, QecWitnessError):
            complain(f"error: {error}")
            sys.exit(error.exit_status)
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            complain(f"error: Cannot write a file: {error.strerror}. Make room, and run it again.")
            sys.exit(2)
        complain(f"{traceback.format_exc()}error: This is a bug in qecwitness, and no finding.")
        sys.exit(4)
