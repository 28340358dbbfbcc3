"""What passes between a client and the environment, in process or over the network."""

from msgspec import Struct

from qecwitness.gym.curriculum import CurriculumProgress


class Observation(Struct, frozen=True, gc=False):
    """All that a policy may know. `syndrome` has one bit per detector, in the circuit's order."""

    episode_id: str
    level: str
    prompt: str
    syndrome: list[int]
    logical_basis: str


class State(Struct, frozen=True):
    """One client's standing. It says nothing about any open episode but their number."""

    step_count: int
    open_episodes: int
    curriculum: CurriculumProgress
