"""The engine's calls, made over HTTP. Needs neither OpenEnv nor the server's code."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

import httpx
import msgspec
import numpy as np

from qecwitness.errors import InputError, QecWitnessError
from qecwitness.gym import keys
from qecwitness.gym.episodes import UnknownEpisodeError
from qecwitness.gym.levels import Level, LevelLike, level_key
from qecwitness.gym.messages import Observation, ServedLevel, State
from qecwitness.gym.options import EpisodeOptions
from qecwitness.gym.rewards import Score
from qecwitness.model.faults import Packed
from qecwitness.model.target import parse_stim

_T = TypeVar("_T")
_TIMEOUT = httpx.Timeout(120, connect=10)  # a busy server may first have a level to build


class ServerError(QecWitnessError):
    """The server could not be reached, or did not answer as this environment does."""


class RemoteEngine:
    def __init__(self, base_url: str) -> None:
        self._url = base_url
        try:
            self._http = httpx.Client(base_url=base_url, timeout=_TIMEOUT)
        except httpx.InvalidURL as error:
            raise InputError(
                f"{base_url!r}: {error}. Give one like http://127.0.0.1:7860."
            ) from None
        self._levels: dict[str, Level] = {}

    def level(self, level: LevelLike) -> Level:
        """Asks every time, since a restarted server may have another circuit under one name."""
        served = self._call("GET", "/level", ServedLevel, params={"name": _name(level)})
        if served.key not in self._levels:
            circuit = parse_stim(served.circuit, served.suffix, served.name)
            self._levels[served.key] = Level(served.name, circuit, served.spec)
        return self._levels[served.key]

    def reset(self, count: int, draw: EpisodeOptions) -> list[Observation]:
        return self._post("/batch/reset", list[Observation], count=count, **_fields(draw))

    def step(self, episode_ids: Sequence[str], texts: Sequence[str]) -> list[Score]:
        return self._post("/batch/step", list[Score], episode_ids=episode_ids, texts=texts)

    def sample(self, count: int, draw: EpisodeOptions) -> Packed:
        data = self._post("/batch/sample", bytearray, count=count, **_fields(draw))
        return np.frombuffer(data, np.uint8).reshape(count, -1)

    def decode(self, level: LevelLike, syndromes: Sequence[Sequence[int]]) -> list[str]:
        return self._post("/batch/decode", list[str], level=_name(level), syndromes=syndromes)

    def state(self, client_id: str) -> State:
        return self._call("GET", "/state", State, params={"client_id": client_id})

    def disconnect(self) -> None:
        self._http.close()

    def _post(self, path: str, reply: type[_T], **fields: object) -> _T:
        try:
            body = msgspec.json.encode(fields, enc_hook=lambda array: array.tolist())
        except (AttributeError, UnicodeEncodeError) as error:
            raise InputError(f"Cannot send this: {error}. Use text, numbers and lists.") from None
        return self._call(
            "POST", path, reply, content=body, headers={"content-type": "application/json"}
        )

    def _call(self, method: str, path: str, reply: type[_T], **request: Any) -> _T:
        try:
            response = self._http.request(method, path, **request)
        except httpx.HTTPError as error:
            raise ServerError(
                f"Cannot reach {self._url} ({error}). Check the URL and the server."
            ) from None
        if response.status_code == 413:
            raise InputError(f"The request is too large for {self._url}. Send a smaller batch.")
        try:
            if response.status_code in (410, 422):
                kind = UnknownEpisodeError if response.status_code == 410 else InputError
                raise kind(msgspec.json.decode(response.content, type=dict[str, str])["detail"])
            return msgspec.json.decode(response.content, type=reply)
        except (msgspec.DecodeError, KeyError):
            raise ServerError(
                f"{self._url} answered {path} with status {response.status_code} and "
                f"{response.text[:200]!r}. Check that it is a qecwitness server."
            ) from None


def _fields(draw: EpisodeOptions) -> dict[str, Any]:
    """Those that differ from the defaults, which the server has too."""
    named = vars(draw) | {"level": None if draw.level is None else _name(draw.level)}
    return {name: value for name, value in named.items() if value != getattr(EpisodeOptions, name)}


def _name(level: LevelLike) -> str:
    """A circuit or a file goes by its content. A bare name that is no file here is the server's."""
    if isinstance(level, str) and not os.path.dirname(level) and not os.path.lexists(level):
        return keys.as_unicode(level)
    return keys.as_unicode(level_key(level))
