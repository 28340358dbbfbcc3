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

from qecwitness.errors import InconclusiveError
from qecwitness.model.faults import Faults
from qecwitness.search.exhaustion import Exhaustion
from qecwitness.search.units import Isolation, Outcome, Strategy, Suspect, Unit
from qecwitness.search.witness import Witness
from qecwitness.workers.pool import Lanes, examine

_MOST_FAILED_ISOLATIONS = 6
_MOST_COUNTED_INPUTS = 100_000
_MOST_EXTRA_LAG = 256  # unread units stay in memory
_GRACE_SECONDS = 0.3
# This part of the time budget is left for searching however long loading took, and for shrinking
# however late a finding comes.
_RESERVED = 0.5
OVERTIME_SECONDS = 70.0
"""With no budget given, what a run may add to finish its single faults: a minute, and slack."""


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
    lightest_seen: float = math.inf


@dataclass(kw_only=True)
class Search:
    """One search. After `run`, even an interrupted one, the fields hold what it showed.

    Attributes:
        seconds: the time budget, counted from `started` (wall-clock time).
        budget: the most faults to propose.
        overtime: whether single faults may be finished past those two.
        promise: with 0, a pass needs only the empty fault.
        admit: makes proposed faults possible, and leaves out those that no subject would see.
        first_unit, largest_unit: the faults in a unit of a strategy whose share is 1.
        first: whether to stop at the first finding.
        teardown: whether to end by letting the subject shut down.
        on_outcome: called for each unit, in index order.
        search_replays: the replays up to the end of the last merged unit, without shrinking.
    """

    lanes: Lanes
    strategies: Sequence[Strategy]
    atoms: int
    promise: int = 1
    admit: Callable[[Faults], Faults] = field(default=lambda faults: faults)
    overtime: bool = False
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
    counts: Counter[str] = field(default_factory=Counter)
    problems: dict[Hashable, Problem] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._until = self.started + 0.95 * self.seconds
        self._pending: deque[tuple[Unit, Future[tuple[Outcome, float]]]] = deque()
        self._unread: dict[str, deque[tuple[Unit, Outcome]]] = {
            strategy.name: deque() for strategy in self.strategies if strategy.lag is not None
        }
        self._spent: dict[str, float] = defaultdict(float)
        self._exhaustion = Exhaustion(self.atoms, min(1, self.promise), self.admit)
        self._interruption: str | None = None
        self._proposed = self._merged = self._index = 0
        self._halted = self._in_overtime = False
        self._loading = 0.0
        self._busy: list[Future[tuple[Outcome, float]]] = []

    def witnesses(self) -> list[tuple[Witness, int]]:
        """Each problem's witness, with the count of other inputs that showed it."""
        return [
            (problem.witness, max(0, len(problem.inputs) - 1))
            for problem in self.problems.values()
            if problem.witness is not None
        ]

    @property
    def exhaustive_weight(self) -> int:
        return self._exhaustion.weight

    def missing(self) -> str | None:
        """Why a search with no witness has not shown a pass, and what would; None if it has."""
        shown = self._exhaustion
        if shown.enough:
            return None
        if self._interruption:
            return self._interruption
        if not shown.unsettled:
            return "A single fault went wrong once, and not when it was replayed. Run it again."
        seconds = 2 * shown.seconds_for(shown.total) / self.lanes.width + self._loading
        remedy = "A larger --deadline may settle them, unless the verdict ran out of effort."
        if shown.unproposed or self._should_stop():
            needed = f", or about --seconds {max(seconds, 1.5 * self.seconds):.0f}"
            remedy = f"Give --replays {shown.total} alone{needed * (self.seconds < math.inf)}."
        return (
            f"{shown.unsettled:,} of the {shown.total:,} faults of weight 0 and 1 were not "
            f"replayed and decided. {remedy}"
        )

    def run(self) -> None:
        try:
            self._replay(self._units())
            for again in (False, True, True):
                self._replay(self._single_faults(again))
            busy = sum(not future.done() for future in self._busy)
            if self.teardown and not self._halted and busy < self.lanes.width:
                self._record("shutting down", self.lanes.finish())
        except InconclusiveError as error:
            self._interruption = str(error)
        for problem in self.problems.values():
            if not problem.witness and problem.lightest_seen < math.inf:
                self._exhaustion.leave_open(int(problem.lightest_seen))

    def _replay(self, units: Iterator[tuple[Unit, float]]) -> None:
        for unit, allowance in units:
            self._index += 1
            self._exhaustion.proposed(unit.faults)
            at_least = 0 if self._merged else _RESERVED * self.seconds
            task = partial(examine, unit, self._until, at_least, allowance)
            self._pending.append((unit, self.lanes.submit(task)))
            self._merge_while(self._lanes_are_full)
        self._merge_while(lambda: True)
        busy = [future for _, future in self._pending if not future.cancel() and not future.done()]
        # Time is up. Units that finished behind a stuck one are not thrown away.
        for unit, future in self._pending:
            if future in busy or future.cancelled():
                self._exhaustion.merged(unit, np.zeros(len(unit.faults), bool), 0)
            elif not self._halted:
                self._merge(unit, *future.result())
        self._pending.clear()
        self._busy += busy

    def _single_faults(self, again: bool) -> Iterator[tuple[Unit, float]]:
        """Those that the strategies left, or left undecided, if a pass is within reach."""
        shown, width = self._exhaustion, self.lanes.width
        left = math.inf if self.budget is None or self.overtime else self.budget - self._proposed
        waiting, began = shown.waiting(again=again), time.time()
        if not len(waiting) or shown.unproposed > (0 if again else left):
            return
        if not self._in_overtime and not self.witnesses():
            extra = OVERTIME_SECONDS if self.overtime else max(1, self.seconds / 4)
            self._until, self._in_overtime = max(self._until, began) + extra, True
        while len(waiting) and not self._should_stop():
            # Early timings are mostly overhead, so at first only a hopeless run gives up.
            slack = 3 if time.time() < began + 3 else 1
            hopeless = shown.seconds_for(len(waiting)) / width > slack * (self._until - time.time())
            if hopeless or (self.witnesses() and (again or self.overtime)):
                return
            a_second = 1 / max(shown.seconds_for(1), 1 / self.largest_unit)
            size = math.ceil(min(a_second, len(waiting) / width))
            faults, waiting = waiting[:size], waiting[size:]
            yield Unit("exhaustive", self._index, self._index, faults, thorough=True), math.inf

    def _only_singles_fit(self) -> bool:
        """Whether the rest of the budget is needed for a pass, and is enough for one."""
        shown = self._exhaustion
        if self.overtime or not shown.unsettled:
            return False
        needed = shown.seconds_for(shown.unsettled) / self.lanes.width
        return not self.witnesses() and needed < self._until - time.time() < 2 * needed

    def _units(self) -> Iterator[tuple[Unit, float]]:
        """Gives each strategy a turn, round after round, while the units double in size."""
        size = min(self.first_unit, self.largest_unit)
        while True:
            index_before, merged_before = self._index, self._merged
            for strategy in self.strategies:
                allowance = strategy.time_share * self.seconds * self.lanes.width
                allowance -= self._spent[strategy.name]
                if strategy.exhausted or allowance <= 0:
                    self._unread.pop(strategy.name, None)
                    continue
                # A strategy of costly faults sits out the first rounds, all a slow subject gets.
                if size * strategy.share < 1 and size < self.largest_unit:
                    continue
                self._teach(strategy, index := self._index)
                left = math.inf if self.budget is None else self.budget - self._proposed
                if not self.overtime and left >= self._exhaustion.unproposed:
                    left -= self._exhaustion.unproposed  # kept for them
                if left <= 0 or self._should_stop() or self._only_singles_fit():
                    return
                rng = np.random.default_rng([self.seed, index])
                faults = strategy.propose(int(min(math.ceil(size * strategy.share), left)), rng)
                if faults is not None and len(faults):
                    self._proposed += len(faults)
                    unit = Unit(
                        strategy.name,
                        index,
                        int(rng.integers(1 << 62)),
                        self.admit(faults),
                        rebatch=strategy.rebatch,
                        restart_after=strategy.restart_after,
                        one_call=strategy.one_call,
                        completes_weight=strategy.completed_weight,
                    )
                    yield unit, allowance
            idle = self._index == index_before and self._merged == merged_before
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
            self._loading = ready - self.started
            self._until = max(self._until, ready + _RESERVED * self.seconds)
        self._merged += 1
        self._spent[unit.strategy] += seconds
        self.replays += outcome.replays
        self.search_replays += outcome.replays
        self.counts.update(outcome.counts)
        self._exhaustion.merged(unit, outcome.settled, seconds)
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
        if not suspect.stall:
            problem.lightest_seen = min(problem.lightest_seen, suspect.weight)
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
