"""Brings a comparison nearer atom by atom. It serves for counts, runs and other sums."""

import itertools
import math
import statistics
from collections.abc import Generator, Iterator

from qecwitness.model.faults import Fault
from qecwitness.pipelines.concolic.board import Board, Probes
from qecwitness.pipelines.concolic.moves import Moves, toggled
from qecwitness.tracing.operands.log import Log
from qecwitness.tracing.operands.nearness import Goal, scores

_STARTS = 7
_NEAREST = 12  # atoms around the last one that helped, which are tried before any other
_WANDERING = 100  # more steps with each start that may keep the score, to get off a plateau


class Climb:
    """`gains` counts the steps that set a record, and `starts` the tries so far."""

    def __init__(self, goal: Goal, board: Board, moves: Moves) -> None:
        self._goal, self._board, self._moves = goal, board, moves
        self.gains = self.starts = 0

    def probes(self) -> Probes:
        goal, board, rng = self._goal, self._board, self._moves.rng
        for start in range(_STARTS):
            self.starts += 1
            rated = board.rated[goal]
            # The best fault is often a heavy one that got there by luck, and a dead end.
            light = sorted(rated, key=len)[: len(rated) if start % 3 == 1 else self._moves.atoms]
            ranked = sorted(light, key=lambda fault: (-rated[fault], len(fault), rng.random()))
            self._fault = ranked[int(len(ranked) * rng.random() ** 3) if start > 2 else 0]
            self._score, self._last = rated[self._fault], self._fault[-1:]
            yield from self._shed()
            while True:
                if not board.is_open(goal):
                    board.give_back(goal)
                    return
                if not ((yield from self._add()) or (yield from self._wander())):
                    break

    def _try(self, fault: Fault, *, level: bool = False) -> Generator[Fault, Log, bool]:
        """Whether it is nearer. With `level`, it is also taken if it is just as near."""
        log = yield fault
        score = scores(log, self._goal.site).get(self._goal.aim, (-math.inf,))[0]
        if score > self._board.best[self._goal]:
            self.gains += 1
            self._board.rate(fault, log)
        nearer = score > self._score
        if nearer or (level and score == self._score):
            self._last = tuple(set(fault).difference(self._fault)) or self._last
            self._fault, self._score = fault, score
        return nearer

    def _shed(self) -> Generator[Fault, Log, None]:
        for atom in self._fault:
            yield from self._try(toggled(self._fault, atom), level=True)

    def _add(self) -> Generator[Fault, Log, bool]:
        if len(self._fault) >= self._moves.promise:
            yield from self._shed()
        tried: set[int] = set()
        for atom in self._atoms_to_add() if len(self._fault) < self._moves.promise else ():
            if atom not in tried and (yield from self._try(toggled(self._fault, atom))):
                return True
            tried.add(atom)
        return False

    def _atoms_to_add(self) -> Iterator[int]:
        yield from itertools.islice(self._moves.outwards(self._last), _NEAREST)
        strides = (2 * last - atom for last in self._last for atom in self._fault[-_NEAREST:])
        yield from (atom for atom in strides if 0 <= atom < self._moves.atoms)
        rated = self._board.rated[self._goal]
        singles = {fault[0]: score for fault, score in rated.items() if len(fault) == 1}
        usual = statistics.median_low(singles.values() or [0])
        yield from sorted((a for a in singles if singles[a] > usual), key=lambda a: -singles[a])
        yield from self._moves.outwards(self._fault)

    def _wander(self) -> Generator[Fault, Log, bool]:
        """Moves an atom or all of them, drops one, or adds one or two."""
        moves = self._moves
        for _ in range(_WANDERING * self.starts):
            one, other = moves.one_of(self._fault), moves.one_of(self._fault)
            near, anywhere = moves.near(one), moves.one_of(())
            stride = (one + moves.one_of(self._fault) - moves.one_of(self._fault)) % moves.atoms
            changes: list[Fault] = [(one, near), (other, near), (other, stride), (other, anywhere)]
            shift = moves.one_of([near, anywhere]) - one
            shifted = {(atom + shift) % moves.atoms for atom in self._fault}
            changes += [(one,), (near,), (near, moves.near(near)), (*shifted ^ {*self._fault},)]
            fault = toggled(self._fault, *changes[moves.rng.integers(len(changes))])
            if len(fault) <= moves.promise and (yield from self._try(fault, level=True)):
                return True
        return False
