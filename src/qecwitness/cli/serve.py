"""`qecwitness serve`"""

from typing import Annotated

from typer import Option

_LEVEL = "Also offer this level: a .stim file or a large surface code. May be repeated."


def command(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 7860,
    host: Annotated[str, Option(help="0.0.0.0 opens it to the network.")] = "127.0.0.1",
    level: Annotated[list[str] | None, Option(help=_LEVEL)] = None,
    max_episodes: Annotated[int, Option(min=1, help="Open episodes to keep.")] = 32_768,
    episode_seconds: Annotated[float, Option(help="How long an episode stays open.")] = 3600,
    max_sessions: Annotated[int, Option(min=1, help="WebSocket sessions at once.")] = 256,
) -> None:
    """Serve the decoding environment over OpenEnv's HTTP and WebSocket protocol."""
    from qecwitness.gym.server import create_app, serve

    app = create_app(
        level or (),
        max_episodes=max_episodes,
        episode_seconds=episode_seconds,
        max_sessions=max_sessions,
    )
    serve(app, host, port)
