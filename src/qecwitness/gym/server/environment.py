"""OpenEnv's view of the engine.

OpenEnv builds one of these for each WebSocket session and for each single HTTP call, so they own
nothing: episodes and curricula live in the engine that they share.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, Any

import msgspec
from msgspec.structs import asdict
from openenv.core.env_server import interfaces, types
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from qecwitness.errors import InputError
from qecwitness.gym.engine import Engine
from qecwitness.gym.options import ANONYMOUS, EpisodeOptions

session_client: ContextVar[str] = ContextVar("session_client", default=ANONYMOUS)
"""The client id of the WebSocket connection being served, if any."""

Name = Annotated[str, Field(max_length=300)]  # the longest file name, and a digest


@dataclass
class ServedDraw(EpisodeOptions):
    """Which episodes a client asks for. With no level, they are of its curriculum's."""

    __pydantic_config__ = ConfigDict(extra="forbid")
    client_id: Name = ANONYMOUS
    level: Name | None = None


_DRAWS = TypeAdapter(ServedDraw)


class DecodingAction(types.Action):  # type: ignore[misc]
    """An answer such as `0:X, 3:Z`, `L0` or `none`. A WebSocket session may leave out the id."""

    text: str
    episode_id: str | None = None


class ResetObservation(types.Observation):  # type: ignore[misc]
    """A new episode."""

    episode_id: str
    level: str
    prompt: str
    syndrome: list[int]
    logical_basis: str


class StepObservation(types.Observation):  # type: ignore[misc]
    """A finished episode: its channels, PyMatching's answer as `reference`, and a right one."""

    episode_id: str
    rewards: dict[str, float]
    pymatching_correct: bool | None
    reference: str | None
    truth: str


class DecodingState(types.State):  # type: ignore[misc]
    """One client's standing."""

    open_episodes: int
    curriculum: dict[str, Any]


def describe_problems(problems: Sequence[Any]) -> str:
    """Pydantic's errors in one sentence, without the input that they quote."""
    causes = [f"{'.'.join(map(str, e['loc']))[:80]}: {e['msg']}" for e in problems[:5]]
    return f"{'; '.join(causes)}. See /docs for the fields."


def state_of(engine: Engine, client_id: str, episode_id: str | None = None) -> DecodingState:
    return DecodingState(episode_id=episode_id, **msgspec.to_builtins(engine.state(client_id)))


class DecodingEnvironment(interfaces.Environment):  # type: ignore[misc]
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self._engine = engine
        self._client_id: str | None = None
        self._episode_id: str | None = None

    def reset(self, /, **fields: Any) -> ResetObservation:
        fields.pop("episode_id", None)  # OpenEnv may offer one; a chosen id could be guessed
        if fields.get("client_id") in (None, ANONYMOUS):
            fields["client_id"] = self._client_id or session_client.get()
        try:
            draw = _DRAWS.validate_python(fields)
        except ValidationError as error:
            raise InputError(describe_problems(error.errors())) from None
        self._client_id = draw.client_id
        (observation,) = self._engine.reset(1, draw)
        self._episode_id = observation.episode_id
        return ResetObservation(**asdict(observation))

    def step(self, action: DecodingAction) -> StepObservation:
        episode_id = self._episode_id if action.episode_id is None else action.episode_id
        if episode_id is None:
            raise InputError("The action has no episode_id. Reset, and send the id that you get.")
        (score,) = self._engine.step([episode_id], [action.text])
        return StepObservation(
            done=True,
            reward=score.reward,
            episode_id=episode_id,
            rewards=score.channels,
            pymatching_correct=score.pymatching_correct,
            reference=score.reference,
            truth=score.truth,
        )

    # OpenEnv hands plain methods to a thread, which would cost more than the episode does.
    async def reset_async(self, /, **fields: Any) -> ResetObservation:
        return self.reset(**fields)

    async def step_async(self, action: DecodingAction) -> StepObservation:
        return self.step(action)

    @property
    def state(self) -> DecodingState:
        return state_of(self._engine, self._client_id or session_client.get(), self._episode_id)

    def get_metadata(self) -> Any:
        return types.EnvironmentMetadata(
            name="qecwitness",
            description="Decode a quantum error correction syndrome by answering in text.",
            version=version("qecwitness"),
        )
