"""`qecwitness package`"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from qecwitness.cli.serve import Levels


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    level: Levels = None,
) -> None:
    """Write the decoding environment as a folder for `openenv build` and `openenv push`."""
    from qecwitness.gym.packaging import write_package
    from qecwitness.report.console import say

    write_package(folder, level or ())
    name = shlex.quote(str(folder))
    say(f"The environment is in {folder}. Next:\n  openenv build {name}\n  openenv push {name}")
