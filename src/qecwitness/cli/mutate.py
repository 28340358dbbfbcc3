"""`qecwitness mutate`."""

from typing import Annotated

from typer import Argument, Exit, Option

from qecwitness.cli.options import Json, Seed


def command(
    pipeline: Annotated[str, Argument(metavar="FILE.py:NAME", help="The pipeline to mutate.")],
    seconds: Annotated[float, Option(metavar="S", help="The time for each mutant.")] = 5.0,
    max_weight: Annotated[
        int | None, Option(metavar="W", help="The weight up to which faults must be corrected.")
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Plant 15 bugs in copies of a pipeline's source, and show which the search finds."""
    from qecwitness.pipelines.mutation import mutate
    from qecwitness.report.console import print_json
    from qecwitness.report.mutation import print_mutation, show_progress

    with show_progress(pipeline) as on_mutant:
        mutation = mutate(
            pipeline, seconds=seconds, seed=seed, max_weight=max_weight, on_mutant=on_mutant
        )
    if json:
        print_json(mutation)
    else:
        print_mutation(mutation)
    raise Exit(mutation.exit_status)
