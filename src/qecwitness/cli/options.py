"""Options that more than one command takes."""

from typing import Annotated

from typer import Option

Python = Annotated[
    str | None,
    Option(metavar="EXE", help="Run the decoder under this Python, which needs NumPy and Stim."),
]
Deadline = Annotated[
    float | None, Option(metavar="S", help="The time after which one input counts as a hang.")
]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Seed = Annotated[int, Option(metavar="N", help="Seeds the search.")]
