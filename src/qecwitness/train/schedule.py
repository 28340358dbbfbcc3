"""Which level each step trains on: the environment's curriculum, up to the run's own level."""

from bisect import bisect_right
from collections.abc import Sequence

from qecwitness.gym.client import DecoderClient
from qecwitness.gym.curriculum import THRESHOLDS, Curriculum
from qecwitness.gym.levels import Level
from qecwitness.gym.rewards import Score

_MOST_OF_A_RUN = 0.1
"""The share of the steps after which an earlier level is left, passed or not, lest it stall."""


def path_to(target: Level, client: DecoderClient, first: str | None) -> list[Level]:
    """The named levels from `first`, or from the easiest, up to `target`."""
    names = list(THRESHOLDS)
    if target.key not in names or (first is not None and first not in names):
        return [target]
    earlier = names[names.index(first or names[0]) : names.index(target.key)]
    return [*map(client.level, earlier), target]


class LevelSchedule:
    """The curriculum is kept here, and not by the environment, so that checkpoints can hold it.

    Attributes:
        starts: for each level, the first step on it, counted from 0.
    """

    def __init__(self, levels: Sequence[Level], steps: int) -> None:
        self.levels, self.target = levels, levels[-1]
        self.starts = [index * int(steps * _MOST_OF_A_RUN) for index in range(len(levels))]
        self._curricula = {level: Curriculum(level.key) for level in levels[:-1]}

    def level_at(self, step: int) -> Level:
        return self.levels[bisect_right(self.starts, step) - 1]

    def record(self, level: Level, scores: Sequence[Score], next_step: int) -> None:
        """Counts the policy's own answers. A promotion takes effect at `next_step`."""
        if (curriculum := self._curricula.get(level)) is None:
            return
        for ticket, score in zip(curriculum.issue(len(scores)), scores, strict=True):
            curriculum.record(ticket, score.logical_correction)
        if curriculum.level != level.key:
            following = self.levels.index(level) + 1
            self.starts[following] = min(self.starts[following], next_step)
