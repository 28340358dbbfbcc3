"""A sealed function that is handed `q` is explored once, and then answers from its summary."""

import copy
import inspect
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from qecwitness.gadgets.blocks import Shape, Sites
from qecwitness.gadgets.definition import Gadget
from qecwitness.gadgets.linear import Linear, compose, identity, jointly
from qecwitness.gadgets.memory import Memory
from qecwitness.gadgets.plan import Plan, Replanned
from qecwitness.gadgets.qubits import SKIPPED, History
from qecwitness.gadgets.rules import Rule
from qecwitness.gadgets.sealing import NotPlain
from qecwitness.gadgets.steps import MOST_STEPS
from qecwitness.gadgets.trails import States, Trail, merge
from qecwitness.gadgets.walker import Path, Walker
from qecwitness.pipelines.qubits import Qubits
from qecwitness.workers.errors import describe

_LONGEST_LENT = 64  # a longer list is a table, and slow to compare at each call


class Exit:
    """One way for a function to end. `give` returns a new copy of its answer, or raises."""

    __slots__ = ("answer", "give", "length", "linear", "shape")

    def __init__(self, answer: Any, give: Callable[[], Any] | None, path: Path) -> None:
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


class SummarisingWalker(Walker):
    def __init__(self, gadget: Gadget, rule: Rule, plan: Plan, memory: Memory) -> None:
        self._exits: dict[object, Exit] = {}
        self._summaries: dict[object, dict[object, Summary]] = {}
        self._readings: dict[object, dict[Linear, dict[int, Summary]]] = {}
        self._lists: dict[object, Any] = {}
        self._borrowers: set[object] = set()
        super().__init__(gadget, rule, plan, memory)

    def allow(self, sites: list[Sites]) -> None:
        super().allow(sites)
        self._allowances = [frozenset(enumerate(sites[1 : left + 1])) for left in range(len(sites))]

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
            args = tuple(self._lent(function, value) for value in args)
            kwargs = {name: self._lent(function, value) for name, value in kwargs.items()}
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
        path.answers.append(exit)
        path.shape, path.linear = exit.shape, compose(path.linear, exit.linear)
        path.length += exit.length
        return exit

    def _lent(self, function: Any, value: Any) -> Any:
        """A short list, such as a check's qubits, is passed as a read-only copy."""
        if type(value) is not list or len(value) > _LONGEST_LENT:
            return value
        self._borrowers.add(function.__code__)
        key = self._key(function, tuple(value))
        if key not in self._lists:
            self._lists[key] = self._sealer.seal(value.copy())
        return self._lists[key]

    def _refuse_change(self, *_: object, **__: object) -> NoReturn:
        """What was changed may have been only lent, and then its borrower has to run whole."""
        if not self._borrowers:
            self.give_up("sealed")
        self.plan.inlined |= self._borrowers
        self.interrupt(Replanned())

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
            merge(by_exit.setdefault(exit or self._exit(call.func, answer, path), {}), path.states)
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


class WatchedWalker(SummarisingWalker):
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


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _raise(error: Exception, traceback: Any) -> NoReturn:
    raise error.with_traceback(traceback)
