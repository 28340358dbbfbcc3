"""The decoding environment: levels, episodes, prompts, rewards, curriculum and evaluation."""

from qecwitness.gym.client import DecoderClient
from qecwitness.gym.frames import Frame, parse_answer
from qecwitness.gym.levels import NAMED_LEVELS, Level, load_level
from qecwitness.gym.messages import Observation, State
from qecwitness.gym.policies import Policy, open_policy, teacher
from qecwitness.gym.rewards import WEIGHTS, Score
from qecwitness.gym.sampling import Sampler, Shots, score_shots

__all__ = [
    "NAMED_LEVELS",
    "WEIGHTS",
    "DecoderClient",
    "Frame",
    "Level",
    "Observation",
    "Policy",
    "Sampler",
    "Score",
    "Shots",
    "State",
    "load_level",
    "open_policy",
    "parse_answer",
    "score_shots",
    "teacher",
]
