"""Runs a gadget down every path that some fault can take, and merges those that meet again.

The function is run once for each sequence of answers that `q` can give it. A run carries the set
of all states that agree with those answers, so faults that the code cannot tell apart share it.
"""

import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, NoReturn

from qecwitness.gadgets.blocks import Block, Shape, Shapes, Sites
from qecwitness.gadgets.definition import Gadget
from qecwitness.gadgets.linear import Linear, compose, identity
from qecwitness.gadgets.memory import Memory
from qecwitness.gadgets.plan import Plan, Replanned
from qecwitness.gadgets.qubits import GadgetQubits, History
from qecwitness.gadgets.rules import Rule
from qecwitness.gadgets.sealing import Sealer, Stateful
from qecwitness.gadgets.steps import MOST_STEPS, Endless, Step, steps_of
from qecwitness.gadgets.trails import States, Trail, merge
from qecwitness.pipelines.qubits import Qubits, Refused

# A function's steps, times the sequences of its random results. Past it, those are sampled.
_MOST_COVERED = 1 << 14
_MOST_SHUFFLED = 20_000  # waiting paths; past it the latest goes first, which bounds the memory


class Start(NamedTuple):
    """All that a call starts from, but for the signs."""

    shape: Shape
    memory: int = 0
    history: History | None = None


class Path:
    """A run in progress.

    Attributes:
        answers: those given so far. A run that resumes the path gets them again, from `replay`.
        linear: how the signs depend on those with which the function was called.
        length, own_steps, coins: all steps, those outside summaries, and the coins that branched.
    """

    __slots__ = ("answers", "coins", "length", "linear", "own_steps", "replay", "shape", "states")
    answers: list[Any]
    replay: Iterator[Any]
    shape: Shape
    linear: Linear
    states: States
    length: int
    own_steps: int
    coins: int


