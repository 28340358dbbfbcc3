"""`qecwitness replay`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from qecwitness.cli.options import with_options
from qecwitness.errors import QecWitnessError
from qecwitness.options import Options


@with_options(Options, "python")
def command(
    witnesses: Annotated[list[Path], Argument(metavar="WITNESS...", help="Files from `test`.")],
    decoder: Annotated[
        str | None,
        Option(
            "--decoder",
            "--pipeline",
            "--gadget",
            metavar="D",
            help="Run this code, and not what the witness names.",
        ),
    ] = None,
    deadline: Annotated[
        float | None, Option(metavar="S", help="In place of the witness's.")
    ] = None,
    **options: Any,
) -> None:
    """Run witnesses again. This runs the code that each one names, and says which that is.

    Exits 1 while the subject still fails, and 0 once it passes.
    """
    from qecwitness.api import replay
    from qecwitness.report.console import complain, say
    from qecwitness.report.terminal import print_failure

    statuses = set()
    for path in witnesses:
        try:
            failure = replay(
                path,
                decoder,
                deadline=deadline,
                announce=lambda code: say(f"Running {code}", "dim"),
                **options,
            )
        except QecWitnessError as error:
            statuses.add(error.exit_status)
            complain(f"error: {error}")
            continue
        if failure:
            statuses.add(1)
            say(f"failed: {path} still fails", "bold red")
            print_failure(failure, str(path))
        else:
            say(f"passed: {path} no longer fails", "bold green")
    raise Exit(min(statuses, default=0))
