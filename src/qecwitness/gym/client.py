"""The one client, for an environment in this process or behind a URL."""

import secrets
from collections.abc import Sequence
from typing import Any, Self

from qecwitness.errors import InputError
from qecwitness.gym.curriculum import Curriculum
from qecwitness.gym.engine import Engine
from qecwitness.gym.levels import Level, LevelLike
from qecwitness.gym.messages import Observation, State
from qecwitness.gym.options import EpisodeOptions
from qecwitness.gym.remote import RemoteEngine
from qecwitness.gym.rewards import Score
from qecwitness.model.faults import Packed


class DecoderClient:
    """Plays episodes, with a curriculum of its own.

    Args:
        base_url: a running `qecwitness serve`. Without one, the environment runs in this process.
        seed: makes an environment in this process repeatable.
        client_id: names the curriculum on a server, so that a later client can carry on with it.
    """

    def __init__(
        self, base_url: str | None = None, *, seed: int | None = None, client_id: str | None = None
    ) -> None:
        if base_url is not None and seed is not None:
            raise InputError(
                "A server's stream of episodes cannot be seeded by one of its clients. "
                "Pass seed= to reset or reset_batch."
            )
        self.client_id = client_id or secrets.token_hex(16)
        self._engine = Engine(seed=seed) if base_url is None else RemoteEngine(base_url)

    def reset(self, level: "LevelLike | None" = None, **options: Any) -> Observation:
        """A new episode. `options` are `prompt_style`, `distribution` and `seed`."""
        return self.reset_batch(1, level, **options)[0]

    def reset_batch(
        self, count: int, level: "LevelLike | None" = None, **options: Any
    ) -> list[Observation]:
        return self._engine.reset(count, EpisodeOptions(self.client_id, level, **options))

    def step(self, episode_id: str, text: str) -> Score:
        """Scores an answer, which ends the episode."""
        return self._engine.step([episode_id], [text])[0]

    def step_batch(self, episode_ids: Sequence[str], texts: Sequence[str]) -> list[Score]:
        """Repeat an id to score a group of answers to one episode."""
        return self._engine.step(episode_ids, texts)

    def sample(self, count: int, level: LevelLike, **options: Any) -> Packed:
        """Packed detection events for a teacher to label. They are no episodes, and cost little."""
        return self._engine.sample(count, EpisodeOptions(self.client_id, level, **options))

    def decode(self, level: LevelLike, syndrome: Sequence[int]) -> str:
        """PyMatching's answer."""
        return self._engine.decode(level, [syndrome])[0]

    def decode_batch(self, level: LevelLike, syndromes: Sequence[Sequence[int]]) -> list[str]:
        return self._engine.decode(level, syndromes)

    def level(self, level: LevelLike) -> Level:
        """The level as the environment has it, circuit included."""
        return self._engine.level(level)

    def state(self) -> State:
        return self._engine.state(self.client_id)

    def resume(self, level: str) -> None:
        """Takes up the curriculum at a saved `state().curriculum.level`. Drops open episodes."""
        if isinstance(self._engine, RemoteEngine):
            raise InputError(
                "A server keeps the curriculum itself. Resume with the same client_id."
            )
        self._engine.close(self.client_id)
        self._engine.store.client(self.client_id).curriculum = Curriculum(level)

    def close(self) -> None:
        if isinstance(self._engine, RemoteEngine):
            self._engine.disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
