"""The environment itself: hands out episodes and scores answers, for any number of clients."""

import hashlib
import math
import secrets
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import repeat

from qecwitness.errors import InputError
from qecwitness.gym.bits import unpack
from qecwitness.gym.episodes import Episode, EpisodeStore
from qecwitness.gym.levels import Level, LevelLike, level_key, load_level
from qecwitness.gym.messages import Observation, State
from qecwitness.gym.options import ANONYMOUS, Distribution, EpisodeOptions, PromptStyle, check_seed
from qecwitness.gym.policies import teacher
from qecwitness.gym.rewards import Score
from qecwitness.gym.sampling import Sampler
from qecwitness.model.faults import Packed

# Enough episodes to spread NumPy's cost per call, and few enough that no one reset waits for long.
_LOOKAHEAD_BITS = 1 << 16
_MAX_LOOKAHEAD = 512

# Prompt, syndrome bits, and the effects of the real error and of PyMatching's frame.
_Question = tuple[str, list[int], int, int]


class _Stream:
    """Prepares episodes many at a time, however few are asked for."""

    def __init__(self, sampler: Sampler, style: PromptStyle, lookahead: int) -> None:
        self.sampler, self._style, self._lookahead = sampler, style, lookahead
        self._ready: list[_Question] = []

    def take(self, count: int) -> list[_Question]:
        if len(self._ready) < count:
            level = self.sampler.level
            events, flips, matched = self.sampler.take(
                max(count - len(self._ready), self._lookahead)
            )
            self._ready += zip(
                level.prompts(events, self._style),
                unpack(events, level.num_detectors).tolist(),
                level.effects.of_shots(events, flips),
                level.effects.of_shots(events, matched),
                strict=True,
            )
        taken = self._ready[:count]
        del self._ready[:count]
        return taken


class Engine:
    """Safe to call from several threads.

    Args:
        seed: makes the stream of episodes repeatable. Ids are random regardless.
        secret: mixed into every seed, so that whoever picks a seed cannot work out the outcomes.
        find_level: a server's levels, by a client's text. Without it, any level can be played.
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        secret: bytes = b"",
        store: EpisodeStore | None = None,
        find_level: Callable[[str], Level] | None = None,
    ) -> None:
        check_seed(seed)
        self.store = EpisodeStore(1 << 20, math.inf) if store is None else store
        self._seed = secrets.randbits(128) if seed is None else seed
        self._secret, self._streams_opened = secret, 0
        # A server never takes text for a path.
        self._key: Callable[[LevelLike], str] = str if find_level else level_key
        # Bounded, since clients may name any number of surface codes.
        self._level = lru_cache(16)(find_level or load_level)
        self._stream = lru_cache(32)(self._open_stream)
        self._lock = threading.Lock()

    def level(self, level: LevelLike) -> Level:
        return level if isinstance(level, Level) else self._level(self._key(level))

    def reset(self, count: int, draw: EpisodeOptions) -> list[Observation]:
        """Only unseeded training episodes at the client's current level count for promotion."""
        with self._lock:
            stream = self._stream_for(count, draw, draw.prompt_style)
            questions, chosen = stream.take(count), stream.sampler.level
            client = self.store.client(draw.client_id)
            curriculum = client.curriculum
            counts = (
                chosen.key == curriculum.level
                and draw.distribution == "training"
                and draw.seed is None
                and draw.client_id != ANONYMOUS
            )
            tickets = curriculum.issue(count) if counts else repeat(None, count)
            deadline, scorer = self.store.clock() + self.store.lifetime, chosen.scorer
            episodes = [
                Episode(client, scorer, deadline, actual, matched, ticket)
                for (_, _, actual, matched), ticket in zip(questions, tickets, strict=True)
            ]
            ids = self.store.add(client, episodes)
        key, basis = chosen.key, chosen.logical_basis
        return [
            Observation(episode_id, key, prompt, syndrome, basis)
            for episode_id, (prompt, syndrome, _, _) in zip(ids, questions, strict=True)
        ]

    def step(self, episode_ids: Sequence[str], texts: Sequence[str]) -> list[Score]:
        """Where an id is repeated, every answer is scored and the first counts for promotion."""
        if len(episode_ids) != len(texts):
            raise InputError(f"{len(texts)} texts for {len(episode_ids)} ids. Give one for each.")
        if not all(map(isinstance, [*episode_ids, *texts], repeat(str))):
            raise InputError("An episode id or an answer is not a str. Give text such as '0:X'.")
        scores = []
        with self._lock:
            for episode, text in zip(self.store.finish(episode_ids), texts, strict=True):
                score = episode.scorer.score(text, episode.actual, episode.matched)
                scores.append(score)
                episode.client.answered += 1
                if episode.ticket is not None:
                    episode.client.curriculum.record(episode.ticket, score.logical_correction)
                    episode.ticket = None
        return scores

    def sample(self, count: int, draw: EpisodeOptions) -> Packed:
        with self._lock:
            return self._stream_for(count, draw, "compact").sampler.take(count).events

    def decode(self, level: LevelLike, syndromes: Sequence[Sequence[int]]) -> list[str]:
        with self._lock:
            chosen = self.level(level)
            events, matching = chosen.pack(syndromes), teacher(chosen, "pymatching")
            try:
                return matching.answer(chosen, events)
            except ValueError:
                raise InputError(
                    f"No fault of {chosen.name} gives this syndrome. Pass one from an observation."
                ) from None

    def state(self, client_id: str) -> State:
        with self._lock:
            self.store.sweep()
            client = self.store.peek(client_id)
            return State(client.answered, len(client.open), client.curriculum.progress)

    def close(self, client_id: str) -> None:
        with self._lock:
            self.store.close(client_id)

    def level_of(self, draw: EpisodeOptions) -> Level:
        if draw.level is None:
            return self.level(self.store.peek(draw.client_id).curriculum.level)
        return self.level(draw.level)

    def _stream_for(self, count: int, draw: EpisodeOptions, style: PromptStyle) -> _Stream:
        if not 0 < count <= self.store.capacity:
            raise InputError(f"count={count} is out of range. Ask for 1 to {self.store.capacity}.")
        level = self.level_of(draw)
        if draw.seed is None:
            return self._stream(level, style, draw.distribution)
        return _Stream(Sampler(level, draw.distribution, self._mix(draw.seed)), style, 0)

    def _open_stream(self, level: Level, style: PromptStyle, distribution: Distribution) -> _Stream:
        self._streams_opened += 1
        sampler = Sampler(level, distribution, self._mix(self._seed, self._streams_opened))
        return _Stream(sampler, style, min(_LOOKAHEAD_BITS // level.num_detectors, _MAX_LOOKAHEAD))

    def _mix(self, *numbers: int) -> int:
        text = " ".join(map(hex, numbers)).encode()
        return int.from_bytes(hashlib.blake2b(text, key=self._secret, digest_size=16).digest())
