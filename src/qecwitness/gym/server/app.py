"""Puts the server together, and runs it."""

import json
import secrets
import socket
import sys
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from openenv.core.env_server.http_server import HTTPEnvServer
from openenv.core.env_server.types import ConcurrencyConfig
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from qecwitness.errors import InputError
from qecwitness.gym.catalogue import Catalogue
from qecwitness.gym.engine import Engine
from qecwitness.gym.episodes import EpisodeStore, UnknownEpisodeError
from qecwitness.gym.levels import LevelLike
from qecwitness.gym.options import EpisodeOptions, ServerOptions
from qecwitness.gym.server import environment
from qecwitness.gym.server.routes import build_router

# Room for the largest batch of ordinary answers, and for the longest single one.
MAX_BODY_BYTES = 4 << 20
MAX_MESSAGE_BYTES = 1 << 20


def create_app(levels: Sequence[LevelLike] = (), **options: Any) -> FastAPI:
    """`levels` are offered beside the named ones. `options` are those of `ServerOptions`."""
    limits = ServerOptions(**options)
    catalogue = Catalogue(levels)
    store = EpisodeStore(limits.max_episodes, limits.episode_seconds)
    engine = Engine(secret=secrets.token_bytes(32), store=store, find_level=catalogue)
    for name in catalogue.levels:  # so that no client waits for a first use
        engine.reset(1, EpisodeOptions("warm-up", name, distribution="natural", seed=0))
    engine.close("warm-up")

    # OpenEnv reads the version here as that of its protocol.
    app = FastAPI(title=f"qecwitness {version('qecwitness')}", version="1.0.0")
    HTTPEnvServer(
        partial(environment.DecodingEnvironment, engine),
        environment.DecodingAction,
        environment.StepObservation,
        reset_observation_cls=environment.ResetObservation,
        state_cls=environment.DecodingState,
        concurrency_config=ConcurrencyConfig(
            max_concurrent_envs=limits.max_sessions,
            session_timeout=600,  # so that abandoned sessions give up their places
        ),
        env_name="qecwitness",
    ).register_routes(app)
    # OpenEnv's /state cannot be told whose state is wanted.
    app.router.routes[:] = [r for r in app.router.routes if getattr(r, "path", "") != "/state"]
    app.include_router(build_router(engine, catalogue))
    for refusal in (InputError, RequestValidationError, HTTPException):
        app.add_exception_handler(refusal, _refuse)
    app.add_middleware(_Sessions, engine=engine)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    return app


def serve(app: FastAPI, host: str = ServerOptions.host, port: int = ServerOptions.port) -> None:
    """Runs until interrupted. Port 0 takes any free port; the address goes to standard error."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns off Nagle's algorithm only on sockets that name their protocol.
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
            listener.listen()
        except (OSError, OverflowError, TypeError) as error:  # or no port, or no name at all
            raise InputError(
                f"Cannot listen on {host}:{port}: {error}. Change --port or --host."
            ) from None
        shown = f"[{host}]" if ":" in host else host
        print(f"Serving on http://{shown}:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
        config = uvicorn.Config(
            app,
            log_level="warning",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            timeout_keep_alive=75,  # longer than clients and proxies keep an idle connection
            timeout_graceful_shutdown=3,  # an open session must not hold up Ctrl-C
        )
        uvicorn.Server(config).run([listener])


class _Sessions:
    """Makes each WebSocket connection a client, and frees its episodes when it ends."""

    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self._app, self._engine = app, engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self._app(scope, receive, send)
            return
        client_id = secrets.token_hex(16)
        token = environment.session_client.set(client_id)
        try:
            await self._app(scope, receive, send)
        finally:
            environment.session_client.reset(token)
            self._engine.close(client_id)


async def _refuse(_: Request, error: Exception) -> Response:
    """One sentence. FastAPI's own reply quotes the input, and fails on NaN or broken Unicode."""
    cause: object = str(error)
    status = 410 if isinstance(error, UnknownEpisodeError) else 422
    if isinstance(error, RequestValidationError):
        cause = list(error.errors())
    elif isinstance(error, HTTPException):
        cause, status = error.detail, error.status_code
    if isinstance(cause, list):
        cause = environment.describe_problems(cause)
    return Response(json.dumps({"detail": cause}), status, media_type="application/json")
