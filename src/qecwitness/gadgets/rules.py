"""What a gadget's output has to be, judged by which of the watched operators it violates."""

import math
from collections import defaultdict
from functools import cached_property, lru_cache

import stim

from qecwitness.gadgets.definition import Gadget
from qecwitness.gadgets.steps import measurement
from qecwitness.model import gf2
from qecwitness.model.codes import Code, Pairs, multiply, pairs_of
from qecwitness.model.failures import Kind
from qecwitness.pipelines.qubits import STIM_QUBITS
from qecwitness.pipelines.states import CodeState

_FIRST_REFERENCE = STIM_QUBITS  # past any qubit that a program can name

EPISODE = (True, True, False)
"""Which of a correction's calls may have faults, before its output is judged."""

EPISODES = 2
"""What one episode leaves behind is carried into a second."""


class Rule:
    """A *symptom* has a bit for each watcher, which is set if the output violates it.

    Attributes:
        qubits: the data, then any reference qubits, which the program cannot touch.
        watchers: the measurements that a right output answers with 0.
        counts_qubits: a single call is judged, by how many qubits of its output are wrong.
        sides: the watchers and the Paulis of each sort of error that is counted apart.
    """

    def __init__(self, gadget: Gadget, strict: bool) -> None:
        self.prepares, self.data = gadget.state is not None, gadget.code.num_qubits
        self.counts_qubits, self.idling = self.prepares or strict, self.data * gadget.idle
        self.num_checks, self.qubits = gadget.code.num_checks, tuple(range(self.data))
        pure = None if strict or gadget.state is None else _pure_generators(gadget.state)
        if gadget.state is None:
            self._encoded = encoded = CodeState(gadget.code)
            self.qubits += tuple(_FIRST_REFERENCE + k for k in range(gadget.code.num_logicals))
            operators = [[(p, self.qubits[q]) for p, q in pairs] for pairs in encoded.watchers]
            self.watchers = tuple(map(measurement, operators, encoded.negated))
        else:
            fixed = pure or gadget.state.checks
            self.watchers = tuple(measurement(pairs_of(each), each.sign == -1) for each in fixed)
        z_type = gf2.mask_of_flags("Z" in step.observable for step in self.watchers)
        every = (1 << len(self.watchers)) - 1
        self.sides = [(z_type, "X"), (every ^ z_type, "Z")] if pure else [(every, "XYZ")]
        self.lightest = lru_cache(1 << 20)(self._lightest)

    def start(self) -> stim.TableauSimulator:
        """On `qubits`, in that order."""
        simulator = stim.TableauSimulator() if self.prepares else self._encoded.simulator(0)
        simulator.set_num_qubits(len(self.qubits))
        return simulator

    def verdict(self, symptom: int, faults: int) -> Kind | None:
        """`faults` counts those inside the call, and only matters where qubits are counted."""
        if not symptom:
            return None
        if self.counts_qubits:
            errors = (
                self.lightest(symptom & mask, letters, faults) for mask, letters in self.sides
            )
            return "spread" if None in errors else None
        return "invalid-correction" if symptom % (1 << self.num_checks) else "miscorrection"

    def error(self, symptom: int, most: int) -> Pairs | None:
        """A lightest error with the symptom, if no side needs more than `most` qubits."""
        parts = [self.lightest(symptom & mask, letters, most) for mask, letters in self.sides]
        return None if None in parts else multiply(pair for part in parts for pair in part or ())

    def _lightest(self, symptom: int, letters: str, most: int) -> Pairs | None:
        """Some qubit of the error has to violate the first violated watcher, so it tries those."""
        if not symptom:
            return []
        if not most:
            return None
        if (lighter := self.lightest(symptom, letters, most - 1)) is not None:
            return lighter
        for pauli, flipped in self._violators[symptom & -symptom]:
            if pauli[0] in letters and (most > 1 or flipped == symptom):
                rest = self.lightest(symptom ^ flipped, letters, most - 1)
                if rest is not None:
                    return [pauli, *rest]
        return None

    @cached_property
    def _violators(self) -> dict[int, list[tuple[tuple[str, int], int]]]:
        """For each watcher's bit, the Paulis on one data qubit that set it, with their symptoms."""
        symptoms: dict[tuple[str, int], int] = defaultdict(int)
        for index, watcher in enumerate(self.watchers):
            for letter, qubit in zip(watcher.observable[1:], watcher.qubits, strict=True):
                for other in "XYZ".replace(letter, "") * (qubit < self.data):
                    symptoms[other, qubit] |= 1 << index
        violators = defaultdict(list)
        for pauli, symptom in symptoms.items():
            for index in gf2.ones(symptom):
                violators[1 << index].append((pauli, symptom))
        return violators


def is_rejection(answer: object) -> bool:
    return answer is not None and not answer


def _pure_generators(state: Code) -> list[stim.PauliString] | None:
    """Generators that are each all X or all Z, if the state has such."""
    count, size, rows = state.num_checks, state.num_qubits, list(gf2.row_masks(state.matrix))
    pure, spanned = [], gf2.Echelon()
    for shift in (0, size):
        half = gf2.Echelon(count)  # a product whose one half cancels is pure
        for index, row in enumerate(rows):
            if factors := half.add((row >> shift) % (1 << size) << count | 1 << index):
                product = 0
                for factor in gf2.ones(factors):
                    product ^= rows[factor]
                if spanned.add(product) is None:
                    first, *rest = (state.checks[factor] for factor in gf2.ones(factors))
                    pure.append(math.prod(rest, start=first))
    return None if any(map(spanned.reduce, rows)) else pure
