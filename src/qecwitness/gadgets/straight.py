"""Proves a preparation that rejects at its first unexpected result, without walking its faults.

It has one accepted path, on which the effects of faults add up. So only sets of faults whose
changed results cancel matter, and those can be looked up.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from qecwitness.gadgets.blocks import Block, Shapes
from qecwitness.gadgets.definition import Gadget
from qecwitness.gadgets.qubits import GadgetQubits
from qecwitness.gadgets.rules import Rule, is_rejection
from qecwitness.gadgets.steps import MOST_STEPS, STEP, Endless, Step, steps_of
from qecwitness.model import gf2
from qecwitness.pipelines.qubits import Operation, Qubits

_MOST_AT_ONCE = 3  # results of one measurement; each other value of them takes a run
_MOST_FRAME_BITS = 1 << 27  # qubits and results, times steps


class _Branches(BaseException):
    pass


class Straight:
    def __init__(self, rule: Rule, steps: list[Step]) -> None:
        shapes = Shapes(rule, set())
        self._rule, (shape, signs) = rule, shapes.start
        self._block = block = Block(shapes, shape, (*steps, *rule.watchers), last=True)
        self._steps, self._results = len(steps), block.results - len(rule.watchers)
        self._by_watchers: dict[int, dict[int, int]] = {}
        self._fault_free = block.constant ^ block.effects[signs]

    @classmethod
    def of(cls, gadget: Gadget, rule: Rule, reset: Callable[[], None]) -> Self | None:
        """None unless the gadget is such a one. It must also pass with no fault.

        `reset` is called before each run, to put the gadget's Python state back.
        """
        try:
            operations, answers = _accepted_path(gadget, rule, reset)
        except (_Branches, Endless, Exception):
            return None
        steps = [step for operation in operations for step in steps_of(operation, rule.idling)]
        qubits = {qubit for step in steps for qubit in step.qubits}
        if (len(qubits) + answers) * len(steps) * 5 > _MOST_FRAME_BITS:
            return None
        straight = cls(rule, steps)
        return None if straight._block.coins or straight._fault_free else straight

    def suspect(self, weight: int) -> list[int] | None:
        """The atoms of a fault of just this weight that spreads, if no lighter one does."""
        for mask, letters in self._rule.sides if weight else ():
            if mask not in self._by_watchers:
                self._by_watchers[mask] = self._atoms(mask << self._results)
            atoms = self._by_watchers[mask]
            for effects in _undetected(list(atoms), self._results, weight):
                total = 0
                for effect in effects:
                    total ^= effect
                if self._rule.lightest(total >> self._results & mask, letters, weight) is None:
                    return sorted(atoms[effect] for effect in effects)
        return None

    @cached_property
    def _groups(self) -> list[int]:
        """For each result, a number that it shares with those that a part changes along with it."""
        parts = {part for each in self._block.parts[: self._steps] for part in each}
        flipped = sp.csr_array(gf2.matrix_of(map(gf2.ones, parts), self._block.results), dtype=bool)
        groups: list[int] = connected_components(flipped.T @ flipped, directed=False)[1].tolist()
        return groups

    def _atoms(self, watchers: int) -> dict[int, int]:
        """By effect, those made only of the parts that are linked to these watchers by results.

        The other parts of a fault change other results, so without them it is accepted as well.
        """
        linked = {self._groups[watcher] for watcher in gf2.ones(watchers)}
        others = gf2.mask_of_flags(group not in linked for group in self._groups)
        atoms: dict[int, int] = {}
        for index, effects in enumerate(self._block.effects_at[: self._steps]):
            for code, effect in enumerate(effects):
                if effect and not effect & others:
                    atoms.setdefault(effect, STEP * index + code)
        return atoms


def _undetected(effects: list[int], results: int, weight: int) -> Iterator[tuple[int, ...]]:
    """Sets whose results cancel. One in which a part cancels by itself may be left out, as it is
    no worse than its parts. The next member is one that changes the rarest changed result."""
    mask, by_results = (1 << results) - 1, defaultdict(list)
    for effect in effects:
        by_results[effect & mask].append(effect)
    counts = Counter(result for changed in by_results for result in gf2.ones(changed))
    rank = {result: place for place, (result, _) in enumerate(counts.most_common())}
    ranked = {
        gf2.mask_of(map(rank.__getitem__, gf2.ones(r))): same for r, same in by_results.items()
    }
    changing = defaultdict(list)
    for changed in ranked:
        for place in gf2.ones(changed):
            changing[place + 1].append(changed)

    def cancelling(changed: int, count: int, first: int) -> Iterator[tuple[int, ...]]:
        if count == 1:
            yield from ((effect,) for effect in ranked.get(changed, ()))
            return
        for other in changing[changed.bit_length()]:
            if other >= first and other != changed and (count > 2 or changed ^ other in ranked):
                for rest in cancelling(changed ^ other, count - 1, first):
                    yield from ((effect, *rest) for effect in ranked[other])

    if weight == 1:
        yield from cancelling(0, 1, 0)
    for first, same in ranked.items() if weight > 1 else ():
        for rest in cancelling(first, weight - 1, first) if first else ():
            yield from ((effect, *rest) for effect in same)


def _accepted_path(
    gadget: Gadget, rule: Rule, reset: Callable[[], None]
) -> tuple[list[Operation], int]:
    """The operations when all results are 0, and their number. Any other result must reject."""
    counts: list[int] = []

    def run(measure: Any) -> tuple[bool, list[Operation]]:
        reset()
        q = GadgetQubits(rule.data, measure)
        return is_rejection(gadget.run(q)), q.operations

    def zeros(q: Qubits, count: int) -> Sequence[bool]:
        counts.append(count)
        if count > _MOST_AT_ONCE or len(q.operations) > MOST_STEPS:
            raise _Branches
        return [False] * count

    rejected, operations = run(zeros)
    for index, count in enumerate(() if getattr(gadget.run, "is_straight", False) else counts):
        for bits in range(1, 1 << count):
            script = iter([*([False] * n for n in counts[:index]), gf2.flags_of(bits, count) > 0])

            def scripted(q: Qubits, count: int, script: Iterator[Any] = script) -> list[bool]:
                if (results := next(script, None)) is None:
                    raise _Branches
                return list(map(bool, results))

            rejected |= not run(scripted)[0]
    if rejected:
        raise _Branches
    return operations, sum(counts)
