"""`qecwitness serve`"""

from typing import Annotated, Any

from typer import Option

from qecwitness.cli.options import with_options
from qecwitness.gym.options import ServerOptions

_LEVEL = "Also offer this level: a .stim or .dem file, or a large surface code. May be repeated."
Levels = Annotated[list[str] | None, Option(help=_LEVEL)]


@with_options(ServerOptions)
def command(level: Levels = None, **options: Any) -> None:
    """Serve the decoding environment over OpenEnv's HTTP and WebSocket protocol."""
    from qecwitness.gym.server import create_app, serve

    serve(create_app(level or (), **options), options["host"], options["port"])
