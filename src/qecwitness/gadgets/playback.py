"""Runs the unmodified function on Stim's `TableauSimulator` with given faults, and judges it.

It shares the steps and the rule with the search, and none of its shortcuts.
"""

import math
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import stim

from qecwitness.gadgets.blocks import instruction_of, observable_of
from qecwitness.gadgets.definition import Gadget
from qecwitness.gadgets.qubits import GadgetQubits
from qecwitness.gadgets.rules import EPISODE, EPISODES, Rule, is_rejection
from qecwitness.gadgets.steps import CALL, COIN, MOST_STEPS, STEP, Endless, Step, steps_of, waiting
from qecwitness.model.codes import Pairs
from qecwitness.model.failures import Problem
from qecwitness.pipelines.qubits import Operation, Qubits, Refused
from qecwitness.workers.errors import describe
from qecwitness.workers.loading import is_users

Source = tuple[tuple[str, int], ...]
"""The file and line of a step, and then of each call that led to it."""


class Event(NamedTuple):
    """A step that was taken. `code` is that of its atom, or 0; `result` is as it was reported."""

    call: int
    position: int
    step: Step
    source: Source
    code: int
    result: bool | None


@dataclass
class Played:
    """`error` is what `describe` says of an exception. `faults` counts those in the judged call."""

    problem: Problem | None = None
    events: list[Event] = field(default_factory=list)
    calls: int = 0
    symptom: int = 0
    faults: int = 0
    error: dict[str, Any] = field(default_factory=dict)

    @property
    def struck(self) -> list[Event]:
        return [event for event in self.events if event.code]


class _Located(list[Operation]):
    """Notes where each operation was asked for."""

    q: GadgetQubits
    sources: dict[int, Source]

    def append(self, operation: Operation) -> None:
        frame: Any = sys._getframe(1)
        places = [self.q.source] if self.q.source else []
        while frame and not self.q.source:
            if is_users(frame.f_code.co_filename):
                places.append((frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        self.sources[len(self)] = tuple(places)
        super().append(operation)

    def extend(self, operations: Iterable[Operation]) -> None:
        for operation in operations:
            self.append(operation)


class Playback:
    """An atom that fits no step of this run, or that the rule does not allow, is left out."""

    def __init__(self, gadget: Gadget, rule: Rule, promise: int, fault: Sequence[int]) -> None:
        self._gadget, self._rule, self._promise = gadget, rule, promise
        self._codes: dict[int, int] = defaultdict(int)
        self._coins = {n // STEP: n % STEP > COIN for n in fault if n % STEP >= COIN}
        for atom in (number for number in fault if number % STEP < COIN):
            self._codes[atom // STEP] ^= atom % STEP
        self._simulator, self._places = rule.start(), {q: i for i, q in enumerate(rule.qubits)}
        self._placed: dict[Step, Step] = {}
        self._q = q = GadgetQubits(rule.data, self._measure)
        q.operations = self._operations = _Located()
        self._operations.q, self._operations.sources = q, {}
        self._played, self._index, self._left, self._rng = Played(), 0, 0, random.Random(0)

    def run(self, most_calls: float, *, locate: bool) -> Played:
        """With `locate` it stops at the last atom, before the code can see what that does."""
        played, rule = self._played, self._rule
        self._last = max(self._codes, default=0) if locate else math.inf
        try:
            for _ in range(1 if rule.counts_qubits else EPISODES):
                self._left = self._promise
                for faulty in [True] if rule.counts_qubits else EPISODE:
                    if played.calls >= most_calls:
                        return played
                    self._left *= faulty
                    answer = self._call()
                roles = Counter(event.step.role == "input" for event in played.struck)
                played.faults = roles[False]
                if rule.prepares and is_rejection(answer):
                    played.problem = None if roles else Problem("rejection", "gadget")
                elif kind := rule.verdict(self._watch(), played.faults):
                    played.problem = Problem(kind, "gadget")
                    break
        except Endless:
            played.problem = Problem("hang", "gadget")
        except Refused:
            raise
        except Exception as error:
            played.error = describe(error)
            played.problem = Problem("unhandled", "gadget", played.error["cause"])
        return played

    @property
    def _number(self) -> int:
        return (self._played.calls - 1) * CALL // STEP + self._index

    def _call(self) -> Any:
        self._played.calls, self._index = self._played.calls + 1, 0
        for step in waiting("input", range(0 if self._rule.prepares else self._rule.data)):
            self._take(step, ())
        try:
            answer = self._gadget.run(self._q)
        except Exception:
            self._measure(self._q, 0)
            raise
        self._measure(self._q, 0)
        return answer

    def _watch(self) -> int:
        before, self._simulator, self._left = self._simulator, self._simulator.copy(), 0
        taken = len(self._played.events)
        results = [self._take(watcher, ()) for watcher in self._rule.watchers]
        self._simulator = before
        del self._played.events[taken:]
        self._played.symptom = sum(bool(result) << index for index, result in enumerate(results))
        return self._played.symptom

    def _measure(self, q: Qubits, count: int) -> list[Any]:
        operations, sources = q.operations.copy(), self._operations.sources
        q.operations.clear()
        results = [
            self._take(step, sources[place])
            for place, operation in enumerate(operations)
            for step in steps_of(operation, self._rule.idling)
        ]
        if self._index > MOST_STEPS or self._number > self._last:
            raise Endless
        return [result for result in results if result is not None]

    def _take(self, named: Step, source: Source) -> bool | None:
        simulator, call, result = self._simulator, self._played.calls - 1, None
        number = self._number
        code = self._codes.get(number, 0)
        code = code and code * (code in named.codes and self._left > 0)
        self._left -= bool(code)
        if (step := self._placed.get(named)) is None:
            places = tuple(self._places.setdefault(q, len(self._places)) for q in named.qubits)
            step = self._placed[named] = named._replace(qubits=places)
        if step.observable:
            misread = bool(code) and step.role == "measure"
            value = simulator.peek_observable_expectation(observable := observable_of(step))
            result = (value < 0) != misread
            if not value:  # The result is random.
                result = self._coins.get(number, self._rng.random() < 0.5)
                simulator.postselect_observable(observable, desired_value=result != misread)
        if step.role != "measure":
            simulator.do(instruction_of(step))
            result = None
        for letter, place in step.pauli(code) if code else ():
            simulator.do(stim.CircuitInstruction(letter, [place]))
        self._played.events.append(Event(call, self._index, named, source, code, result))
        self._index += 1
        return result


def corrections(events: Iterable[Event], data: int) -> Pairs:
    """The Pauli gates on the data."""
    gates = (event.step for event in events if event.step.gate in ("X", "Y", "Z"))
    return [(step.gate, step.qubits[0]) for step in gates if step.qubits[0] < data]