class Walker:
    """Explores calls of one gadget under one `Plan`.

    Attributes:
        sites: by the number of faults that may still follow, where the next one may be.
        runs: how often a function of the gadget has been started.
        interruption: raised again after a run, in case that the code has caught it.
    """

    def __init__(self, gadget: Gadget, rule: Rule, plan: Plan, memory: Memory) -> None:
        self.rule, self.plan, self._memory = rule, plan, memory
        self.shapes, self.rng = Shapes(rule, plan.kept), random.Random(0)
        self.q = GadgetQubits(rule.data, self._measure)
        if plan.forgetful:
            self.q.forgetful = partial(self.give_up, "forgetful")
        self.start = Start(self.shapes.start[0], 0, self.q.history)
        self.runs = 0
        self.interruption: BaseException | None = None
        self.allow([None])
        self._path = Path()
        self._path.states = {0: (0, None)}
        self._outer: list[tuple[Path, int]] = []
        self._waiting: list[tuple[Any, ...]] = []
        self._reads: set[tuple[Linear, Linear]] = set()
        self._run = gadget.run
        self._sealer = Sealer(gadget.run, self._wrap, self._refuse_change)
        if plan.sealed:
            try:
                self._run = self._sealer.seal(gadget.run)
            except Stateful:
                plan.sealed = False

    def _wrap(self, function: Any) -> Any:
        return function

    def _refuse_change(self, *_: object, **__: object) -> NoReturn:
        self.give_up("sealed")

    def allow(self, sites: list[Sites]) -> None:
        self.sites = sites

    def give_up(self, shortcut: str, *_: object, **__: object) -> NoReturn:
        setattr(self.plan, shortcut, False)
        self.interrupt(Replanned())

    def interrupt(self, reason: BaseException) -> NoReturn:
        self.interruption = self.interruption or reason
        raise self.interruption

    @property
    def trail(self) -> Trail:
        """Of one state of the running path, from the start of the first call."""
        trail: Trail = None
        for path, signs in self._outer:
            trail = trail, path.states[signs][1]
        return trail, next(iter(self._path.states.values()))[1]

    def call(self, start: Start, states: States) -> Iterator[tuple[Any, Start, States]]:
        """Yields the answer or the exception of each path, with what it leaves, in random order."""
        waiting = [((), start.shape, identity(len(start.shape.qubits)), states, 0, 0, 0)]
        stateless, q, run = self.plan.sealed, self.q, partial(self._run, self.q)
        while waiting:
            if len(waiting) < _MOST_SHUFFLED:
                waiting.append(waiting.pop(self.rng.randrange(len(waiting))))
            if not stateless:
                self._memory.restore(start.memory)
            self._waiting, self._reads, self._outer = waiting, set(), []
            answer, path = self._follow(run, waiting.pop(), start.history)
            memory = 0 if stateless else self._memory.identify(start.memory)
            yield answer, Start(path.shape, memory, q.history), path.states

    def block(self, shape: Shape, steps: tuple[Step, ...], *, last: bool = False) -> Block:
        if (block := shape.blocks.get((steps, last))) is None:
            block = shape.blocks[steps, last] = Block(self.shapes, shape, steps, last=last)
        return block

    def through(self, block: Block, states: States) -> States:
        """The effects that the block can leave, with and without faults and coins."""
        moved: States = {}
        constant, effects = block.constant, block.effects
        for signs, (left, trail) in states.items():
            effect = constant ^ effects[signs]
            if effect not in moved or moved[effect][0] < left:
                moved[effect] = left, (trail, block)
        self.strike(block, moved)
        for flip, coin in block.coins:
            if self.plan.covers_coins:
                tossed: States = {
                    e ^ flip: (left, (trail, coin)) for e, (left, trail) in moved.items()
                }
                merge(moved, tossed)
            elif self.rng.getrandbits(1):
                moved = {e ^ flip: (left, (trail, coin)) for e, (left, trail) in moved.items()}
        return moved

    def strike(self, block: Block, moved: States) -> None:
        for left in range(max([left for left, _ in moved.values()]), 0, -1):
            atoms, fewer = block.atoms(self.sites[left]), left - 1
            for effect, trail in [
                (e, reached[1]) for e, reached in moved.items() if reached[0] == left
            ]:
                for flip, atom in atoms:
                    known = moved.get(effect ^ flip)
                    if known is None or known[0] < fewer:
                        moved[effect ^ flip] = fewer, (trail, atom)

    def _follow(
        self, function: Callable[[], Any], entry: tuple[Any, ...], history: History | None = None
    ) -> tuple[Any, Path]:
        """Runs one path to its end. The others that it passes are left in `_waiting`."""
        self._path = path = Path()
        (
            answers,
            path.shape,
            path.linear,
            path.states,
            path.length,
            path.own_steps,
            path.coins,
        ) = entry
        path.answers, path.replay = [*answers], iter(answers)
        self.runs += 1
        self.q.resume(history)
        try:
            answer = function()
        except Refused:
            raise
        except Endless:
            self.interrupt(Endless(self.trail))
        except Exception as error:
            answer = error
        if self.interruption:
            raise self.interruption
        if self.q.operations:
            self._advance(path)
        return answer, path

    def _advance(self, path: Path) -> States:
        """Applies the operations that are written down, and gives the effects."""
        operations = tuple(self.q.operations)
        self.q.operations.clear()
        try:
            if (block := path.shape.blocks.get(operations)) is None:
                steps = tuple(s for each in operations for s in steps_of(each, self.rule.idling))
                block = path.shape.blocks[operations] = self.block(path.shape, steps)
        except BaseException as error:  # ours, which the code must not see as its own
            self.interrupt(error)
        path.length += len(block.steps)
        path.own_steps += len(block.steps)
        if block.coins or path.length > MOST_STEPS:
            self._check_limits(path, len(block.coins))
        self._reads.add((path.linear, block.reading))
        path.shape, path.linear = block.shape, compose(path.linear, block.linear)
        path.states = self.through(block, path.states)
        return path.states

    def _check_limits(self, path: Path, coins: int) -> None:
        path.coins += coins
        if path.length > MOST_STEPS:
            self.interrupt(Endless(self.trail))
        if self.plan.covers_coins and max(16, path.own_steps) << path.coins > _MOST_COVERED:
            self.give_up("covers_coins")

    def _measure(self, q: Qubits, count: int) -> Any:
        path = self._path
        if (results := next(path.replay, None)) is not None:
            q.operations.clear()
            return results
        by_results: dict[int, States] = {}
        mask = (1 << count) - 1
        for effect, reached in self._advance(path).items():
            by_results.setdefault(effect & mask, {})[effect >> count] = reached
        bits, path.states = by_results.popitem()
        for other, states in by_results.items():
            answers = (*path.answers, _bools(other, count))
            self._waiting.append(
                (answers, path.shape, path.linear, states, path.length, path.own_steps, path.coins)
            )
        path.answers.append(results := _bools(bits, count))
        return results


def _bools(bits: int, count: int) -> list[bool]:
    return [bool(bits >> place & 1) for place in range(count)]
