"""The one pool. Its workers are this process, local processes, or the threads of a Dask cluster."""

import math
import os
import pickle
import queue
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
import psutil
from numpy.typing import NDArray

from qecwitness.errors import InconclusiveError, QecWitnessError
from qecwitness.workers.cluster import Cluster
from qecwitness.workers.endings import Ending
from qecwitness.workers.pickling import HELD, pickled
from qecwitness.workers.process import Closed, WorkerProcess

_ATTEMPTS = 3  # a task that kills this many workers is the cause, and no accident


class Resident:
    """What a worker keeps between tasks, such as a loaded decoder."""

    def prepare(self) -> bool:
        """Loads ahead, so that a slow worker holds no task up, and says whether that worked."""
        return True

    def close(self) -> None:
        """May be called from any thread, and more than once."""


R = TypeVar("R", bound=Resident)
T = TypeVar("T")


class WorkerLost(InconclusiveError):
    """Each worker that took the task died."""


def core_count() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


class Pool(Generic[R]):
    """Runs each task on the resident of whichever worker is free.

    Args:
        make: gives a worker its resident. It is pickled, as the tasks and their results are.
        width: the number of workers. The default is one for each core, or for each Dask thread.
        here: a local pool's first worker is this process, which has nothing to import.
        head_start: the seconds before the others start, which would only slow a short job.
    """

    def __init__(
        self,
        make: "partial[R]",
        width: int | None = None,
        cluster: str | None = None,
        *,
        here: bool = False,
        head_start: float = 0.2,
    ) -> None:
        self._tasks: queue.SimpleQueue[tuple[Future[Any], Any] | None] = queue.SimpleQueue()
        self._head_start = head_start
        self._closed, self._stack = threading.Event(), ExitStack()
        alone = here and not cluster and (width or core_count()) == 1
        sent = b"" if alone else pickled(make, make.args, "The subject")
        self._workers: list[_Worker]
        if cluster:
            remote = self._stack.enter_context(Cluster(cluster, sent))
            self._workers = [remote] * (width or remote.width)
        else:
            self._workers = [_Local(sent) for _ in range(width or core_count())]
            self._workers[:here] = [_Here(make())] if here else []
        self.width = len(self._workers)
        self._threads = [
            threading.Thread(target=self._serve, args=(worker, here and index > 0), daemon=True)
            for index, worker in enumerate(self._workers)
        ]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, task: Callable[[R], T]) -> "Future[T]":
        future: Future[T] = Future()
        self._tasks.put((future, task))
        return future

    def close(self, *, wait: bool = False) -> None:
        """Ends every worker, at once or with `wait` after the task that it has."""
        self._closed.set()
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads if wait else ():
            thread.join()
        for worker in self._workers:
            worker.close()
        self._stack.close()

    def _serve(self, worker: "_Worker", late: bool) -> None:
        ready = False
        if not self._closed.wait(self._head_start * late):
            with suppress(Exception):
                ready = worker.prepare()
        # Code may need a lock or a GPU to itself. Whether it loads at all is for the first to say.
        if late and not ready:
            return
        while (item := self._tasks.get()) and not self._closed.is_set():
            future, task = item
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(worker.run(task))
                except BaseException as error:
                    future.set_exception(error)


class _Worker(Protocol):
    def prepare(self) -> bool: ...

    def run(self, task: Callable[[Any], Any]) -> Any: ...

    def close(self) -> None: ...


class _Here:
    def __init__(self, resident: Resident) -> None:
        self._resident, self.prepare, self.close = resident, resident.prepare, resident.close

    def run(self, task: Callable[[Any], Any]) -> Any:
        return task(self._resident)


class _Local:
    """A process, which is replaced if it dies."""

    def __init__(self, sent: bytes) -> None:
        self._sent, self._closed, self._lock = sent, False, threading.Lock()
        # A fork is made now, before any thread of the pool can be holding a lock.
        self._process = self._spawn() if HELD else None

    def prepare(self) -> bool:
        with self._lock:
            if self._closed:
                raise Closed
            process = self._process = self._process or self._spawn()
        make = np.frombuffer(self._sent, np.uint8)
        return bool(process.call("settle", make=make, scratch=process.scratch, path=sys.path))

    def run(self, task: Callable[[Any], Any]) -> Any:
        for _ in range(_ATTEMPTS):
            try:
                if self._process is None:
                    self.prepare()
                assert self._process
                result = pickle.loads(self._process.call("run", task=_dump(task)))
            except Ending as error:
                if not error.fatal:
                    raise RuntimeError(f"A worker {error.message}\n{error.log}") from None
                assert self._process
                self._process.close()
                self._process, cause = None, error.cause
            else:
                if isinstance(result, QecWitnessError):
                    raise result
                return result
        raise WorkerLost(f"Its worker died {_ATTEMPTS} times ({cause}). Test it by itself.")

    @staticmethod
    def _spawn() -> WorkerProcess:
        return WorkerProcess(f"{__name__}:TaskHandler", memory_gb=math.inf, inherit=bool(HELD))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process:
                self._process.close()


class TaskHandler:
    """Runs in a local worker. The pickles travel only between our own processes."""

    def settle(self, make: NDArray[np.uint8], scratch: str, path: list[str]) -> bool:
        sys.path[:] = path
        tempfile.tempdir = scratch  # which is removed even if this process is killed
        # A failure to make it is then met again by each task, which can report it.
        self._resident = cache(lambda: pickle.loads(make.data)())
        return bool(self._resident().prepare())

    def run(self, task: NDArray[np.uint8]) -> NDArray[np.uint8]:
        try:
            return _dump(pickle.loads(task.data)(self._resident()))
        except QecWitnessError as error:
            return _dump(error)


def _dump(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(pickle.dumps(value), np.uint8)
