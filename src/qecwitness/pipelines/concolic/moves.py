"""Small changes to a fault, the likeliest to matter first."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from qecwitness.model.faults import Fault, FaultModel
from qecwitness.model.sparse import row_indices


class Moves:
    def __init__(self, model: FaultModel, promise: int, seed: int) -> None:
        self._model, self.atoms, self.promise = model, model.num_atoms, promise
        self.rng = np.random.default_rng(seed)
        self._next_to: dict[int, list[int]] = {}

    def outwards(self, atoms: Iterable[int]) -> Iterator[int]:
        """Every atom, by its distance from these: over shared checks, or in the order of atoms."""
        seen = dict.fromkeys(atoms) or {0: None}
        waiting = deque(seen)
        while waiting:
            yield (atom := waiting.popleft())
            new = [other for other in self._neighbours(atom) if other not in seen]
            seen.update(dict.fromkeys(new))
            waiting += new

    def near(self, atom: int) -> int:
        """A random one, a few steps away."""
        for _ in range(self.rng.integers(1, 4)):
            atom = self.one_of(self._neighbours(atom))
        return atom

    def one_of(self, atoms: Fault | list[int]) -> int:
        return atoms[self.rng.integers(len(atoms))] if atoms else int(self.rng.integers(self.atoms))

    def random(self, weight: int) -> Fault:
        return tuple(sorted(self.rng.choice(self.atoms, weight, replace=False).tolist()))

    def cluster(self, weight: int) -> Fault:
        """It may come out lighter."""
        atoms = [self.one_of(())]
        for _ in range(weight - 1):
            atoms.append(self.one_of(self._neighbours(self.one_of(atoms[-2:]))))
        return tuple(sorted(set(atoms)))

    def _neighbours(self, atom: int) -> list[int]:
        if atom not in self._next_to:
            checks = row_indices(self._model.detectors, atom).tolist()
            sharing = [a for c in checks for a in row_indices(self._model.touching, c).tolist()]
            others = {*sharing, min(atom + 1, self.atoms - 1), max(atom - 1, 0)} - {atom}
            self._next_to[atom] = sorted(others)
        return self._next_to[atom]


def toggled(fault: Fault, *atoms: int) -> Fault:
    return tuple(sorted(set(fault).symmetric_difference(atoms)))
