"""Holds a gadget to its rule: the calls that the rule asks for, on every path, then the verdict."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from qecwitness.gadgets.rules import EPISODE, EPISODES, is_rejection
from qecwitness.gadgets.steps import waiting
from qecwitness.gadgets.trails import NEXT_CALL, States, Trail
from qecwitness.gadgets.walker import Start, Walker
from qecwitness.model.failures import Problem
from qecwitness.workers.errors import describe

_MOST_RANDOM_WATCHERS = 12  # an output with more is wrong on over six qubits

Suspects = Iterator[tuple[Problem, Trail]]


class Proof:
    """Up to `weight` faults, wherever the walker allows them. Shares reuse earlier work."""

    def __init__(self, walker: Walker, weight: int) -> None:
        self._walker, self._rule, self._weight = walker, walker.rule, weight
        self._inputs = waiting("input", range(walker.rule.data))
        self._seen: dict[object, dict[int, int]] = defaultdict(dict)
        self._as_new: set[tuple[object, ...]] | None = None

    def suspects(self) -> Suspects:
        start, signs = self._walker.start, self._walker.shapes.start[1]
        states: States = {signs: (self._weight, None)}
        if not self._rule.counts_qubits:
            return self._episode(0, start, states)
        if not self._rule.prepares:
            states = self._with_inputs(start, states)
        return self._one_call(start, states)

    def _one_call(self, start: Start, all_states: States) -> Suspects:
        for budget in range(self._weight, -1, -1):
            # Errors that came in are no excuse for errors that go out, so they are counted apart.
            inputs = {
                signs: reached for signs, reached in all_states.items() if reached[0] == budget
            }
            for answer, end, states in self._walker.call(start, inputs) if inputs else ():
                if isinstance(answer, Exception):
                    yield _raised(answer, states)
                elif not (self._rule.prepares and is_rejection(answer)):
                    yield from self._judge(end, states, budget)
                else:
                    unfaulted = (trail for left, trail in states.values() if left == budget)
                    yield from ((Problem("rejection", "gadget"), trail) for trail in unfaulted)

    def _episode(self, number: int, start: Start, states: States) -> Suspects:
        """From call `number` on. A state that an earlier path has brought here is not followed."""
        faulty = EPISODE[number % len(EPISODE)]
        states = self._with_inputs(start, self._unseen((number, start), states, faulty))
        states = self._unseen((number, start, "inside"), states)
        for answer, end, left_over in self._walker.call(start, states) if states else ():
            if isinstance(answer, Exception):
                yield _raised(answer, left_over)
                continue
            following: States = {
                s: (left, (trail, NEXT_CALL)) for s, (left, trail) in left_over.items()
            }
            if not faulty:
                suspects = list(self._judge(end, self._unseen((number, end, "out"), left_over), 0))
                yield from suspects
                if not suspects and number + 1 < EPISODES * len(EPISODE):
                    yield from self._carry(number + 1, end, following)
            else:
                yield from self._episode(number + 1, end, following)

    def _carry(self, number: int, start: Start, states: States) -> Suspects:
        """What is not as good as new gets further faults, which are not split into shares."""
        differing = {
            signs: (self._weight, trail)
            for signs, (_, trail) in self._unseen((number, start, "carried"), states).items()
            if not self._weight or (start.shape, start.memory, signs) not in self._fault_free_ends()
        }
        if differing:
            sites = self._walker.sites
            self._walker.allow([sites[0]] * len(sites))
            yield from self._episode(number, start, differing)
            self._walker.allow(sites)

    def _unseen(self, place: object, states: States, faulty: bool = True) -> States:
        fresh, sites = {}, self._walker.sites
        for signs, (left, trail) in states.items():
            left *= faulty
            seen = self._seen[place, sites[left]]
            if seen.get(signs, -1) < left:
                seen[signs], fresh[signs] = left, (left, trail)
        return fresh

    def _with_inputs(self, start: Start, states: States) -> States:
        return states and self._walker.through(
            self._walker.block(start.shape, self._inputs), states
        )

    def _fault_free_ends(self) -> set[tuple[object, ...]]:
        if self._as_new is None:
            reached: dict[Start, States] = {
                self._walker.start: {self._walker.shapes.start[1]: (0, None)}
            }
            for _ in EPISODE:
                starts, reached = reached, {}
                for start, states in starts.items():
                    for _, end, left_over in self._walker.call(start, states):
                        reached.setdefault(end, {}).update(left_over)
            self._as_new = {(e.shape, e.memory, s) for e, states in reached.items() for s in states}
        return self._as_new

    def _judge(self, end: Start, states: States, budget: int) -> Suspects:
        watch = self._walker.block(end.shape, self._rule.watchers, last=True)
        for signs, (left, trail) in states.items():
            outcomes: list[tuple[int, Trail]] = [
                (watch.constant ^ watch.effects[signs], (trail, watch))
            ]
            for flip, coin in watch.coins[:_MOST_RANDOM_WATCHERS]:
                outcomes += [(symptom ^ flip, (earlier, coin)) for symptom, earlier in outcomes]
            for symptom, full in outcomes:
                if kind := self._rule.verdict(symptom, budget - left):
                    yield Problem(kind, "gadget"), full


def _raised(error: Any, states: States) -> tuple[Problem, Trail]:
    lightest = max(states.values(), key=lambda reached: reached[0])
    return Problem("unhandled", "gadget", describe(error)["cause"]), lightest[1]
