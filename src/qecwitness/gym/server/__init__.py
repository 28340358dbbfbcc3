"""The environment over HTTP and WebSocket, on OpenEnv. Needs the `serve` extra."""

from qecwitness.errors import MissingExtraError

try:
    from qecwitness.gym.server.app import create_app, serve
except ModuleNotFoundError as error:
    raise MissingExtraError("serve", error.name) from error

__all__ = ["create_app", "serve"]
