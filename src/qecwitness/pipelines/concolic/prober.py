"""The search by operands, in the process that traces. A *probe* is one run that logs them."""

import heapq
import itertools
import os
import sys
import time
from collections import deque
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from qecwitness.model.faults import Fault
from qecwitness.pipelines.concolic.board import Board, Probes
from qecwitness.pipelines.concolic.climbing import Climb
from qecwitness.pipelines.concolic.moves import Moves
from qecwitness.pipelines.concolic.sweeping import Request, Sweeps
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.runner import Runner
from qecwitness.tracing.instrument import Instrumented, install
from qecwitness.tracing.operands import log, rewriting
from qecwitness.tracing.operands.literals import Literals, literals_in
from qecwitness.tracing.operands.nearness import Goal
from qecwitness.workers.loading import is_users

_SEEDS = 24  # random faults, and as many clusters, of weights up to the promise
_HISTORY = 4  # Probes share the decoder's state, so these may be the cause of a failure.
_HEAD_START = 2000
_MOST_LIBRARY_FILES = 12  # Each takes some time to rewrite.
# The hooks themselves run on the first few of these, and the rest read the code that they run.
_NEVER_REWRITTEN = ("qecwitness", "numpy", "scipy", "stim", "numba", "llvmlite", "jax", "torch")
# What one probe is charged to a task. The task that has been charged the least goes next.
_SURVEY, _SWEEP, _CLIMB, _STREAK = 0.01, 0.4, 1.0, 4.0
_IN_A_LIBRARY = 4  # times as much
_WITHOUT_A_RUN = 0.5  # times as much
_FORGIVEN = 0.5  # of a climb's charges, for each record


@dataclass
class _Task:
    probes: Probes
    price: float
    climb: Climb | None = None
    with_literals: bool = False
    last: Any = None


class Prober:
    """`running` names a file that holds the fault being run, for when the process dies of it."""

    def __init__(
        self, runner: Runner, space: FaultSpace, promise: int, seed: int, running: str
    ) -> None:
        self._runner, self._moves = runner, Moves(space.model, promise, seed)
        self._running = np.memmap(running, np.int32, "r+").view(np.ndarray)
        self._board = Board()
        self._sweeps = Sweeps(self._board, self._moves)
        self._tasks: list[tuple[float, int, _Task]] = []
        self._order = itertools.count()
        self._problems: set[object] = set()
        self._recent: deque[Fault] = deque(maxlen=_HISTORY)
        self._literals = Literals()
        self._code = [Instrumented(rewriting.rewrite, is_users)]
        # Libraries and literals slow every probe, and the user's own comparisons are likelier.
        self._runs_until_libraries = _HEAD_START + 4 * space.num_atoms
        self._begin()

    def probe(self, runs: int, seconds: float) -> dict[str, Any]:
        """Goes on with the search, and stops early if it meets a new kind of failure.

        Its "faults" are worth a replay in that order: those that failed, and those that went a new
        way, which may set up a failure in a later cycle.
        """
        install(*self._code)
        until, done, is_new = time.monotonic() + seconds, 0, False
        faults: list[Fault] = []
        while done < runs and not is_new and time.monotonic() < until and self._has_work():
            charged, _, task = heapq.heappop(self._tasks)
            gains = task.climb and task.climb.gains
            try:
                fault = task.probes.send(task.last)
            except StopIteration:
                self._take_on_news()
                continue
            if fault is not None:
                done, self._runs_until_libraries = done + 1, self._runs_until_libraries - 1
                log.literals = self._literals if task.with_literals else Literals()
                task.last, problems = self._run(fault)
                is_new = not problems <= self._problems
                self._problems |= problems
                if self._board.notice(fault, task.last) or problems:
                    faults += [*self._recent, fault] if is_new else [fault]
                self._recent.append(fault)
            if task.climb and task.climb.gains != gains:
                charged *= _FORGIVEN
            price = task.price * (task.climb.starts if task.climb else 1)
            self._add(task, charged + price * (_WITHOUT_A_RUN if fault is None else 1))
            self._take_on_news()
        return {"runs": done, "faults": faults, "failed": is_new, "finished": not self._has_work()}

    def _begin(self) -> None:
        self._add(_Task(self._seeds(), 0, with_literals=len(self._code) > 1))
        self._add(_Task(self._sweeps.survey(), _SURVEY, with_literals=len(self._code) > 1))

    def _has_work(self) -> bool:
        if len(self._code) == 1 and (self._runs_until_libraries <= 0 or not self._tasks):
            own_files, libraries = self._files_in_use()
            self._literals = literals_in([*own_files, *libraries])
            self._code.append(Instrumented(rewriting.rewrite, libraries.__contains__))
            install(*self._code)
            if libraries or self._literals:
                self._begin()
        return bool(self._tasks)

    def _run(self, fault: Fault) -> tuple[log.Log, set[object]]:
        self._running[: len(fault) + 1] = (len(fault), *fault)
        log.take_log()
        path = self._runner.run_apart(fault)
        return log.take_log(), {(each.kind, each.stage, each.cause) for each in path.divergences}

    def _seeds(self) -> Probes:
        self._board.rate((), (yield ()))
        for weight in np.geomspace(1, self._moves.promise, _SEEDS).round().astype(int).tolist():
            for fault in (self._moves.random(weight), self._moves.cluster(weight)):
                self._board.rate(fault, (yield fault))

    def _add(self, task: _Task, charged: float = 0) -> None:
        heapq.heappush(self._tasks, (charged, next(self._order), task))

    def _take_on_news(self) -> None:
        """A new task starts with a charge, so that the survey has shown where to start it."""
        board, sweeps = self._board, self._sweeps
        wait = _SURVEY * self._moves.atoms
        for request in [*map(Request, board.new_sites), *sweeps.requests]:
            price = _SWEEP * (1 + 3 * request.retry + len(request.kept) / 4)
            task = _Task(sweeps.probes(request), price * _markup(request.site))
            task.with_literals = request.site in log.result_sites
            self._add(task, wait)
        for goal in board.new_goals:
            climb = Climb(goal, board, self._moves)
            self._add(_Task(climb.probes(), self._price(goal) * _markup(goal.site), climb), wait)
        board.new_sites, board.new_goals, sweeps.requests = [], [], []

    def _price(self, goal: Goal) -> float:
        """A way that some run has gone is less likely to hide a bug than one that none has."""
        is_untaken = goal.aim in ("true", "false") and not self._board.best[goal]
        return _CLIMB if is_untaken or self._board.best[goal] < 0 else _STREAK

    def _files_in_use(self) -> tuple[list[str], list[str]]:
        """The user's files that a cycle runs, and those of installed packages."""
        files: dict[str, None] = {}

        def note(frame: FrameType, *_: object) -> None:
            files[frame.f_code.co_filename] = None

        sys.setprofile(note)
        try:
            self._run(self._moves.random(1))
        finally:
            sys.setprofile(None)
        return [*filter(is_users, files)], [*filter(_may_rewrite, files)][:_MOST_LIBRARY_FILES]


def _markup(site: int) -> float:
    return 1 if is_users(log.files[site]) else _IN_A_LIBRARY


def _may_rewrite(filename: str) -> bool:
    for folder, package in itertools.pairwise(filename.split(os.sep)):
        if folder in ("site-packages", "dist-packages"):
            return package not in _NEVER_REWRITTEN
    return False
