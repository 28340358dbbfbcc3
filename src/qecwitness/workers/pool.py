"""Runs examiners side by side. The search loop sees only this interface."""

import os
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Self, TypeVar

import psutil

from qecwitness.search.units import Examiner, Isolation, Job, Outcome, Unit

T = TypeVar("T")

# Lanes are threads that each drive a process. Past this many, they would queue for the GIL.
_MOST_DEFAULT_LANES = 16


def core_count() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def default_width() -> int:
    return min(core_count(), _MOST_DEFAULT_LANES)


class Lanes(ABC):
    """Copies of one job's examiner. `width` is how many run at once."""

    width: int

    @abstractmethod
    def submit(self, task: Callable[[Examiner], T]) -> "Future[T]":
        """Runs `task` on whichever examiner is free."""

    @abstractmethod
    def close(self) -> None:
        """Kills every copy of the subject."""

    def finish(self) -> Isolation:
        return self.submit(_finish).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class LocalLanes(Lanes):
    """Examiners on this machine. Each takes tasks once it has loaded, so none holds another up."""

    def __init__(self, job: Job, width: int | None = None) -> None:
        self.width = width or default_width()
        self._examiners = [job.open() for _ in range(self.width)]
        self._tasks: queue.SimpleQueue[tuple[Future[Any], Callable[[Examiner], Any]] | None]
        self._tasks = queue.SimpleQueue()
        for examiner in self._examiners:
            threading.Thread(target=self._serve, args=[examiner], daemon=True).start()

    def submit(self, task: Callable[[Examiner], T]) -> "Future[T]":
        future: Future[T] = Future()
        self._tasks.put((future, task))
        return future

    def close(self) -> None:
        for examiner in self._examiners:
            self._tasks.put(None)
            examiner.close()

    def _serve(self, examiner: Examiner) -> None:
        with suppress(Exception):  # as when the search ends first
            examiner.prepare()
        while item := self._tasks.get():
            future, task = item
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(task(examiner))
                except BaseException as error:
                    future.set_exception(error)


class BorrowedLane(Lanes):
    """One examiner, in the caller's own thread. The caller also closes it."""

    width = 1

    def __init__(self, examiner: Examiner) -> None:
        self._examiner = examiner

    def submit(self, task: Callable[[Examiner], T]) -> "Future[T]":
        future: Future[T] = Future()
        future.set_result(task(self._examiner))
        return future

    def close(self) -> None:
        pass


class ExaminerPool:
    """Lends each thread an idle examiner of one job, and opens another if none is idle."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._idle: queue.LifoQueue[Examiner] = queue.LifoQueue()
        self._opened: list[Examiner] = []
        self._closed = False
        self._lock = threading.Lock()

    @property
    def busy(self) -> bool:
        return self._idle.qsize() < len(self._opened)

    def run(self, task: Callable[[Examiner], T]) -> T:
        try:
            examiner = self._idle.get_nowait()
        except queue.Empty:
            with self._lock:
                if self._closed:
                    raise RuntimeError("the search has ended") from None
                examiner = self._job.open()
                self._opened.append(examiner)
        try:
            return task(examiner)
        finally:
            self._idle.put(examiner)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for examiner in self._opened:
            examiner.close()


def examine(
    unit: Unit, until: float, at_least: float, at_most: float, examiner: Examiner
) -> tuple[Outcome, float]:
    """Replays a unit until the wall-clock time `until`. Also gives the seconds that it took."""
    started = time.time()
    outcome = examiner.examine(unit, min(max(until - started, at_least), at_most))
    return outcome, time.time() - started - outcome.loading_seconds


def _finish(examiner: Examiner) -> Isolation:
    return examiner.finish()
