"""Turns one traced run into faults that disagree with the reference or take another branch."""

import itertools
import math
import os
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qecwitness.files import check_replaceable, write_atomically
from qecwitness.model.faults import Fault
from qecwitness.pipelines.concolic.formula import (
    Candidates,
    Evaluation,
    Formula,
    Guard,
    Neighbours,
    Parity,
    negated,
)
from qecwitness.pipelines.concolic.solving import Solution, Solver

Branch = tuple[str, bool]
"""A site, and a way to go there."""

_MOST_LIGHT = 12_000  # Every gate is evaluated on all of these, which is 1.5 kB for each value.
_MOST_HEAVY = 1000  # They only have to cover the weights.
_MOST_HEAVY_ATOMS = 60_000  # In all heavy faults together, since each is set in a Python loop.
_MOST_SOLVED_PER_TRACE = 10  # Each takes several eliminations, and later traces meet the rest.
_MOST_FAILURES = 2  # Of Z3 on one branch or objective. Each may have cost a second.
_MOST_WAITING = 64  # Each keeps its formula in memory, and Z3 gets through few in one search.
_MOST_EXPORTED = 200  # A search asks thousands, and each is a file.
# A site that a run meets more often than this is a loop over the data, not a way in to a branch.
_RARE = 16
_LONGEST_KEPT_LOOP = 512  # The turns of a longer loop would pin most of a large syndrome.


class Proposal(NamedTuple):
    """A fault to replay: `urgent` if it should fail, and worth tracing if it has a `branch`."""

    fault: Fault
    urgent: bool
    branch: Branch | None = None


class _Query(NamedTuple):
    name: str
    branch: Branch | None
    solver: Solver
    goal: list[Parity]


