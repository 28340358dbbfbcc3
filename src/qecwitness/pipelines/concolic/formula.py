"""What a traced run reported, and its value on many faults at once."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qecwitness.model import gf2
from qecwitness.model.faults import Fault

Parity = tuple[int, ...]
"""The XOR of some terms. Term 0 is the constant 1; then come the atoms, then the gates."""


class Guard(NamedTuple):
    """A branch of the traced run. `bit` was true; `raises` says that the other way raises."""

    bit: Parity
    site: str
    way: bool
    raises: bool

    @property
    def flipped(self) -> tuple[str, bool]:
        return self.site, not self.way


class Objective(NamedTuple):
    """A stage leaves the reference where `bit` is true and the first `guards` guards hold."""

    name: str
    guards: int
    bit: Parity


def negated(bit: Parity) -> Parity:
    return bit[1:] if bit[:1] == (0,) else (0, *bit)


class Formula:
    """See `tracing.terms.Trace` for the gates."""

    def __init__(self, atoms: int, traced: dict[str, Any] | None = None) -> None:
        traced = traced or defaultdict(list)
        self.atoms, self.gates = atoms, traced["gates"]
        self.keys: list[list[Parity]] = [list(map(tuple, bits)) for bits in traced["keys"]]
        self.guards = [Guard(tuple(bit), *rest) for bit, *rest in traced["guards"]]
        self.objectives = [Objective(n, count, tuple(b)) for n, count, b in traced["objectives"]]

    def gate(self, term: int) -> list[Any]:
        gate: list[Any] = self.gates[term - self.atoms - 1]
        return gate

    def inputs(self, term: int) -> list[Parity]:
        """The bits that a gate reads. Those of a row are negated so that all must be true."""
        kind, first, *rest = self.gate(term)
        if kind != "row":
            return list(map(tuple, first))
        ones = set(rest[0])
        return [bit if at in ones else negated(bit) for at, bit in enumerate(self.keys[first])]


class Candidates:
    """Faults, held atom by atom: digit i of `columns[atom]` says whether fault i has that atom."""

    def __init__(self, atoms: int, faults: Sequence[Fault]) -> None:
        self._faults, self.size = faults, len(faults)
        self.legal = (1 << self.size) - 1
        self.columns = [0] * atoms
        for index, fault in enumerate(faults):
            for atom in fault:
                self.columns[atom] |= 1 << index

    def __getitem__(self, index: int) -> Fault:
        return self._faults[index]


class Neighbours(Candidates):
    """A fault, and then that fault with each atom in turn added or dropped."""

    def __init__(self, atoms: int, fault: Fault, promise: int) -> None:
        self._fault, self.size = set(fault), atoms + 1
        everywhere = (1 << self.size) - 1
        self.columns = [2 << atom ^ everywhere * (atom in self._fault) for atom in range(atoms)]
        self.legal = everywhere if len(fault) < promise else gf2.mask_of(fault) << 1

    def __getitem__(self, index: int) -> Fault:
        return tuple(sorted(self._fault ^ {index - 1} if index else self._fault))


class Evaluation:
    """A formula on candidates. A value is an integer with one binary digit for each candidate."""

    def __init__(self, formula: Formula, candidates: Candidates) -> None:
        self._formula, self.candidates = formula, candidates
        self._all = (1 << candidates.size) - 1
        self._values = [self._all, *candidates.columns]
        self._rows: dict[int, dict[frozenset[int], int]] = {}

    def __call__(self, bit: Sequence[int]) -> int:
        while bit and bit[-1] >= len(self._values):  # A gate reads only the terms before it.
            self._values.append(self._gate(*self._formula.gate(len(self._values))))
        value = 0
        for term in bit:
            value ^= self._values[term]
        return value

    @cached_property
    def reaching(self) -> list[int]:
        """For each guard, and for the end, the legal candidates that pass all guards before it."""
        reaching = [self.candidates.legal]
        for guard in self._formula.guards:
            reaching.append(reaching[-1] & self(guard.bit))
        return reaching

    def _gate(self, kind: str, first: Any, *rest: Any) -> int:
        if kind == "row":
            if first not in self._rows:
                self._rows[first] = self._patterns(self._formula.keys[first])
            return self._rows[first].get(frozenset(rest[0]), 0)
        if kind == "and":
            value = self._all
            for bit in first:
                value &= self(bit)
            return value
        weights, bound = rest
        if self.candidates.size == 1:  # The solver checks single faults, where arrays only cost.
            total = sum(weight for bit, weight in zip(first, weights, strict=True) if self(bit))
            return int(total == bound if kind == "equal" else total >= bound)
        totals = np.zeros(self.candidates.size, np.int32)
        for bit, weight in zip(first, weights, strict=True):
            totals += gf2.flags_of(self(bit), len(totals)) * np.int32(weight)
        holds = totals == bound if kind == "equal" else totals >= bound
        return int.from_bytes(np.packbits(holds, bitorder="little").tobytes(), "little")

    def _patterns(self, key: list[Parity]) -> dict[frozenset[int], int]:
        """Groups the candidates by key, which is cheap as each is close to the first."""
        first, changed = set(), defaultdict(list)
        for place, value in enumerate(map(self, key)):
            if value & 1:
                first.add(place)
                value ^= self._all
            for candidate in gf2.ones(value):
                changed[candidate].append(place)
        base, unchanged = frozenset(first), self._all
        groups: dict[frozenset[int], int] = defaultdict(int)
        for candidate, places in changed.items():
            groups[base.symmetric_difference(places)] |= 1 << candidate
            unchanged ^= 1 << candidate
        groups[base] = unchanged
        return groups
