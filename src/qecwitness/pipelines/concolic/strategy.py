"""The concolic loop: trace one fault, solve for faults that act otherwise, and propose those.

It only proposes. A finding or a coverage credit always comes from a replay on real values.
"""

import heapq
import itertools
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from qecwitness.errors import QecWitnessError
from qecwitness.model.faults import Fault, Faults, stack_faults
from qecwitness.pipelines.concolic.exploring import Branch, Explorer, Proposal
from qecwitness.pipelines.concolic.formula import Formula
from qecwitness.pipelines.concolic.hints import Guesser
from qecwitness.pipelines.process import PipelineProcess
from qecwitness.pipelines.replayer import Behaviour
from qecwitness.search.units import Outcome, Strategy, Unit

if TYPE_CHECKING:
    from qecwitness.pipelines.subject import PipelineSubject

_LEADING_TRACES = 12  # about one for each branch of an ordinary decoder
# Once symbols were lost, it leads and takes turns for this part only, as probes then offer more.
_LOSSY_PART = 3
_TRUSTED_TRACES = 4  # see `_take`
_TRACES_PER_TURN = 6  # so that workers do not wait long for their next unit
_SECONDS_PER_TRACE = 2.0  # a longer path is too large to solve
_MOST_TRACES_PER_BRANCH = 300  # a loop over a long syndrome would otherwise never be done