class Explorer:
    """Tries the cheap means first: candidates that it evaluates all at once, then GF(2) algebra.

    What is left for Z3 waits until `solve_one` is called.

    Args:
        proposed: the faults that need not be proposed again.
        queries: a folder for the queries, as SMT-LIB.
    """

    def __init__(
        self,
        atoms: int,
        promise: int,
        proposed: Container[Fault],
        queries: str | os.PathLike[str] | None,
    ) -> None:
        self._atoms, self._promise = atoms, min(promise, atoms)
        self._proposed, self._queries = proposed, queries
        self.counts: Counter[str] = Counter()
        self.hard: deque[_Query] = deque()
        self._taken: set[Branch] = set()
        self._failures: Counter[object] = Counter()
        self._exported = 0

    def explore(
        self, formula: Formula, fault: Fault, in_time: Callable[[], bool]
    ) -> Iterator[Proposal]:
        """Disagreements first; then branches, of which those that few faults take come first."""
        light, complete = self._light
        near = [Neighbours(self._atoms, base, self._promise) for base in {fault: 0, fault[:-1]: 0}]
        others = [] if complete else [*near, self._heavy]
        pools = [Evaluation(formula, candidates) for candidates in (light, *others)]
        solver = Solver(formula, self._promise)
        for name, passed, bit in formula.objectives:
            goal = [*(guard.bit for guard in formula.guards[:passed]), bit]
            answer = self._evaluate(pools, passed, bit)[1] or solver.by_algebra(goal)
            if (answer := answer or solver.by_markers(goal)) is None:
                self._postpone(_Query(name, None, solver, goal))
            elif (found := self._record(name, answer, solver, goal)) is not None:
                yield Proposal(found, urgent=True)
        yield from self._flips(formula.guards, pools, solver, in_time)

    def solve_one(self) -> Proposal | None:
        """Gives Z3 one query: a branch that no run has taken, if one is waiting."""
        while self.hard:
            name, branch, solver, goal = self.hard.popleft()
            if self._failures[branch or name] < _MOST_FAILURES:
                found = self._record(name, solver.by_z3(goal), solver, goal)
                self._failures[branch or name] += found is None
                return None if found is None else Proposal(found, branch is None, branch)
        return None

    def _postpone(self, query: _Query) -> None:
        failures = self._failures[query.branch or query.name]
        if failures < _MOST_FAILURES and len(self.hard) < _MOST_WAITING:
            untaken = query.branch is not None and query.branch not in self._taken
            (self.hard.appendleft if untaken else self.hard.append)(query)

    def _flips(
        self,
        guards: list[Guard],
        pools: list[Evaluation],
        solver: Solver,
        in_time: Callable[[], bool],
    ) -> Iterator[Proposal]:
        hits = Counter(guard.site for guard in guards)
        last = {guard.site: place for place, guard in enumerate(guards)}
        notable = {at for at, guard in enumerate(guards) if hits[guard.site] <= _RARE}
        notable.update(last.values())
        self._taken.update((guard.site, guard.way) for guard in guards)
        unsolved, flips = [], []
        for place, guard in enumerate(guards):
            count, answer = self._evaluate(pools, place, negated(guard.bit))
            if answer:
                fault = self._record("branch", answer, solver, _path_to(guards, place))
                flips.append((count, place, fault))
            elif place in notable:
                unsolved.append(place)
        unsolved.sort(key=lambda place: (guards[place].flipped in self._taken, -place))
        for place in unsolved[:_MOST_SOLVED_PER_TRACE]:
            if in_time():
                flips.append((0, place, self._solve(guards, place, hits, solver)))
        ranked = (
            (not guards[at].raises, guards[at].flipped in self._taken, count, at, fault)
            for count, at, fault in flips
            if fault is not None
        )
        for *_, at, fault in sorted(ranked):
            yield Proposal(fault, guards[at].raises, guards[at].flipped if at in notable else None)

    def _solve(
        self, guards: list[Guard], place: int, hits: Counter[str], solver: Solver
    ) -> Fault | None:
        open_goals, found = [], None
        for goal in _slices(guards, place, hits):
            if (answer := solver.by_algebra(goal)) is None:
                open_goals.append(goal)
            elif (found := self._record("branch", answer, solver, goal)) is not None:
                break
        if open_goals:  # A looser goal may well have left the path that leads to the branch.
            self._postpone(_Query("branch", guards[place].flipped, solver, open_goals[0]))
        return found

    @cached_property
    def _light(self) -> tuple[Candidates, bool]:
        """The lightest faults, and whether they are all that are promised."""
        atoms, heaviest = self._atoms, min(1, self._promise)
        while heaviest < self._promise and math.comb(atoms, heaviest + 1) <= _MOST_LIGHT:
            heaviest += 1
        faults = [f for w in range(heaviest + 1) for f in itertools.combinations(range(atoms), w)]
        return Candidates(atoms, faults), heaviest == self._promise

    @cached_property
    def _heavy(self) -> Candidates:
        """Random faults of rising weight, which pass thresholds that a solver finds hard."""
        rng = np.random.default_rng(0)
        count = min(_MOST_HEAVY, 2 * _MOST_HEAVY_ATOMS // self._promise)
        weights = np.linspace(2, self._promise, count).round().astype(int).tolist()
        draws = (np.sort(rng.choice(self._atoms, weight, replace=False)) for weight in weights)
        return Candidates(self._atoms, [tuple(draw.tolist()) for draw in draws])

    def _evaluate(
        self, pools: list[Evaluation], passed: int, bit: Parity
    ) -> tuple[int, Solution | None]:
        """How many candidates follow the path and make `bit` true, and the best of them."""
        for pool in pools:
            if found := pool.reaching[passed] & pool(bit):
                # The first few are the lightest, and one of them is usually new.
                faults = [pool.candidates[index] for index in _lowest(found, 3)]
                best = min(faults, key=self._proposed.__contains__)
                return found.bit_count(), Solution("satisfied", "evaluation", best)
        return 0, Solution("unsatisfiable", "evaluation") if self._light[1] else None

    def _record(
        self, name: str, answer: Solution, solver: Solver, goal: Iterable[Parity]
    ) -> Fault | None:
        self.counts[f"queries {answer.status}"] += 1
        if self._queries is not None and self._exported < _MOST_EXPORTED:
            self._exported += 1
            if text := solver.smtlib(list(goal)):
                path = Path(self._queries, f"{self._exported:03}-{name.replace(' ', '-')}.smt2")
                check_replaceable(path, rb"; [\w ]+: [\w ]+, by ")
                write_atomically(
                    path, f"; {name}: {answer.status}, by {answer.by}\n{text}".encode()
                )
        return answer.fault


def _path_to(guards: list[Guard], place: int) -> Iterator[Parity]:
    yield from (guard.bit for guard in guards[:place])
    yield negated(guards[place].bit)


def _lowest(mask: int, count: int) -> list[int]:
    lowest: list[int] = []
    while mask and len(lowest) < count:
        lowest.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return lowest


def _slices(guards: list[Guard], place: int, hits: Counter[str]) -> Iterator[list[Parity]]:
    """Goals that flip one guard, keeping ever fewer of the earlier ones.

    The whole path would pin every bit that a loop over the syndrome looked at. The way in to a
    branch is made of rare sites, of the earlier turns of its own loop, and of the last guards.
    """
    own = guards[place].site
    short_loop = hits[own] <= _LONGEST_KEPT_LOOP
    rare = {at for at in range(place) if hits[guards[at].site] <= _RARE}
    loop = {at for at in range(place) if short_loop and guards[at].site == own}
    recent = range(max(0, place - 3), place)
    tried: list[set[int]] = []
    for kept in (
        rare | loop | {*recent},
        rare | loop,
        *(loop | {*recent[at:]} for at in range(3)),
        set(),
    ):
        if kept not in tried:
            tried.append(kept)
            yield [*(guards[at].bit for at in sorted(kept)), negated(guards[place].bit)]
