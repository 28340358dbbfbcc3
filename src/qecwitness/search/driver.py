"""The one driver: seeded units go out to a pool, and their outcomes merge in index order."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from operator import methodcaller
from typing import Any, Protocol

import numpy as np

from qecwitness.errors import InconclusiveError, InputError
from qecwitness.model.failures import Problem
from qecwitness.options import OVERTIME_SECONDS
from qecwitness.search.baseline import Baseline
from qecwitness.search.exhaustion import Exhaustion
from qecwitness.search.isolation import Isolation
from qecwitness.search.results import Run, to_findings
from qecwitness.search.searcher import Searcher
from qecwitness.search.shrink_time import ShrinkTime
from qecwitness.search.subject import Subject
from qecwitness.search.tally import Tally
from qecwitness.search.units import Draw, Outcome, Strategy, Suspect, Unit
from qecwitness.search.witness import Witness
from qecwitness.workers.pool import Pool

_MOST_EXTRA_LAG = 256  # unread units stay in memory
_GRACE_SECONDS = 0.3  # a unit notices the end only between calls
# This part of the time budget is left for searching however long loading took, and for all
# shrinking together however late a finding comes.
_RESERVED = 0.5
_LEEWAY = 0.25  # of a given budget, which may be added if that finishes the single faults
_SINGLES_SHARE = 8  # of their last units. In a large model, each unit costs a millisecond or two.

_Units = Iterator[tuple[Unit, float]]
"""Each with the most seconds that it may take."""


class Observer(Protocol):
    def progress(self, fraction: float, replays: int) -> None: ...

    def found(self, witness: Witness) -> None:
        """Called at once; a lighter witness of the same problem may follow."""


class Search:
    """One search of one subject, by the subject's options.

    Args:
        strategies: in place of the subject's own.
        teardown: whether to end by letting the subject shut down.
        shares_process: its process is used again afterwards, so a unit that overruns is waited for.

    Attributes:
        first_failing: the number of the first replay that seemed to fail, and the time until then.
    """

    def __init__(
        self,
        subject: Subject,
        observer: Observer | None = None,
        *,
        strategies: Sequence[Strategy] | None = None,
        teardown: bool = True,
        shares_process: bool = False,
    ) -> None:
        self._subject, self._options, self._observer = subject, subject.options, observer
        self._teardown, self._shares_process = teardown, shares_process
        self._strategies = strategies or subject.strategies()
        baseline = Baseline.of(subject)
        subject.known = frozenset(baseline.known)
        self.tally, self._exhaustion = Tally(subject, baseline), Exhaustion(subject)
        self.first_failing: tuple[int, float] | None = None
        self._seconds = self._options.time_limit
        self._until = subject.started + 0.95 * self._seconds
        self._shrink_time = ShrinkTime(_RESERVED * self._seconds)
        self._pending: deque[tuple[Unit, Future[Outcome]]] = deque()
        self._abandoned: list[Future[Outcome]] = []
        self._unread: dict[str, deque[tuple[Unit, Outcome]]] = {
            strategy.name: deque() for strategy in self._strategies if strategy.lag is not None
        }
        self._spent: dict[str, float] = defaultdict(float)
        self._proposed = self._merged = self._index = self._search_replays = 0
        self._halted = self._in_overtime = self._singles_went_first = False
        self._loading_seconds = 0.0

    def run(self) -> Run:
        """Writes the witnesses to `options.out`, even if it is interrupted."""
        subject, options, missing, busy = self._subject, self._options, None, 0
        # Most first findings come within a second.
        start: dict[str, Any] = {"head_start": 1} if options.first else {}
        make = partial(Searcher, subject)
        self._pool = Pool(make, options.workers, options.cluster, here=True, **start)
        try:
            self._replay(self._mixed_units())
            self._unread.clear()
            for again in (False, True, True):
                self._replay(self._single_faults(again))
            self._finish_shrinking()
            busy = sum(not future.done() for future in self._abandoned)
            if self._teardown and not self._halted and busy < self._pool.width:
                self._isolate(None, methodcaller("shut_down"))
        except InconclusiveError as error:
            missing = str(error)
        except InputError:
            if not self.tally.witnesses:  # what was found stands, whatever came after
                raise
        finally:
            self._pool.close(wait=self._shares_process)
            found = self.tally.witnesses
            findings = to_findings(
                found, options.out, subject.script, subject.probability, subject.code
            )
        for problem, seen in self.tally.unexplained().items():
            if problem.kind != "hang":  # a stall that does not recur leaves nothing to explain
                self._exhaustion.leave_open(seen.lightest)
        logical = subject.distance.logical
        run = Run(
            target=subject.target,
            subject=subject.label,
            status="inconclusive" if missing and not findings else None,
            missing=missing or self._missing(),
            replays=self.tally.replays + self._own_replays(),
            exhaustive_weight=self._exhaustion.weight,
            findings=findings,
            promise=subject.promise,
            seed=options.seed,
            seconds=round(time.time() - subject.started, 3),
            distance=len(logical) if logical else None,
            distance_exact=subject.distance.exact,
            known=to_findings(
                self.tally.known, None, subject.script, subject.probability, subject.code
            ),
            fixed=self.tally.baseline.fixed,
        )
        self.tally.fill_in(run)
        if busy and not findings:
            run.notes.append("A call was still running when the time was up, and was not judged.")
        subject.remark_on(run, self.tally.extras - {None})
        return run

    def _missing(self) -> str:
        """Why a search with no witness has not shown a pass, and what would."""
        singles = self._exhaustion
        if not singles.total:
            return "Not every single fault was covered. Give more --seconds."
        if not singles.unsettled:
            return "A single fault went wrong once, and not when it was replayed. Run it again."
        remedy = "A larger --deadline may settle them, unless the verdict ran out of effort."
        if singles.unproposed or self._should_stop():
            seconds = (
                2 * singles.seconds_for(singles.total) / self._pool.width + self._loading_seconds
            )
            needed = f", or about --seconds {max(seconds, 1.5 * self._seconds):.0f}"
            remedy = f"Give --replays {singles.total} alone{needed * (self._seconds < math.inf)}."
        return (
            f"{singles.unsettled:,} of the {singles.total:,} faults of weight 0 and 1 were not "
            f"replayed and decided. {remedy}"
        )

    def _mixed_units(self) -> _Units:
        """Gives each strategy a turn, round after round, while the units double in size."""
        size, full_rounds = min(self._subject.first_unit, self._subject.largest_unit), 0
        while True:
            before, largest = (self._index, self._merged), self._subject.largest_unit
            for strategy in self._strategies:
                allowance = strategy.time_share * self._seconds * self._pool.width
                allowance -= self._spent[strategy.name]
                if strategy.exhausted or strategy.done() or allowance <= 0:
                    self._unread.pop(strategy.name, None)
                    continue
                if self._has_had_enough(strategy, full_rounds):
                    continue
                # A strategy of costly faults sits out the first rounds, all a slow subject gets.
                if size * strategy.share < 1 and size < largest:
                    continue
                self._teach(strategy)
                left = math.inf if self._overtime() else self._budget_left()
                if not self._options.may_overrun and self._room() >= self._exhaustion.unproposed:
                    left -= self._exhaustion.unproposed  # kept for them
                if self._only_singles_fit():
                    yield from self._singles_first()
                if left <= 0 or self._should_stop():
                    return
                if strategy.ready() and (unit := self._unit_of(strategy, size, left)):
                    yield unit, allowance
            if before[0] == self._index and full_rounds >= self._subject.enough_rounds:
                self._merge_while(lambda: True)  # the last units may yet hint at a problem
            if before == (self._index, self._merged) and size == largest:
                return
            full_rounds += size == largest
            size = min(2 * size, largest)

    def _has_had_enough(self, strategy: Strategy, rounds: int) -> bool:
        """A budget that was given is spent in full, since it asks for a search past the promise."""
        if self._options.has_budget or rounds < strategy.persistence * self._subject.enough_rounds:
            return False
        return self._subject.is_proved(self._exhaustion.weight) and self.tally.is_quiet

    def _unit_of(self, strategy: Strategy, size: int, left: float) -> Unit | None:
        rng, strategy.budget_left = np.random.default_rng([self._options.seed, self._index]), left
        faults = strategy.propose(int(min(math.ceil(size * strategy.share), left)), rng)
        count = 0 if faults is None else faults.size if isinstance(faults, Draw) else len(faults)
        if faults is None or not count:
            return None
        self._proposed += count
        return Unit(
            strategy.name,
            self._index,
            int(rng.integers(1 << 62)),
            faults if isinstance(faults, Draw) else self._subject.admit(faults),
            rebatch=strategy.rebatch,
            restart_after=strategy.restart_after,
            one_call=strategy.one_call,
            completes_weight=strategy.completed_weight,
        )

    def _single_faults(self, again: bool) -> _Units:
        """Those that the strategies left, or left undecided, if a pass is within reach."""
        singles, width, overtime = self._exhaustion, self._pool.width, self._options.may_overrun
        waiting, began = singles.waiting(again=again), time.time()
        room = 0 if again else math.inf if overtime else self._room()
        if not len(waiting) or singles.unproposed > room:
            return
        if not self._in_overtime and not self.tally.witnesses:
            extra = OVERTIME_SECONDS if overtime else max(1, _LEEWAY * self._seconds)
            self._until, self._in_overtime = max(self._until, began) + extra, True
        while len(waiting) and not self._should_stop():
            # Early timings are mostly overhead, so at first only a hopeless run gives up.
            slack = 3 if time.time() < began + 3 else 1
            hopeless = singles.seconds_for(len(waiting)) / width > slack * (
                self._until - time.time()
            )
            if hopeless or (self.tally.witnesses and (again or overtime)):
                return
            most = _SINGLES_SHARE * self._subject.largest_unit
            a_second = 1 / max(singles.seconds_for(1), 1 / most)
            size = math.ceil(min(a_second, len(waiting) / width))
            if self._seconds == math.inf:  # the units then follow from the seed alone
                size = min(most, math.ceil(singles.total / 16))
            faults, waiting = waiting[:size], waiting[size:]
            yield Unit("exhaustive", self._index, self._index, faults, thorough=True), math.inf

    def _singles_first(self) -> _Units:
        """They may be quicker than was feared, and then the strategies get the rest of the time."""
        until, self._singles_went_first = self._until, True
        yield from self._single_faults(again=False)
        self._merge_while(lambda: True)
        self._until, self._in_overtime = until, False

    def _only_singles_fit(self) -> bool:
        """Whether the rest of the time is needed for a pass, and is enough for one."""
        settled = self._singles_went_first or not self._exhaustion.unsettled
        if self._options.may_overrun or settled or self.tally.witnesses:
            return False
        needed = self._exhaustion.seconds_for(self._exhaustion.unsettled) / self._pool.width
        return needed < self._until - time.time() < 2 * needed

    def _own_replays(self) -> int:
        return sum(strategy.own_replays for strategy in self._strategies)

    def _budget_left(self) -> float:
        return (self._options.replays or math.inf) - self._proposed - self._own_replays()

    def _room(self) -> float:
        """For single faults."""
        return self._budget_left() + _LEEWAY * (self._options.replays or 0)

    def _should_stop(self, grace: float = 0) -> bool:
        return self._halted or (self._merged > 0 and time.time() > self._end() + grace)

    def _end(self) -> float:
        """When the search stops. A run that has failed anyway makes way for unfinished shrinks."""
        owed = self.tally.unfinished() and self.tally.witnesses
        return self._until + self._overtime() - (self._shrink_time.last_try(1) if owed else 0)

    def _overtime(self) -> float:
        """Single faults that cannot be listed get their extra time at the start, and not last."""
        singles, needed = self._exhaustion, min(1, self._subject.promise)
        owed = not singles.total and singles.under_way(needed) and not self.tally.witnesses
        return OVERTIME_SECONDS * (owed and self._options.may_overrun)

    def _teach(self, strategy: Strategy) -> None:
        if strategy.lag is None:
            return
        lag = strategy.lag and strategy.lag + min(self._index // 8, _MOST_EXTRA_LAG)
        horizon, unread = self._index - lag, self._unread[strategy.name]
        self._merge_while(lambda: self._merged < horizon)
        while unread and unread[0][0].index < horizon:
            strategy.learn(*unread.popleft())

    def _replay(self, units: _Units) -> None:
        for unit, allowance in units:
            self._index += 1
            self._exhaustion.proposed(unit.faults)
            allowance += self._overtime()
            at_least = 0 if self._merged else _RESERVED * self._seconds
            task = methodcaller("examine", unit, self._end(), at_least, allowance)
            self._pending.append((unit, self._pool.submit(task)))
            self._merge_while(self._pool_is_full)
        self._merge_while(lambda: True)
        busy = [future for _, future in self._pending if not future.cancel() and not future.done()]
        # Time is up. A unit that has met a hang needs a little longer to say so, and units that
        # finished behind a stuck one are not thrown away.
        if not self._halted and not self.tally.witnesses:
            busy = list(wait(busy, self._options.deadline / 2).not_done)
        for unit, future in self._pending:
            if future in busy or future.cancelled() or self._halted:
                self._exhaustion.merged(unit, Outcome())
            else:
                self._merge(unit, future.result())
        self._pending.clear()
        self._abandoned += busy

    def _pool_is_full(self) -> bool:
        """Each worker has a unit waiting, so that it never waits for the driver."""
        running = sum(not future.done() for _, future in self._pending)
        return running >= 2 * self._pool.width or len(self._pending) > 16 * self._pool.width

    def _merge_while(self, must_wait: Callable[[], bool]) -> None:
        """Merges the units that are ready, and waits for more as long as `must_wait` says so."""
        while self._pending and not self._halted:
            if self._pending[0][1].done():
                unit, future = self._pending.popleft()
                self._merge(unit, future.result())
            elif must_wait() and not self._should_stop(_GRACE_SECONDS):
                wait([f for _, f in self._pending if not f.done()], 0.1, FIRST_COMPLETED)
            else:
                return
            self._report_progress()

    def _merge(self, unit: Unit, outcome: Outcome) -> None:
        now, started = time.time(), self._subject.started
        if not self._merged:
            self._loading_seconds = now - outcome.seconds - started
            self._until = max(self._until, now - outcome.seconds + _RESERVED * self._seconds)
        if outcome.suspects and not self.first_failing:
            before = self._search_replays + self._own_replays()
            self.first_failing = before + 1 + min(s.first for s in outcome.suspects), now - started
        self._merged += 1
        self._search_replays += outcome.replays + outcome.surveyed
        self._proposed += outcome.surveyed
        self._spent[unit.strategy] += outcome.seconds
        self.tally.add(outcome)
        self._exhaustion.merged(unit, outcome)
        for unread in self._unread.values():
            unread.append((unit, outcome))
        for suspect in outcome.suspects:
            if self.tally.is_worth_isolating(suspect, self._should_stop()):
                # One shrink may take all the time only if nothing else is wanted of it.
                seconds = self._shrink_time.first_try(suspect.problem)
                if self._options.first:
                    seconds = max(self._until - time.time(), self._shrink_time.whole)
                self._shrink(suspect, seconds)
        unloadable = any(suspect.ending for suspect in outcome.suspects)
        self._halted = unloadable or (self._options.first and bool(self.tally.witnesses))

    def _finish_shrinking(self) -> None:
        waiting = [] if self._halted else self.tally.unfinished()
        for done, suspect in enumerate(waiting):
            if seconds := self._shrink_time.last_try(len(waiting) - done):
                self._shrink(suspect, seconds)

    def _shrink(self, suspect: Suspect, seconds: float) -> None:
        started = time.time()
        self._isolate(suspect.problem, methodcaller("isolate", suspect, seconds))
        self._shrink_time.spend(min(seconds, time.time() - started))

    def _isolate(self, problem: Problem | None, task: Callable[[Searcher], Isolation]) -> None:
        future = self._pool.submit(task)
        while not wait([future], 0.1).done:
            self._report_progress()
        if (witness := self.tally.record(problem, future.result())) and self._observer:
            self._observer.found(witness)

    def _report_progress(self) -> None:
        if self._observer:
            started = self._subject.started
            by_time = (time.time() - started) / (self._until - started)
            by_replays = self._search_replays / (self._options.replays or math.inf)
            self._observer.progress(min(1, max(by_time, by_replays)), self.tally.replays)
