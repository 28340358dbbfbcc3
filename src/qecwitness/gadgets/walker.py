"""Runs a gadget down every path that some fault can take, and merges those that meet again.

The function is run once for each sequence of answers that `q` can give it. A run carries the set
of all states that agree with those answers, so faults that the code cannot tell apart share it. A
sealed function that is handed `q` is explored once, and afterwards answers from its `Summary`.
"""

import copy
import inspect
import operator
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, NoReturn

from qecwitness.gadgets.blocks import Block, Shape, Shapes, Sites
from qecwitness.gadgets.definition import Gadget
from qecwitness.gadgets.linear import Linear, compose, identity, jointly
from qecwitness.gadgets.memory import Memory
from qecwitness.gadgets.qubits import SKIPPED, GadgetQubits, History
from qecwitness.gadgets.rules import Rule
from qecwitness.gadgets.sealing import NotPlain, Sealer, Stateful
from qecwitness.gadgets.steps import MOST_STEPS, Endless, Step, steps_of
from qecwitness.gadgets.trails import States, Trail
from qecwitness.pipelines.qubits import Qubits, Refused
from qecwitness.workers.errors import describe

# A function's steps, times the sequences of its random results. Past it, those are sampled.
_MOST_COVERED = 1 << 14
_MOST_SHUFFLED = 20_000  # waiting paths; past it the latest goes first, which bounds the memory


@dataclass
class Plan:
    """Which shortcuts hold for a gadget. One is given up when the code is seen to break it.

    Attributes:
        sealed: the code keeps no state.
        forgetful: it reads neither earlier calls' results nor the number of qubits.
        covers_coins: both values of every random result are followed.
        kept: the qubits that are used again without a reset.
        inlined: the functions whose answers cannot be shared.
    """

    sealed: bool = True
    forgetful: bool = True
    covers_coins: bool = True
    kept: set[int] = field(default_factory=set)
    inlined: set[object] = field(default_factory=set)


class Replanned(BaseException):
    """The plan has changed, and a new walker has to start again."""


class Start(NamedTuple):
    """All that a call starts from, but for the signs."""

    shape: Shape
    memory: int = 0
    history: History | None = None


class Exit:
    """One way for a function to end. `give` returns a new copy of its answer, or raises."""

    __slots__ = ("answer", "give", "length", "linear", "shape")

    def __init__(self, answer: Any, give: Callable[[], Any] | None, path: "Path") -> None:
        self.answer, self.give = answer, give
        self.shape, self.linear, self.length = path.shape, path.linear, path.length


class Summary:
    """What a function does from one state. It holds for any with the same `reading`, shifted."""

    __slots__ = ("coins", "exits", "reading", "signs")

    def __init__(self, signs: int, reading: Linear, exits: list[tuple[Exit, States]], coins: int):
        self.signs, self.reading, self.exits, self.coins = signs, reading, exits, coins

    def shifted_to(self, signs: int) -> "Summary":
        shift = signs ^ self.signs
        exits = [
            (exit, {old ^ moved: reached for old, reached in states.items()})
            for exit, states in self.exits
            for moved in [exit.linear[shift]]
        ]
        return Summary(signs, self.reading, exits, self.coins)


