"""The search loop: seeded units go out to lanes, and their outcomes merge in index order."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from typing import Protocol

import numpy as np

from qecwitness.search.lanes import Lanes, examine
from qecwitness.search.units import Isolation, Outcome, Strategy, Suspect, Unit
from qecwitness.witness.format import Witness

_MOST_FAILED_ISOLATIONS = 6
_MOST_COUNTED_INPUTS = 100_000
_MOST_EXTRA_LAG = 256  # unread units stay in memory
_GRACE_SECONDS = 0.3
# This part of the time budget is left for searching however long loading took, and for shrinking
# however late a finding comes.
_RESERVED = 0.5


class Observer(Protocol):
    def progress(self, fraction: float, replays: int) -> None: ...

    def found(self, witness: Witness) -> None:
        """Called at once; a lighter witness of the same problem may follow."""


@dataclass
class Problem:
    """One distinct problem: its lightest witness so far, and the inputs that showed it."""

    witness: Witness | None = None
    weight: float = math.inf
    inputs: set[Hashable] = field(default_factory=set)
    failed_isolations: int = 0
    lightest_tried: float = math.inf


@dataclass(kw_only=True)
class Search:
    """One search. After `run`, even an interrupted one, the fields hold what it showed.

    Attributes:
        seconds: the time budget, counted from `started` (wall-clock time).
        budget: the most faults to propose.
        first_unit, largest_unit: the faults in a unit of a strategy whose share is 1.
        first: whether to stop at the first finding.
        teardown: whether to end by letting the subject shut down.
        on_outcome: called for each unit, in index order.
        search_replays: the replays up to the end of the last merged unit, without shrinking.
    """

    lanes: Lanes
    strategies: Sequence[Strategy]
    seed: int = 0
    seconds: float = math.inf
    budget: int | None = None
    first_unit: int = 16
    largest_unit: int = 16384
    first: bool = False
    teardown: bool = True
    started: float = field(default_factory=time.time)
    observer: Observer | None = None
    on_outcome: Callable[[Unit, Outcome], None] | None = None

    replays: int = 0
    search_replays: int = 0
    exhaustive_weight: int = -1
    counts: Counter[str] = field(default_factory=Counter)
    problems: dict[Hashable, Problem] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._until = self.started + 0.95 * self.seconds
        self._pending: deque[tuple[Unit, Future[tuple[Outcome, float]]]] = deque()
        self._unread: dict[str, deque[tuple[Unit, Outcome]]] = {
            strategy.name: deque() for strategy in self.strategies if strategy.lag is not None
        }
        self._spent: dict[str, float] = defaultdict(float)
        self._with_gaps: set[str] = set()
        self._proposed = self._merged = 0
        self._halted = False

    def witnesses(self) -> list[tuple[Witness, int]]:
        """Each problem's witness, with the count of other inputs that showed it."""
        return [
            (problem.witness, max(0, len(problem.inputs) - 1))
            for problem in self.problems.values()
            if problem.witness is not None
        ]

    def run(self) -> None:
        for unit, allowance in self._units():
            until = max(self._until, 0 if self._merged else time.time() + _RESERVED * self.seconds)
            task = partial(examine, unit, until, allowance)
            self._pending.append((unit, self.lanes.submit(task)))
            self._merge_while(self._lanes_are_full)
        self._merge_while(lambda: True)
        busy = [future for _, future in self._pending if not future.cancel() and not future.done()]
        # Time is up. Units that finished behind a stuck one are not thrown away.
        for unit, future in self._pending:
            if future in busy or future.cancelled():
                self._with_gaps.add(unit.strategy)
            elif not self._halted:
                self._merge(unit, *future.result())
        if self.teardown and not self._halted and len(busy) < self.lanes.width:
            self._record("shutting down", self.lanes.finish())

    def _units(self) -> Iterator[tuple[Unit, float]]:
        """Gives each strategy a turn, round after round, while the units double in size."""
        index, size = 0, min(self.first_unit, self.largest_unit)
        while True:
            index_before, merged_before = index, self._merged
            for strategy in self.strategies:
                allowance = strategy.time_share * self.seconds * self.lanes.width
                allowance -= self._spent[strategy.name]
                if strategy.exhausted or allowance <= 0:
                    self._unread.pop(strategy.name, None)
                    continue
                # A strategy of costly faults sits out the first rounds, all a slow subject gets.
                if size * strategy.share < 1 and size < self.largest_unit:
                    continue
                self._teach(strategy, index)
                left = math.inf if self.budget is None else self.budget - self._proposed
                if left <= 0 or self._should_stop():
                    return
                rng = np.random.default_rng([self.seed, index])
                faults = strategy.propose(int(min(math.ceil(size * strategy.share), left)), rng)
                if faults is not None and len(faults):
                    self._proposed += len(faults)
                    unit = Unit(
                        strategy.name,
                        index,
                        int(rng.integers(1 << 62)),
                        faults,
                        rebatch=strategy.rebatch,
                        restart_after=strategy.restart_after,
                        one_call=strategy.one_call,
                        completes_weight=strategy.completed_weight,
                    )
                    yield unit, allowance
                    index += 1
            idle = index == index_before and self._merged == merged_before
            if idle and size == self.largest_unit:
                return
            size = min(2 * size, self.largest_unit)

    def _teach(self, strategy: Strategy, index: int) -> None:
        if strategy.lag is None:
            return
        horizon = index - (strategy.lag + min(index // 8, _MOST_EXTRA_LAG) if strategy.lag else 0)
        self._merge_while(lambda: self._merged < horizon)
        unread = self._unread[strategy.name]
        while unread and unread[0][0].index < horizon:
            strategy.learn(*unread.popleft())

    def _lanes_are_full(self) -> bool:
        running = sum(not future.done() for _, future in self._pending)
        return running > self.lanes.width or len(self._pending) > 16 * self.lanes.width

    def _should_stop(self, grace: float = 0) -> bool:
        return self._halted or (self._merged > 0 and time.time() > self._until + grace)

    def _merge_while(self, must_wait: Callable[[], bool]) -> None:
        """Merges the units that are ready, and waits for more as long as `must_wait` says so."""
        while self._pending and not self._halted:
            unit, future = self._pending[0]
            if future.done():
                self._pending.popleft()
                self._merge(unit, *future.result())
            elif must_wait() and not self._should_stop(_GRACE_SECONDS):
                wait([f for _, f in self._pending if not f.done()], 0.1, FIRST_COMPLETED)
            else:
                return
            self._report_progress()

    def _merge(self, unit: Unit, outcome: Outcome, seconds: float) -> None:
        if not self._merged:
            ready = time.time() - seconds
            self._until = max(self._until, ready + _RESERVED * self.seconds)
        self._merged += 1
        self._spent[unit.strategy] += seconds
        self.replays += outcome.replays
        self.search_replays += outcome.replays
        self.counts.update(outcome.counts)
        if not outcome.complete:
            self._with_gaps.add(unit.strategy)
        if unit.completes_weight is not None and unit.strategy not in self._with_gaps:
            self.exhaustive_weight = max(self.exhaustive_weight, unit.completes_weight)
        for unread in self._unread.values():
            unread.append((unit, outcome))
        if self.on_outcome:
            self.on_outcome(unit, outcome)
        for suspect in outcome.suspects:
            self._consider(suspect)
        self._halted = outcome.halt or (self.first and bool(self.witnesses()))

    def _consider(self, suspect: Suspect) -> None:
        problem = self.problems.setdefault(suspect.problem, Problem())
        if len(problem.inputs) < _MOST_COUNTED_INPUTS:
            problem.inputs |= suspect.inputs
        lighter = suspect.weight < min(problem.weight, problem.lightest_tried)
        retry = problem.witness is None and problem.failed_isolations < _MOST_FAILED_ISOLATIONS
        had_its_chance = problem.witness is not None or problem.failed_isolations > 1
        out_of_time = had_its_chance and self._should_stop()
        if (lighter or retry) and not out_of_time:
            problem.lightest_tried = min(problem.lightest_tried, suspect.weight)
            seconds = max(self._until - time.time(), _RESERVED * self.seconds)
            isolation = self.lanes.submit(methodcaller("isolate", suspect, seconds))
            while not wait([isolation], 0.1).done:
                self._report_progress()
            problem.failed_isolations += isolation.result().witness is None
            self._record(suspect.problem, isolation.result())

    def _record(self, key: Hashable, isolation: Isolation) -> None:
        self.replays += isolation.replays
        if (witness := isolation.witness) is None:
            return
        # Isolation can show that a suspect is another problem than it seemed.
        for other_key, other in self.problems.items():
            if other.witness and _identity(other.witness) == _identity(witness):
                key = other_key
        problem = self.problems.setdefault(key, Problem())
        if problem.witness is None or (isolation.minimal and len(witness.fault) < problem.weight):
            problem.witness, problem.weight = witness, len(witness.fault)
            if self.observer:
                self.observer.found(witness)

    def _report_progress(self) -> None:
        if self.observer:
            by_time = (time.time() - self.started) / (self._until - self.started)
            by_replays = self.search_replays / self.budget if self.budget else 0
            self.observer.progress(min(1, max(by_time, by_replays)), self.replays)


def _identity(witness: Witness) -> tuple[str, str, str]:
    return witness.kind, witness.stage, witness.cause
