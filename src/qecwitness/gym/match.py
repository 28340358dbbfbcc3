"""Gives the same shots to a policy and to its rivals, and times each."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from qecwitness.errors import InputError
from qecwitness.gym.client import DecoderClient
from qecwitness.gym.levels import Level
from qecwitness.gym.messages import MAX_BATCH, MAX_BATCH_BITS
from qecwitness.gym.policies import AskedOnce, DecoderPolicy, Policy, RandomPolicy
from qecwitness.gym.recorded import Recorded
from qecwitness.gym.rewards import Score
from qecwitness.gym.sampling import Sampler, Shots, score_shots
from qecwitness.model.faults import Packed

_LOCAL_BATCH_BITS = 1 << 21  # bounds the memory of a batch's texts and scores

# Events, the policy's scores, and where each rival was right.
_Played = tuple[Packed, list[Score], list[NDArray[np.bool_]]]


def _asked_once(policy: Policy) -> Policy:
    """Decoders work in batches, and are timed as they come."""
    return policy if isinstance(policy, DecoderPolicy | RandomPolicy) else AskedOnce(policy)


class Match:
    """`seconds` has each player's time: a rival's by its name, and the policy's under None."""

    def __init__(self, level: Level, policy: Policy, rivals: dict[str, Policy | Packed]) -> None:
        self._level, self.policy = level, _asked_once(policy)
        self._rivals = {
            name: rival if isinstance(rival, np.ndarray) else _asked_once(rival)
            for name, rival in rivals.items()
        }
        self._size = _LOCAL_BATCH_BITS // level.num_detectors
        self.unread: str | None = None
        self.seconds: dict[str | None, float] = {}

    def fresh(self, episodes: int, seed: int | None) -> Iterator[_Played]:
        sampler = Sampler(self._level, "natural", seed)
        for start in range(0, episodes, self._size):
            yield self._play(sampler.take(min(self._size, episodes - start)), None)

    def on_recorded(self, recorded: Recorded, episodes: int) -> Iterator[_Played]:
        for start in range(0, episodes, self._size):
            rows = slice(start, min(start + self._size, episodes))
            events, flips = recorded.events[rows], recorded.flips[rows]
            yield self._play(Shots(events, flips, self._level.matched_flips(events)), rows)

    def served(self, client: DecoderClient, episodes: int, seed: int | None) -> Iterator[_Played]:
        """Only the environment knows the outcomes, so the rivals answer in the same step."""
        level, seeds = self._level, np.random.default_rng(seed)
        players = [(None, self.policy), *self._rivals.items()]
        # Texts may be long, so a step is kept to half of what a server takes.
        size = max(1, min(MAX_BATCH_BITS // level.num_detectors, MAX_BATCH // 2) // len(players))
        for start in range(0, episodes, size):
            count = min(size, episodes - start)
            seen = client.reset_batch(
                count,
                level,
                prompt_style="compact",
                distribution="natural",
                seed=None if seed is None else int(seeds.integers(1 << 62)),
            )
            events = level.pack([observation.syndrome for observation in seen])
            texts = [text for each in players for text in self._answers(*each, events)]
            scores = client.step_batch([each.episode_id for each in seen] * len(players), texts)
            right = np.array([score.logical_correction == 1 for score in scores[count:]], bool)
            yield events, scores[:count], list(right.reshape(-1, count))

    def _play(self, shots: Shots, rows: slice | None) -> _Played:
        level, events = self._level, shots.events
        scores, right = score_shots(level, shots, self._answers(None, self.policy, events)), []
        for name, rival in self._rivals.items():
            parsed: Sequence[bool] | bool = True
            if isinstance(rival, np.ndarray) and rows:
                flips = rival[rows]
            elif isinstance(rival, DecoderPolicy):
                with self._timing(name):
                    flips = rival.predict(events)
            else:
                flips, parsed = level.read_answers(events, self._answers(name, rival, events))
            right.append((flips == shots.flips).all(axis=1) & parsed)
        return events, scores, right

    def _answers(self, name: str | None, player: Policy | Packed, events: Packed) -> Sequence[str]:
        if isinstance(player, np.ndarray):
            raise InputError(f"{name} holds predictions. Give the recorded shots that they are of.")
        with self._timing(name):
            texts = player.answer(self._level, events)
        if name is None and self.unread is None:
            read = self._level.scorer.read
            self.unread = next(
                (text[:80] for text in set(texts) if not read(text).compliance), None
            )
        return texts

    @contextmanager
    def _timing(self, name: str | None) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - started
