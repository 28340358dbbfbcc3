"""The routes beyond OpenEnv's own: the baseline, batches, levels and the page."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Annotated

import msgspec
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field

from qecwitness.errors import InputError
from qecwitness.gym.catalogue import Catalogue
from qecwitness.gym.engine import Engine
from qecwitness.gym.messages import MAX_BATCH, MAX_BATCH_BITS, ServedLevel
from qecwitness.gym.options import ANONYMOUS
from qecwitness.gym.server.environment import DecodingState, Name, ServedDraw, state_of

_Batched = Field(max_length=MAX_BATCH, fail_fast=True)
_Bits = Annotated[list[int], Field(fail_fast=True)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Decode(_Request):
    level: Name
    syndrome: _Bits


class BatchDecode(_Request):
    level: Name
    syndromes: Annotated[list[_Bits], _Batched]


@dataclass(kw_only=True)
class BatchDraw(ServedDraw):
    count: Annotated[int, Field(ge=1, le=MAX_BATCH)]


class BatchStep(_Request):
    episode_ids: Annotated[list[str], _Batched]
    texts: Annotated[list[str], _Batched]


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def build_router(engine: Engine, catalogue: Catalogue) -> APIRouter:
    """Handlers are async because the engine is quick and does one thing at a time anyway."""
    router = APIRouter(tags=["Decoding"])
    page, script = (files(__package__).joinpath(n).read_bytes() for n in ("play.html", "play.js"))

    def count_of(batch: BatchDraw) -> int:
        level = engine.level_of(batch)
        if batch.count > (most := MAX_BATCH_BITS // level.num_detectors):
            raise InputError(
                f"count={batch.count} is too many for {level.name}. Ask for at most {most}."
            )
        return batch.count

    @router.get("/", include_in_schema=False)
    @router.get("/web", include_in_schema=False)
    async def play() -> HTMLResponse:
        return HTMLResponse(page)

    @router.get("/play.js", include_in_schema=False)
    async def play_script() -> Response:
        return Response(script, media_type="text/javascript")

    @router.get("/healthz")
    async def healthz() -> Response:
        """Whether the server is up, with its levels and the number of open episodes."""
        engine.store.sweep()
        levels = list(catalogue.levels)
        return _json({"status": "healthy", "levels": levels, "open_episodes": len(engine.store)})

    @router.get("/state")
    async def state(client_id: str = ANONYMOUS) -> DecodingState:
        """One client's curriculum and counts."""
        return state_of(engine, client_id)

    @router.get("/level")
    async def level(name: Name) -> Response:
        """A level's circuit, its reward weights, and its lattice if it has one."""
        found = engine.level(name)
        served = ServedLevel(found.name, found.key, str(found.circuit), found.spec, found.suffix)
        about = {
            "geometry": found.geometry,
            "num_observables": found.num_observables,
            "weights": found.scorer.weights,
        }
        return _json(msgspec.structs.asdict(served) | about)

    @router.post("/decode")
    async def decode(request: Decode) -> Response:
        """PyMatching's answer, as `text`."""
        return _json({"text": engine.decode(request.level, [request.syndrome])[0]})

    @router.post("/batch/decode")
    async def decode_batch(request: BatchDecode) -> Response:
        """A list of PyMatching's answers."""
        return _json(engine.decode(request.level, request.syndromes))

    @router.post("/batch/reset")
    async def reset_batch(batch: BatchDraw) -> Response:
        """A list of observations."""
        return _json(engine.reset(count_of(batch), batch))

    @router.post("/batch/step")
    async def step_batch(batch: BatchStep) -> Response:
        """A list of scores. An id may repeat, to score a group of answers to one episode."""
        return _json(engine.step(batch.episode_ids, batch.texts))

    @router.post("/batch/sample")
    async def sample(batch: BatchDraw) -> Response:
        """Base64 of bit-packed syndromes, in Stim's b8 format. They open no episodes."""
        return _json(engine.sample(count_of(batch), batch).tobytes())

    return router
