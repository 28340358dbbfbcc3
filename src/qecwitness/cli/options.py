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
Postselect = Annotated[
    bool,
    Option(
        "--postselect-detectors-with-non-zero-4th-coord",
        "--postselect_detectors_with_non_zero_4th_coord",
        help="Discard shots that light such a detector, as sinter does.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Seed = Annotated[int, Option(metavar="N", help="Seeds the search.")]
