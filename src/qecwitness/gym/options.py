"""The options of an episode and of a server. `--help` reads them, so this imports no NumPy."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from qecwitness.errors import InputError, did_you_mean
from qecwitness.options import Help

PromptStyle = Literal["geometry", "compact", "parity"]
Distribution = Literal["training", "natural"]
STYLES, DISTRIBUTIONS = get_args(PromptStyle), get_args(Distribution)
TEACHERS = ("best", "optimal", "pymatching", "pymatching-correlated")

ANONYMOUS = ""
"""The client id shared by callers that give none. It has no curriculum."""


@dataclass
class EpisodeOptions:
    """Which episodes a client asks for.

    Attributes:
        level: whatever `load_level` takes, or None for the curriculum's.
        seed: equal seeds give equal episodes, which therefore do not count for the curriculum.
    """

    client_id: str = ANONYMOUS
    level: Any = None
    prompt_style: PromptStyle = "geometry"
    distribution: Distribution = "training"
    seed: int | None = None

    def __post_init__(self) -> None:
        require_one_of(STYLES, "prompt_style", self.prompt_style)
        require_one_of(DISTRIBUTIONS, "distribution", self.distribution)
        check_seed(self.seed)


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """Where a server listens, and the limits that bound its memory."""

    host: Annotated[str, Help("Loopback, unless 0.0.0.0 opens it up.")] = "127.0.0.1"
    port: Annotated[int, Help("0 takes any free port.")] = 7860  # where a Space expects it
    max_episodes: Annotated[int, Help("Open episodes to keep.")] = 32_768
    episode_seconds: Annotated[float, Help("How long an episode stays open.")] = 3600
    max_sessions: Annotated[int, Help("WebSocket sessions at once.")] = 256

    def __post_init__(self) -> None:
        if min(self.max_episodes, self.max_sessions) < 1 or not self.episode_seconds > 0:
            raise InputError("The limits on episodes, their seconds and sessions must be above 0.")


def require_one_of(known: Collection[str], name: str, value: object) -> None:
    if value not in known:
        raise InputError(
            f"{name}={value!r} is unknown.{did_you_mean(str(value), known)} "
            f"Use one of {', '.join(known)}."
        )


def check_seed(seed: int | None) -> None:
    if seed is not None and seed < 0:
        raise InputError(f"seed={seed} is negative. Use 0 or more.")
