"""Runs a pool's tasks on a Dask cluster, each of whose threads keeps a resident between them."""

import pickle
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

from qecwitness.errors import InconclusiveError, InputError, MissingExtraError

_CONNECT_SECONDS = 10  # Dask's own default would keep a mistyped address waiting
_IDLE_SECONDS = 120  # after which a worker takes the client for dead, and ends its residents


class Cluster:
    """A connection, which many threads may use. `make` is a pickled function of no arguments."""

    def __init__(self, address: str, make: bytes) -> None:
        try:
            import distributed
        except ImportError as error:
            raise MissingExtraError("cluster", error.name) from None
        self._dask: Any = distributed
        try:
            self._client = self._dask.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cluster={address!r} is not a Dask scheduler with workers ({error}). "
                "Start one with `dask scheduler` and `dask worker`, and give its tcp:// address."
            ) from None
        self.width, self._key = sum(self._client.nthreads().values()), uuid.uuid4().hex
        # A task rather than scattered data, so that the scheduler can make it again.
        self._make = self._client.submit(bytes, make, pure=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._client, suppress(OSError):
            self._client.run(_release, self._key, on_error="ignore")

    def prepare(self) -> bool:
        """Dask chooses the thread for each task, so a resident loads with its first one."""
        return True

    def run(self, task: Callable[[Any], Any]) -> Any:
        # The scheduler unpickles each task and may lack qecwitness, so it sees only bytes, and a
        # local function, which travels by value.
        def call(sent: bytes, make: bytes) -> Any:
            return pickle.loads(sent)(make)

        sent = pickle.dumps(partial(_on_resident, self._key, task))
        try:
            return self._client.submit(call, sent, self._make, pure=False).result()
        except self._dask.KilledWorker:
            raise InconclusiveError("Each Dask worker that took it died.") from None

    def close(self) -> None:
        """The connection outlasts each of its threads."""


_residents: dict[tuple[str, int], Any] = {}
_timers: dict[tuple[str, int], threading.Timer] = {}


def _on_resident(key: str, task: Callable[[Any], Any], make: bytes) -> Any:
    place = key, threading.get_ident()
    if timer := _timers.pop(place, None):
        timer.cancel()
    resident = _residents.pop(place, None) or pickle.loads(make)()
    try:
        return task(resident)
    finally:
        _residents[place] = resident
        _timers[place] = timer = threading.Timer(_IDLE_SECONDS, _release, place)
        timer.daemon = True
        timer.start()


def _release(key: str, thread: int | None = None) -> None:
    for place in list(_residents):
        if place[0] == key and thread in (None, place[1]) and (idle := _residents.pop(place, None)):
            idle.close()
