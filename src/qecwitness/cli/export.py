"""`qecwitness export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def command(
    witness: Annotated[Path, Argument(metavar="WITNESS", help="A file from `test`.")],
) -> None:
    """Print a decoder witness as a script that needs only Stim, NumPy and the decoder."""
    from qecwitness.decoders.script import script_text
    from qecwitness.report.console import write
    from qecwitness.search.witness import load_witness

    write(script_text(load_witness(witness), witness))
