"""Who says what the right answer to a simulated shot is."""

from qecwitness.gym.levels import Level
from qecwitness.gym.policies import DecoderPolicy, teacher
from qecwitness.train.recipes import OUTCOME


def label_source(level: Level, name: str, *, slow_learner: bool) -> DecoderPolicy | None:
    """None for each shot's true outcome, which is noisy, and right on average.

    Args:
        slow_learner: the model would not outgrow matching, whose labels have no noise.
    """
    if name != "best":
        return None if name == OUTCOME else teacher(level, name)
    return teacher(level) if level.has_optimum or (slow_learner and level.has_matching) else None
