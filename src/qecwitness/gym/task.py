"""A level for a trainer of your own: rows of prompts, reward functions, and TRL's environments.

An episode of a client can be scored once, so that nobody learns its outcome by trying. A trainer
scores a prompt once for each reward and each epoch, so here the outcome travels with its row.
"""

from collections.abc import Callable, Sequence
from typing import Any

from qecwitness.errors import InputError
from qecwitness.gym.levels import LevelLike, load_level
from qecwitness.gym.options import EpisodeOptions
from qecwitness.gym.rewards import Score
from qecwitness.gym.sampling import Sampler

Completion = str | Sequence[dict[str, Any]]
"""Text, or the messages of a chat."""


class DecodingTask:
    """`options` are `prompt_style`, `distribution` and `seed`, as a client's `reset` takes them.

    Attributes:
        reward_funcs: one for each channel that the level has, as TRL calls them.
        reward_weights: with these, they add up to `reward`.
    """

    def __init__(self, level: LevelLike, **options: Any) -> None:
        self.level, draw = load_level(level), EpisodeOptions(**options)
        self._sampler = Sampler(self.level, draw.distribution, draw.seed)
        self._style = draw.prompt_style
        self.reward_funcs = list(map(self._channel, self.level.scorer.weights))
        self.reward_weights = list(self.level.scorer.weights.values())

    def rows(self, count: int, *, chat: bool = True) -> list[dict[str, Any]]:
        """Fresh episodes: a `prompt`, as a user's message or as text, and its hidden `outcome`."""
        level, (events, flips, matched) = self.level, self._sampler.take(count)
        effects = (level.effects.of_shots(events, each) for each in (flips, matched))
        return [
            {
                "prompt": [{"role": "user", "content": prompt}] if chat else prompt,
                "outcome": f"{level.digest} {actual:x} {guess:x}",
            }
            for prompt, actual, guess in zip(
                level.prompts(events, self._style), *effects, strict=True
            )
        ]

    def reward(self, completions: Sequence[Completion], **columns: Any) -> list[float]:
        """The weighted reward, as one reward function."""
        return [score.reward for score in self.scores(completions, **columns)]

    def scores(
        self,
        completions: Sequence[Completion],
        outcome: Sequence[str] | None = None,
        environments: Sequence["Rollout"] | None = None,
        **_: Any,
    ) -> list[Score]:
        """Any number of times, in any order."""
        outcomes = [each.outcome for each in environments] if environments else outcome
        if outcomes is None or len(outcomes) != len(completions):
            raise InputError(
                "Each completion needs its episode's outcome. Keep the `outcome` column of "
                "task.rows(), or pass environment_factory=task.environment_factory(...)."
            )
        return list(map(self._score, completions, outcomes))

    def environment_factory(self, num_generations: int) -> Callable[[], "Rollout"]:
        """For TRL. Give its `num_generations`: so many resets in a row share a fresh episode."""
        if num_generations < 1:
            raise InputError(f"num_generations={num_generations} is out of range. Give 1 or more.")
        group: list[dict[str, Any]] = []

        def next_row() -> dict[str, Any]:
            if not group:
                group.extend(self.rows(1, chat=False) * num_generations)
            return group.pop()

        return lambda: Rollout(next_row)

    def _score(self, completion: Completion, outcome: str) -> Score:
        digest, *effects = outcome.split(" ")
        if digest != self.level.digest:
            raise InputError(f"A row is not of {self.level.name}. Use the task that made it.")
        text = completion if isinstance(completion, str) else completion[-1].get("content") or ""
        return self.level.scorer.score(text, *(int(effect, 16) for effect in effects))

    def _channel(self, name: str) -> Callable[..., list[float]]:
        def channel(completions: Sequence[Completion], **columns: Any) -> list[float]:
            return [getattr(score, name) for score in self.scores(completions, **columns)]

        channel.__name__ = name
        return channel


class Rollout:
    """An environment as TRL takes it. It offers no tool: the model's reply is the answer."""

    def __init__(self, next_row: Callable[[], dict[str, Any]]) -> None:
        self._next_row, self.outcome = next_row, ""

    def reset(self, **_: Any) -> str:
        row = self._next_row()
        self.outcome = row["outcome"]
        return str(row["prompt"])