class Concolic(Strategy):
    """Starts clean, then aims at disagreements with the reference, then at untaken branches.

    Attributes:
        leading: the other strategies wait while this holds, as its first few faults are the best.
        seconds: the time spent on each of "tracing" and "solving".
    """

    name = "concolic"
    lag = 0
    share = 4.0

    def __init__(self, subject: "PipelineSubject", seconds: float) -> None:
        self._tracer, self._limit = subject.tracer, seconds
        self._space, self._promise, queries = (
            subject.space,
            subject.promise,
            subject.options.queries,
        )
        self.leading = True
        self.seconds = {"tracing": 0.0, "solving": 0.0}
        self._clean: Behaviour | None = None
        self._urgent: deque[Fault] = deque([()])
        self._notable: deque[Fault] = deque()
        self._rest: deque[Fault] = deque()
        self._proposed: set[Fault] = {()}
        self._explorer = Explorer(self._space.num_atoms, self._promise, self._proposed, queries)
        self._frontier: list[tuple[int, int, int, Branch, Fault]] = []
        self._traced: set[Fault] = set()
        self._spent: Counter[Branch] = Counter()
        self._hinted: set[tuple[object, ...]] = set()
        self._order = itertools.count()
        self._notes: dict[str, None] = {}
        self._lost: dict[str, None] = {}
        self._since: float | None = None
        self._started = False

    @property
    def counts(self) -> Counter[str]:
        return Counter({"traced runs": self.own_replays}) + self._explorer.counts

    @property
    def spent(self) -> float:
        return sum(self.seconds.values())

    def notes(self) -> list[str]:
        lost = [*self._lost][:6] + ["others"] * (len(self._lost) > 6)
        sentence = f"Symbols were lost at {', '.join(lost)}. Real values guide the search there."
        return [sentence] * bool(lost) + [*self._notes]

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        self.leading &= not outcome.suspects
        if unit.index or outcome.extra is None:
            return
        self._clean = outcome.extra
        if self._promise and outcome.extra.suspect is not None:
            self._take(Proposal((outcome.extra.suspect,), urgent=True))
        # One atom fills the decision, so that the first trace reaches into `recover`.
        middle = len(self._space.sites) // 2 * len(self._space.errors)
        self._push(("start", True), (middle,) if self._promise else (), depth=0)

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        part = _LOSSY_PART if self._lost else 1
        for _ in range(_TRACES_PER_TURN // part):
            fresh = self._frontier and not self._frontier[0][0]
            early = self.own_replays < _LEADING_TRACES // part and self.spent < self._limit / 2
            self.leading &= bool(self._urgent or (fresh and early))
            waiting = len(self._notable)
            if self._urgent or not self._trace_next(rng):
                break
            if self.leading and len(self._notable) > waiting:
                break
        if not self.leading and not self._urgent:
            self._ask_z3()
        batch: list[Fault] = []
        size = int(min(size, self.budget_left))
        for source in (
            [self._urgent] if self._urgent else [self._notable, self._rest][: 2 - self.leading]
        ):
            batch += [source.popleft() for _ in range(min(size - len(batch), len(source)))]
        queues = (self._urgent, self._notable, self._rest, self._frontier, self._explorer.hard)
        self.exhausted = self._started and not any(queues)
        self._started = True
        self.leading &= bool(batch) and not self.exhausted
        return stack_faults(batch) if batch else None

    @cached_property
    def _guesser(self) -> Guesser:
        return Guesser(self._space, self._promise)

    def _take(self, proposal: Proposal, depth: int = 0, *, guessed: bool = False) -> None:
        if proposal.fault not in self._proposed:
            self._proposed.add(proposal.fault)
            # Predictions that keep passing their replay come from a path that was not all seen.
            urgent = proposal.urgent and self.own_replays <= _TRUSTED_TRACES
            if proposal.urgent or proposal.branch:
                (self._urgent if urgent else self._notable).append(proposal.fault)
            else:  # A guess has more promise than one more turn of a loop.
                (self._rest.appendleft if guessed else self._rest.append)(proposal.fault)
        if proposal.branch:
            self._push(proposal.branch, proposal.fault, depth)

    def _push(self, branch: Branch, fault: Fault, depth: int) -> None:
        """Branches take turns by how many traces each has had; the deepest goes first."""
        heapq.heappush(
            self._frontier, (self._spent[branch], -depth, next(self._order), branch, fault)
        )

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        self._since = since = time.monotonic()
        try:
            yield
        finally:
            self.seconds[phase] += time.monotonic() - since
            self._since = None

    def _in_time(self) -> bool:
        running = 0 if self._since is None else time.monotonic() - self._since
        return self.spent + running < self._limit

    def _ask_z3(self) -> None:
        """Only once each branch that was cheap to reach has had its trace."""
        if not self._in_time():
            self._explorer.hard.clear()
        elif not self._frontier or self._frontier[0][0]:
            with self._timed("solving"):
                if proposal := self._explorer.solve_one():
                    self._take(proposal, depth=self.own_replays)

    def _trace_next(self, rng: np.random.Generator) -> bool:
        while self._frontier and self._tracer and self._in_time():
            spent, negated_depth, _, branch, fault = heapq.heappop(self._frontier)
            if fault in self._traced or spent > _MOST_TRACES_PER_BRANCH:
                continue
            if spent < self._spent[branch]:
                self._push(branch, fault, -negated_depth)
                continue
            if self.budget_left < 2:  # a traced run leaves room to replay what it finds
                break
            self._spent[branch] += 1
            self._trace(self._tracer, fault, 1 - negated_depth, rng)
            return True
        self._frontier.clear()
        return False

    def _trace(
        self, tracer: "Future[PipelineProcess]", fault: Fault, depth: int, rng: np.random.Generator
    ) -> None:
        self._traced.add(fault)
        self.own_replays += 1
        self.budget_left -= 1
        container = self._clean.container if self._clean else None
        try:
            with self._timed("tracing"):
                process, seconds = tracer.result(), min(_SECONDS_PER_TRACE, self._limit / 3)
                traced = process.trace(fault, container, seconds)
        except (QecWitnessError, RuntimeError):
            self._notes["A traced run did not finish, so its branches were not explored."] = None
            self._take(Proposal(fault, urgent=True))
            return
        self._lost.update(dict.fromkeys(traced["lost"]))
        if traced["ending"] == "cut short":
            self._notes["A traced run was too long, and only its start was explored."] = None
        if traced["ending"] != "finished":
            self._take(Proposal(fault, urgent=True))
        with self._timed("solving"):
            formula = Formula(self._space.num_atoms, traced)
            for proposal in self._explorer.explore(formula, fault, self._in_time):
                self._take(proposal, depth)
            base = fault if depth > 1 else ()  # The first atom was arbitrary, and is not kept.
            for site, numbers in traced["hints"][::-1]:
                if (key := (site, *numbers)) not in self._hinted and self._in_time():
                    self._hinted.add(key)
                    for guess, reading in self._guesser.guesses(numbers, base, rng):
                        branch = (f"{site} as {reading}", True) if reading else None
                        self._take(Proposal(guess, False, branch), depth, guessed=True)
        self._take(Proposal(fault, urgent=False))
