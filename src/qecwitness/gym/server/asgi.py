"""The server with its defaults, for tools that want `module:app`. Run it with one worker."""

from qecwitness.gym.server import create_app

app = create_app()
