"""Which bits of an operand each atom flips, and the light faults that then give wanted bits."""

import functools
import operator
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from qecwitness.model import gf2
from qecwitness.model.faults import Fault
from qecwitness.pipelines.concolic.moves import toggled
from qecwitness.tracing.operands.cells import Cells, View, cells, views
from qecwitness.tracing.operands.log import Log, Pair
from qecwitness.tracing.operands.values import NUMBERS

Key = TypeVar("Key")
BOTH = 2


class Operand(NamedTuple):
    """`turn` counts the run's visits to the site. `side` is 0, 1, or `BOTH` for their XOR."""

    site: int
    turn: int
    view: View
    side: int

    def read(self, log: Log) -> Cells | None:
        pairs = log.pairs.get(self.site, [])
        if self.turn >= len(pairs):
            return None
        if self.side != BOTH:
            return cells(pairs[self.turn][self.side], self.view)[0]
        return _difference(*(cells(side, self.view)[0] for side in pairs[self.turn]))


class Wish(NamedTuple):
    operand: Operand
    cells: Cells

    def holds(self, log: Log) -> bool:
        found = self.operand.read(log)
        return found is not None and all(found.get(at, 0) == v for at, v in self.cells.items())


class Influence:
    """A model of the operands near one fault, the `base`, as linear in the atoms.

    Attributes:
        flips: for each operand and place, the atoms that change it, and the bits that they flip.
        blind: for each site, the atoms with which its visits do not line up with the base's.
    """

    def __init__(self, base: Fault, log: Log, sites: Sequence[int]) -> None:
        self.base, self.log, self.sites = base, log, sites
        self.flips: dict[Operand, dict[Hashable, dict[int, int]]] = {}
        self.blind: dict[int, set[int]] = {site: set() for site in sites}
        self._unaligned: dict[Operand, set[int]] = defaultdict(set)
        self._cells: dict[Operand, tuple[Cells, int]] = {}
        self._reach: dict[Operand, Cells] = {}
        self._views: dict[tuple[int, int], list[View]] = {}

    def learn(self, atom: int, before: Log, after: Log, sites: Sequence[int]) -> None:
        """From two runs that differ by that atom."""
        self._reach.clear()
        for site in sites:
            old, new = before.pairs.get(site, []), after.pairs.get(site, [])
            if not len(old) == len(new) == len(self.log.pairs[site]):
                self.blind[site].add(atom)
                continue
            self.blind[site].discard(atom)
            for turn, pairs in enumerate(zip(old, new, strict=True)):
                for side in (0, 1):
                    if not _same(one := pairs[0][side], other := pairs[1][side]):
                        for view in self._views_of(site, turn):
                            self._note(atom, Operand(site, turn, view, side), one, other, before)

    def places(self, operand: Operand) -> dict[Hashable, dict[int, int]]:
        if operand.side != BOTH:
            return self.flips.get(operand, {})
        left, right = (self.places(operand._replace(side=side)) for side in (0, 1))
        return {at: _difference(left.get(at, {}), right.get(at, {})) for at in left | right}

    def could_grant(self, wish: Wish) -> bool:
        """False if it needs a bit to change that no atom flips."""
        now, reach = self._now(wish.operand), self._reach.get(wish.operand)
        if reach is None:
            places = self.places(wish.operand).items()
            reach = {at: functools.reduce(operator.or_, flips.values(), 0) for at, flips in places}
            self._reach[wish.operand] = reach
        return not any((v ^ now.get(at, 0)) & ~reach.get(at, 0) for at, v in wish.cells.items())

    def faults(
        self, wishes: list[Wish], promise: int, rng: np.random.Generator, *, near: bool = False
    ) -> Iterator[Fault]:
        """Solutions that are light, or else `near` the base. They may be too heavy."""
        columns: dict[int, int] = defaultdict(int)
        wanted = shift = 0
        unknown: set[int] = set()
        for operand, wished in wishes:
            now, places = self._now(operand), self.places(operand)
            unknown |= self.blind[operand.site] | self._unaligned.get(operand, set())
            for place, bits in wished.items():
                change, flips = bits ^ now.get(place, 0), places.get(place, {})
                wanted |= change << shift
                for atom, flipped in flips.items():
                    columns[atom] |= flipped << shift
                shift += max([change, *flips.values()]).bit_length()
        atoms = [atom for atom in columns if atom not in unknown]
        if near:
            for solution in _light_sums([columns[atom] for atom in atoms], wanted, rng):
                yield toggled(self.base, *(atoms[index] for index in solution))
            return
        for atom in set(atoms).intersection(self.base):
            wanted ^= columns[atom]
        needed = unknown.intersection(self.base)
        idle = set(self.base) - needed - set(atoms)  # They may be what leads to the site.
        for solution in _light_sums([columns[atom] for atom in atoms], wanted, rng):
            fault = needed.union(atoms[index] for index in solution)
            yield tuple(sorted(fault | idle if len(fault | idle) <= promise else fault))

    def _now(self, operand: Operand) -> Cells:
        known = self._cells.get(operand)
        return known[0] if known else operand.read(self.log) or {}

    def _views_of(self, site: int, turn: int) -> list[View]:
        if (site, turn) not in self._views:
            pair: Pair = self.log.pairs[site][turn]
            self._views[site, turn] = views(pair)
        return self._views[site, turn]

    def _note(self, atom: int, operand: Operand, old: object, new: object, before: Log) -> None:
        if before is self.log and operand not in self._cells:
            self._cells[operand] = cells(old, operand.view)
        one, size = self._cells[operand] if before is self.log else cells(old, operand.view)
        other, new_size = cells(new, operand.view)
        if size != new_size:
            self._unaligned[operand].add(atom)
            return
        for place, bits in _difference(one, other).items():
            self.flips.setdefault(operand, {}).setdefault(place, {})[atom] = bits


def _same(one: object, other: object) -> bool:
    if type(one) in NUMBERS or not isinstance(one, np.ndarray):
        return not isinstance(other, np.ndarray) and one == other
    return isinstance(other, np.ndarray) and one.tobytes() == other.tobytes()


def _difference(one: dict[Key, int], other: dict[Key, int]) -> dict[Key, int]:
    changed = {place: bits ^ other.get(place, 0) for place, bits in one.items() - other.items()}
    return changed | {place: other[place] for place in other.keys() - one.keys()}


def _light_sums(columns: list[int], wanted: int, rng: np.random.Generator) -> Iterator[list[int]]:
    """Sets of columns that add up to `wanted`, by Lee and Brickell's information set decoding."""
    count = len(columns)
    # Atoms that flip few bits go first, since those are the likeliest to be linear.
    order = sorted(range(count), key=lambda index: columns[index].bit_count())
    while True:
        echelon = gf2.Echelon(first_pivot=count)
        added = (echelon.add(columns[index] << count | 1 << index) for index in order)
        neutral = [tags for tags in added if tags is not None]
        best = echelon.reduce(wanted << count)
        if best >> count:
            return
        yield gf2.ones(best)
        while (lighter := min([best, *(best ^ n for n in neutral)], key=int.bit_count)) != best:
            best = lighter
        yield gf2.ones(best)
        if len(neutral) < 2:
            return
        rng.shuffle(order)
