"""`qecwitness serve`. Its defaults are those of `gym/server/app.py`."""

from typing import Annotated, Any

from typer import Option

_LEVEL = "Also offer this level: a .stim file or a large surface code. May be repeated."


def command(
    port: Annotated[int | None, Option(min=0, max=65535, help="0 takes any free port.")] = None,
    host: Annotated[str | None, Option(help="Loopback, unless 0.0.0.0 opens it up.")] = None,
    level: Annotated[list[str] | None, Option(help=_LEVEL)] = None,
    max_episodes: Annotated[int | None, Option(min=1, help="Open episodes to keep.")] = None,
    episode_seconds: Annotated[float | None, Option(help="How long an episode stays open.")] = None,
    max_sessions: Annotated[int | None, Option(min=1, help="WebSocket sessions at once.")] = None,
) -> None:
    """Serve the decoding environment over OpenEnv's HTTP and WebSocket protocol."""
    from qecwitness.gym.server import create_app, serve

    limits = _given(
        max_episodes=max_episodes, episode_seconds=episode_seconds, max_sessions=max_sessions
    )
    serve(create_app(level or (), **limits), **_given(host=host, port=port))


def _given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
