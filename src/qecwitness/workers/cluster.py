"""Where work runs: local processes or a Dask cluster, both as `concurrent.futures` executors."""

import pickle
import queue
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from qecwitness.errors import InconclusiveError, InputError, MissingExtraError
from qecwitness.search.units import Examiner, Job
from qecwitness.workers.endings import Ending
from qecwitness.workers.pool import ExaminerPool, Lanes, core_count
from qecwitness.workers.process import Closed, WorkerProcess

T = TypeVar("T")

_ATTEMPTS = 3
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 120


class WorkerLost(InconclusiveError):
    """Each worker that took the task died."""


@dataclass(frozen=True)
class Pool:
    """An executor that runs a lost worker's task again, and how many tasks it runs at once.

    Attributes:
        open_lanes: spreads one search over the pool; None where local lanes do that.
    """

    executor: Executor
    width: int
    open_lanes: Callable[[Job], Lanes] | None = None


@contextmanager
def open_pool(workers: int | None, cluster: str | None) -> Iterator[Pool]:
    if cluster is None:
        width = workers or core_count()
        with _LocalExecutor(width) as executor:
            yield Pool(executor, width)
        return
    try:
        import distributed
    except ImportError as error:
        raise MissingExtraError("cluster", error.name) from None
    try:
        client: Any = distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call, unused-ignore]
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cluster={cluster!r} is not a Dask scheduler with workers ({error}). "
            "Start one with `dask scheduler` and `dask worker`, and give its tcp:// address."
        ) from None
    with client:
        width = workers or sum(client.nthreads().values())
        yield Pool(_DaskExecutor(client), width, partial(_DaskLanes, client, width))


class _LocalExecutor(ThreadPoolExecutor):
    """Each thread hands its task to a worker process, so none outlives this one."""

    def __init__(self, width: int) -> None:
        super().__init__(width, "qecwitness-campaign")
        self._idle: queue.SimpleQueue[WorkerProcess] = queue.SimpleQueue()
        self._processes: list[WorkerProcess] = []
        self._closed = False

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> "Future[T]":
        return super().submit(self._run, _dump(partial(fn, *args, **kwargs)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._closed = True
        super().shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.close()

    def _run(self, task: NDArray[np.uint8]) -> Any:
        for _ in range(_ATTEMPTS):
            try:
                process = self._idle.get_nowait()
            except queue.Empty:
                process = WorkerProcess(f"{__name__}:TaskHandler")
                self._processes.append(process)
            try:
                if self._closed:
                    raise Closed
                reply = process.call("run", task=task, scratch=process.scratch)
                result = pickle.loads(reply.tobytes())
            except Ending as error:
                process.close()
                if not error.fatal:
                    raise RuntimeError(f"A campaign worker {error.message}\n{error.log}") from None
                cause = error.cause
            else:
                self._idle.put(process)
                return result
        raise WorkerLost(f"Its worker died {_ATTEMPTS} times ({cause}). Test it by itself.")


class TaskHandler:
    """Runs in a local campaign worker. The pickles travel only between our own processes."""

    def run(self, task: NDArray[np.uint8], scratch: str) -> NDArray[np.uint8]:
        tempfile.tempdir = scratch  # which is removed even if this process is killed
        return _dump(pickle.loads(task.tobytes())())


def _dump(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(pickle.dumps(value), np.uint8)


class _DaskExecutor(Executor):
    """The scheduler unpickles each task, and may lack qecwitness. So it sees only bytes."""

    def __init__(self, client: Any) -> None:
        self._inner: Executor = client.get_executor(pure=False)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> "Future[T]":
        def call(sent: bytes, *more: Any) -> Any:  # a local function travels by value
            return pickle.loads(sent)(*more)

        *plain, last = args
        if isinstance(last, _Shared):
            return self._inner.submit(call, pickle.dumps(partial(fn, *plain)), last.future)
        return self._inner.submit(call, pickle.dumps(partial(fn, *args)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._inner.shutdown(wait=False)


@dataclass
class _Shared:
    future: Any


class _DaskLanes(Lanes):
    """Units run on any worker, which keeps its examiners between them."""

    def __init__(self, client: Any, width: int, job: Job) -> None:
        self.width, self._client, self._key = width, client, uuid.uuid4().hex
        self._executor = _DaskExecutor(client)
        # A task rather than scattered data, so that the scheduler can make it again.
        self._job = client.submit(bytes, pickle.dumps(job), pure=False)

    def submit(self, task: Callable[[Examiner], T]) -> "Future[T]":
        return self._executor.submit(_on_examiner, self._key, task, _Shared(self._job))

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        with suppress(OSError):
            self._client.run(_release, self._key, on_error="ignore")


_examiners: dict[str, ExaminerPool] = {}
_timers: dict[str, threading.Timer] = {}
_lock = threading.Lock()


def _on_examiner(key: str, task: Callable[[Examiner], T], job: bytes) -> T:
    with _lock:
        if key not in _examiners:
            _examiners[key] = ExaminerPool(pickle.loads(job))
        pool = _examiners[key]
    try:
        return pool.run(task)
    finally:
        with _lock:  # in case the client is killed, and never releases them
            if key in _timers:
                _timers[key].cancel()
            _timers[key] = threading.Timer(_IDLE_SECONDS, _release, [key, True])
            _timers[key].daemon = True
            _timers[key].start()


def _release(key: str, only_if_idle: bool = False) -> None:
    with _lock:
        if key in _examiners and not (only_if_idle and _examiners[key].busy):
            _examiners.pop(key).close()
        if key in _timers:
            _timers.pop(key).cancel()
