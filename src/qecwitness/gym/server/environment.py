"""OpenEnv's view of the engine.

OpenEnv builds one of these for each WebSocket session and for each single HTTP call, so they own
nothing: episodes and curricula live in the engine that they share.
"""

from contextvars import ContextVar
from importlib.metadata import version
from typing import Annotated, Any

import msgspec
from msgspec.structs import asdict
from openenv.core.env_server import interfaces, types

from qecwitness.errors import InputError
from qecwitness.gym.engine import ANONYMOUS, Engine
from qecwitness.gym.prompts import DEFAULT_STYLE, PromptStyle
from qecwitness.gym.sampling import DEFAULT_DISTRIBUTION, Distribution

session_client: ContextVar[str] = ContextVar("session_client", default=ANONYMOUS)
"""The client id of the WebSocket connection being served, if any."""

MAX_NAME_CHARS = 300  # the longest file name, and a digest
_Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_CHARS)]


class _ResetOptions(msgspec.Struct, forbid_unknown_fields=True):
    level: _Name | None = None
    prompt_style: PromptStyle = DEFAULT_STYLE
    distribution: Distribution = DEFAULT_DISTRIBUTION
    seed: int | None = None
    client_id: _Name | None = None
    episode_id: _Name | None = None  # OpenEnv may offer one; a chosen id could be guessed


class DecodingAction(types.Action):  # type: ignore[misc]
    """A Pauli frame such as `0:X, 3:Z`, or `none`. A WebSocket session may leave out the id."""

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
    """A finished episode: the five channels, and PyMatching's answer as `reference`."""

    episode_id: str
    rewards: dict[str, float]
    pymatching_correct: bool
    reference: str


class DecodingState(types.State):  # type: ignore[misc]
    """One client's standing."""

    open_episodes: int
    curriculum: dict[str, Any]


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
        try:
            options = msgspec.convert(fields, _ResetOptions)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise InputError(
                f"{str(error)[:200]}. Reset takes level, prompt_style (geometry, compact or "
                "parity), distribution (training or natural), seed and client_id."
            ) from None
        self._client_id = options.client_id or self._client_id or session_client.get()
        (observation,) = self._engine.reset(
            self._client_id,
            1,
            options.level,
            options.prompt_style,
            options.distribution,
            options.seed,
        )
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
            description="Decode a surface code syndrome from Stim by answering with a Pauli frame.",
            version=version("qecwitness"),
        )
