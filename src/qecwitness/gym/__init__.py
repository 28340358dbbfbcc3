"""The decoding environment: levels, episodes, prompts, rewards, curriculum and evaluation."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qecwitness.gym.client import DecoderClient
    from qecwitness.gym.frames import Frame, parse_answer
    from qecwitness.gym.levels import NAMED_LEVELS, Level, load_level
    from qecwitness.gym.messages import Observation, State
    from qecwitness.gym.policies import Policy, open_policy, teacher
    from qecwitness.gym.recorded import Recorded, read_recorded
    from qecwitness.gym.rewards import WEIGHTS, Score
    from qecwitness.gym.sampling import Sampler, Shots, score_shots
    from qecwitness.gym.task import DecodingTask

__all__ = [
    "NAMED_LEVELS",
    "WEIGHTS",
    "DecoderClient",
    "DecodingTask",
    "Frame",
    "Level",
    "Observation",
    "Policy",
    "Recorded",
    "Sampler",
    "Score",
    "Shots",
    "State",
    "load_level",
    "open_policy",
    "parse_answer",
    "read_recorded",
    "score_shots",
    "teacher",
]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` can read `gym.options` without NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = (
        "frames",
        "rewards",
        "levels",
        "messages",
        "sampling",
        "policies",
        "client",
        "recorded",
        "task",
    )
    modules = (importlib.import_module(f"{__name__}.{home}") for home in homes)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
