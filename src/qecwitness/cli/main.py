"""The `qecwitness` command. Each sibling module with a `command` becomes a subcommand."""

import importlib
import pkgutil
import signal
import sys

import typer

import qecwitness.cli
from qecwitness.errors import QecWitnessError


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
    try:
        build_app()(prog_name="qecwitness")
    except QecWitnessError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
