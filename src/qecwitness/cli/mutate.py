"""`qecwitness mutate`."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from qecwitness.cli.options import Json, with_options
from qecwitness.options import MUTANT_SECONDS, Options


@with_options(Options, "max_weight", "python", "seed")
def command(
    pipeline: Annotated[str, Argument(metavar="FILE.py:NAME", help="A pipeline or gadget.")],
    seconds: Annotated[float, Option(metavar="S", help="The time for each.")] = MUTANT_SECONDS,
    json: Json = False,
    **options: Any,
) -> None:
    """Plant bugs in copies of a pipeline's or gadget's source, and show which the search finds."""
    from qecwitness.mutation import mutate
    from qecwitness.report.console import print_json
    from qecwitness.report.mutation import print_mutation
    from qecwitness.report.terminal import progress_bar

    with progress_bar(pipeline) as bar:
        mutation = mutate(pipeline, progress=bar.progress, seconds=seconds, **options)
    if json:
        print_json(mutation)
    else:
        print_mutation(mutation)
    raise Exit(mutation.exit_status)
