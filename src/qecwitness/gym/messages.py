"""What passes between a client and the environment, in process or over the network."""

from typing import Literal

from msgspec import Struct

from qecwitness.gym.curriculum import CurriculumProgress
from qecwitness.gym.surface import SurfaceSpec

# A server does one thing at a time, so no request may keep the other clients waiting for long.
MAX_BATCH = 8192
MAX_BATCH_BITS = 1 << 20


class Observation(Struct, frozen=True, gc=False):
    """All that a policy may know.

    Attributes:
        level: the level's key, which any call takes for this very circuit.
        syndrome: one bit per detector, in the circuit's order.
    """

    episode_id: str
    level: str
    prompt: str
    syndrome: list[int]
    logical_basis: str


class ServedLevel(Struct, frozen=True):
    """A level as a server has it, with its circuit or error model as text."""

    name: str
    key: str
    circuit: str
    spec: SurfaceSpec | None
    suffix: Literal[".stim", ".dem"] = ".stim"


class State(Struct, frozen=True):
    """One client's standing. It says nothing about any open episode but their number."""

    step_count: int
    open_episodes: int
    curriculum: CurriculumProgress
