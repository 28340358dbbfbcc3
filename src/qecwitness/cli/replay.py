"""`qecwitness replay`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from qecwitness.cli.options import Deadline, Python


def command(
    witnesses: Annotated[list[Path], Argument(metavar="WITNESS...", help="Files from `test`.")],
    decoder: Annotated[
        str | None,
        Option(
            "--decoder",
            "--pipeline",
            metavar="D",
            help="Run this decoder or pipeline, not the one that the witness names.",
        ),
    ] = None,
    python: Python = None,
    deadline: Deadline = None,
) -> None:
    """Run witnesses again. This runs the code that each one names, and says which that is.

    Exits 1 while the subject still fails, and 0 once it passes.
    """
    from qecwitness.report.console import say
    from qecwitness.report.terminal import print_failure
    from qecwitness.witness.replay import replay

    failed = False
    for path in witnesses:
        failure = replay(
            path,
            decoder,
            python=python,
            deadline=deadline,
            announce=lambda code: say(f"Running {code}", "dim"),
        )
        if failure:
            failed = True
            print_failure(failure, str(path))
        else:
            say(f"{path}: passes", "bold green")
    raise Exit(int(failed))