class Path:
    """A run in progress.

    Attributes:
        answers: those given so far. A run that resumes the path gets them again, from `replay`.
        linear: how the signs depend on those with which the function was called.
        length, own_steps, coins: all steps, those outside summaries, and the coins that branched.
    """

    __slots__ = ("answers", "coins", "length", "linear", "own_steps", "replay", "shape", "states")
    answers: tuple[Any, ...]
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
        self._exits: dict[object, Exit] = {}
        self._summaries: dict[object, dict[object, Summary]] = {}
        self._readings: dict[object, dict[Linear, dict[int, Summary]]] = {}
        self._run = gadget.run
        self._sealer = Sealer(gadget.run, self._wrap, partial(self.give_up, "sealed"))
        if plan.sealed:
            try:
                self._run = self._sealer.seal(gadget.run)
            except Stateful:
                plan.sealed = False

    def allow(self, sites: list[Sites]) -> None:
        self.sites = sites
        self._allowances = [frozenset(enumerate(sites[1 : left + 1])) for left in range(len(sites))]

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
                _merge(moved, tossed)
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
            path.answers,
            path.shape,
            path.linear,
            path.states,
            path.length,
            path.own_steps,
            path.coins,
        ) = entry
        path.replay = iter(path.answers)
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
        path.answers += (results := _bools(bits, count),)
        return results

    def _wrap(self, function: Any) -> Any:
        plan, q = self.plan, self.q
        is_lazy = inspect.isgeneratorfunction(function)
        if (
            is_lazy
            or function.__code__ in plan.inlined
            or not (plan.covers_coins and plan.forgetful)
        ):
            return function

        def summarised(*args: Any, **kwargs: Any) -> Any:
            if not (args and (args[0] is q or (len(args) > 1 and args[1] is q))):
                return function(*args, **kwargs)
            exit = next(self._path.replay, None)
            if exit is None:
                exit = self._enter(function, args, kwargs)
            else:
                q.operations.clear()
            q._record.append(SKIPPED)
            return exit.give() if exit.give else exit.answer

        return summarised

    def _enter(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Exit:
        path = self._path
        if self.q.operations:
            self._advance(path)
        try:
            summaries = None if kwargs else self._summaries.get((function, args, path.shape))
        except TypeError:
            summaries = None
        if summaries is None:
            summaries = self._family(function, args, kwargs, path.shape)
        by_exit: dict[Exit, States] = {}
        coins = 0
        for signs, (left, trail) in path.states.items():
            summary = summaries.get((signs, self._allowances[left]))
            if summary is None:
                summary = self._summary(partial(function, *args, **kwargs), summaries, signs, left)
            self._reads.add((path.linear, summary.reading))
            coins |= summary.coins
            for exit, reached in summary.exits:
                states = by_exit.setdefault(exit, {})
                for new, (fewer, inner) in reached.items():
                    if new not in states or states[new][0] < fewer:
                        states[new] = fewer, (trail, inner)
        if coins or path.length > MOST_STEPS:
            self._check_limits(path, coins.bit_length())
        exit, path.states = by_exit.popitem()
        for other, states in by_exit.items():
            linear, length = compose(path.linear, other.linear), path.length + other.length
            self._waiting.append(
                (
                    (*path.answers, other),
                    other.shape,
                    linear,
                    states,
                    length,
                    path.own_steps,
                    path.coins,
                )
            )
        path.answers += (exit,)
        path.shape, path.linear = exit.shape, compose(path.linear, exit.linear)
        path.length += exit.length
        return exit

    def _family(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], shape: Shape
    ) -> dict[object, Summary]:
        """The summaries of one function, with these arguments, on one shape."""
        values = tuple(None if value is self.q else value for value in args), *kwargs.items()
        key = function, self._key(function, values), shape
        summaries = self._summaries.setdefault(key, {})
        if not kwargs and _is_hashable(args):
            self._summaries[function, args, shape] = summaries
        return summaries

    def _key(self, function: Any, value: Any, *, fresh: bool = False) -> Any:
        try:
            return self._sealer.key(value, fresh=fresh)
        except NotPlain:
            self.plan.inlined.add(function.__code__)
            self.interrupt(Replanned())

    def _summary(
        self, call: "partial[Any]", summaries: dict[object, Summary], signs: int, left: int
    ) -> Summary:
        readings = self._readings.setdefault((id(summaries), self._allowances[left]), {})
        for reading, known in readings.items():
            if like := known.get(reading[signs]):
                summary = like.shifted_to(signs)
                break
        else:
            summary = self._explore(call, signs, left)
            readings.setdefault(summary.reading, {})[summary.reading[signs]] = summary
        summaries[signs, self._allowances[left]] = summary
        return summary

    def _explore(self, call: "partial[Any]", signs: int, left: int) -> Summary:
        outer = self._path, self._waiting, self._reads, self.q._record
        size, by_exit = len(outer[0].shape.qubits), dict[Exit, States]()
        self._outer.append((self._path, signs))
        self._waiting = waiting = [
            ((), outer[0].shape, identity(size), {signs: (left, None)}, 0, 0, 0)
        ]
        reads = self._reads = set[tuple[Linear, Linear]]()
        while waiting:
            answer, path = self._follow(call, waiting.pop())
            exit = (
                self._exits.get((answer, path.shape, path.linear)) if type(answer) is int else None
            )
            _merge(by_exit.setdefault(exit or self._exit(call.func, answer, path), {}), path.states)
        self._path, self._waiting, self._reads, self.q._record = outer
        self._outer.pop()
        reading = jointly(frozenset(compose(*read) for read in reads), size)
        unfaulted = sum(
            fewer == left for states in by_exit.values() for fewer, _ in states.values()
        )
        return Summary(signs, reading, list(by_exit.items()), unfaulted - 1)

    def _exit(self, function: Any, answer: Any, path: Path) -> Exit:
        give: Callable[[], Any] | None = None
        if isinstance(answer, Exception):
            key = describe(answer)["cause"], repr(answer)
            give = partial(_raise, answer, answer.__traceback__)
        else:
            key = self._key(function, answer, fresh=True)
        if (exit := self._exits.get((key, path.shape, path.linear))) is None:
            if not (give or _is_hashable(answer)):
                give = partial(copy.deepcopy, answer)
            exit = self._exits[key, path.shape, path.linear] = Exit(answer, give, path)
        return exit


class WatchedWalker(Walker):
    """Gives `watch` a trail before each stretch of the code runs, so a crash can be traced."""

    watch: Callable[[Trail], None]

    def _follow(
        self, function: Callable[[], Any], entry: tuple[Any, ...], history: History | None = None
    ) -> tuple[Any, Path]:
        return super()._follow(lambda: self._watched(function)(), entry, history)

    def _measure(self, q: Qubits, count: int) -> Any:
        return self._watched(super()._measure(q, count))

    def _enter(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._watched(super()._enter(function, args, kwargs))

    def _watched(self, value: Any) -> Any:
        if not operator.length_hint(self._path.replay) or callable(value):
            self.watch(self.trail)
        return value


def _merge(states: States, others: States) -> None:
    for signs, reached in others.items():
        if signs not in states or states[signs][0] < reached[0]:
            states[signs] = reached


def _bools(bits: int, count: int) -> list[bool]:
    return [bool(bits >> place & 1) for place in range(count)]


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _raise(error: Exception, traceback: Any) -> NoReturn:
    raise error.with_traceback(traceback)
