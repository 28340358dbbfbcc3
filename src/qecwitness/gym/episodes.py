"""The open episodes, with their hidden outcomes, and the clients that they belong to."""

import os
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import islice, takewhile

from msgspec import Struct

from qecwitness.errors import InputError
from qecwitness.gym.curriculum import Curriculum
from qecwitness.gym.rewards import Scorer

MAX_CLIENTS = 10_000  # bounds the memory that callers with ever new ids can take
_ID_BYTES = 16  # too many to guess
_SLICES = 16  # expiry and eviction free this share at once, so that most calls do neither


class UnknownEpisodeError(InputError):
    """The episode was never issued, is finished, or has expired."""


class ClientRecord:
    """One client: its curriculum, its count of answers, and its open episodes, oldest first."""

    def __init__(self) -> None:
        self.curriculum = Curriculum()
        self.answered = 0
        self.open: dict[str, None] = {}


class Episode(Struct, gc=False):
    """`actual` and `matched` are effects. `ticket` is None outside the curriculum."""

    client: ClientRecord
    scorer: Scorer
    deadline: float
    actual: int
    matched: int
    ticket: int | None


class EpisodeStore:
    """Holds at most `capacity` episodes, each for at most `lifetime` seconds."""

    def __init__(
        self, capacity: int, lifetime: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.capacity, self.lifetime, self.clock = capacity, lifetime, clock
        self._episodes: dict[str, Episode] = {}
        self._clients: OrderedDict[str, ClientRecord] = OrderedDict()
        self._next_sweep = clock() + lifetime / _SLICES

    def __len__(self) -> int:
        return len(self._episodes)

    def client(self, client_id: str) -> ClientRecord:
        """Opens one if need be, in place of the longest unused."""
        if client_id in self._clients:
            self._clients.move_to_end(client_id)
        else:
            if len(self._clients) >= MAX_CLIENTS:
                self.close(next(iter(self._clients)))
            self._clients[client_id] = ClientRecord()
        return self._clients[client_id]

    def peek(self, client_id: str) -> ClientRecord:
        return self._clients.get(client_id) or ClientRecord()

    def close(self, client_id: str) -> None:
        if client := self._clients.pop(client_id, None):
            self._forget(list(client.open))

    def add(self, client: ClientRecord, episodes: list[Episode]) -> list[str]:
        """Returns their ids, which come from the system's entropy and say nothing about them."""
        self.sweep()
        # The client with the most open episodes pays, so one that floods cannot push others out.
        while (excess := len(self._episodes) + len(episodes) - self.capacity) > 0:
            most = max((each.open for each in self._clients.values()), key=len)
            self._forget(list(islice(most, max(excess, len(most) // _SLICES))))
        ids = os.urandom(_ID_BYTES * len(episodes)).hex(" ", _ID_BYTES).split()
        self._episodes.update(zip(ids, episodes, strict=True))
        client.open.update(dict.fromkeys(ids))
        return ids

    def finish(self, ids: Sequence[str]) -> list[Episode]:
        """Removes all of these episodes, or none. An id may be given more than once."""
        now, episodes = self.clock(), []
        for episode_id in ids:
            episode = self._episodes.get(episode_id)
            if episode is None or episode.deadline < now:
                raise UnknownEpisodeError(
                    f"episode_id={episode_id[:64]!r} is not open: it is unknown, already answered, "
                    "expired, or was dropped to make room. Reset to get a new episode."
                )
            episodes.append(episode)
        self._forget(ids)
        return episodes

    def sweep(self) -> None:
        """Frees expired episodes. Cheap to call often."""
        if (now := self.clock()) >= self._next_sweep:
            self._next_sweep = now + self.lifetime / _SLICES
            self._forget(
                list(takewhile(lambda i: self._episodes[i].deadline < now, self._episodes))
            )

    def _forget(self, ids: Sequence[str]) -> None:
        for episode_id in ids:
            if episode := self._episodes.pop(episode_id, None):
                del episode.client.open[episode_id]
