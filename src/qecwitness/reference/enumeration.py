"""Lists every logical operator of a given weight, and so can prove that there is none.

Every logical holds an atom that flips an observable. From there, some further atom must clear any
lit detector, so growing a fault by the atoms of one such detector misses none. Growth meets the
other end in the middle: a fault is dropped once its syndrome is not that of as few atoms as remain.
Of the atoms that a symmetry exchanges, only one is started from.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import FaultModel, Faults
from qecwitness.model.sparse import gather_rows
from qecwitness.reference.completions import Completions, Keys
from qecwitness.reference.growth import Growth, combined
from qecwitness.reference.symmetry import FaultSet, Permutation, find_symmetries, orbits

_MOST_COMPLETIONS = 1 << 25  # of one weight; they take about 100 MB, and a second or two to list
_MOST_PLACES = 1 << 25  # bytes; a larger model finds a logical in more orders than one
_SYMMETRY_WORK = 2000  # roughly what the search for symmetries costs, for each atom


class Enumeration:
    """`spend(faults)` is told of work, and may raise to stop."""

    def __init__(self, model: FaultModel, spend: Callable[[int], None]) -> None:
        self._growth = Growth(model)
        self._model, self._spend, self._grown = self._growth.model, spend, 0
        self._keys = Keys.of(self._model)
        self._table_keys = self._keys.of_atom[self._growth.table]
        self._completions = [Completions(self._keys, weight) for weight in (0, 1)]
        self._symmetries: list[Permutation] | None = None
        self._choose_starts()

    def logicals(self, weight: int) -> Iterator[Faults]:
        """Logicals of this weight, each once, in batches.

        They include all that have no smaller part which lights no detector. At the distance, that
        is every one.
        """
        expected = len(self._starts) * self._growth.branching ** max(0, weight - 3)
        if self._symmetries is None and expected > _SYMMETRY_WORK * self._model.num_atoms:
            self._symmetries = find_symmetries(self._model, self._spend)
            self._choose_starts()
        seen = FaultSet(self._symmetries or [], self._spend)
        starts = self._starts[:, None]
        return filter(len, map(seen.add, self._grow(starts, starts[:, :0], weight)))

    def _choose_starts(self) -> None:
        """Ranks the orbits that flip an observable. A logical is grown from the first it meets."""
        model = self._model
        orbit = orbits(self._symmetries or [], model.num_atoms)
        flippers = np.flatnonzero(np.diff(model.observables.indptr))
        starts = flippers[np.unique(orbit[flippers], return_index=True)[1]]
        # Ruling out the widest atoms first leaves the later starts less to branch on.
        self._starts = starts[np.argsort(-model.degrees[starts], kind="stable")].astype(np.int32)
        rank = np.full(model.num_atoms, len(starts))
        rank[orbit[self._starts]] = np.arange(len(starts))
        self._rank = rank[orbit]
        widest = np.zeros(len(starts) + 1, np.int64)
        np.maximum.at(widest, self._rank, model.degrees)
        self._widest_from = np.maximum.accumulate(widest[::-1])[::-1]

    def _grow(self, faults: Faults, branched: Faults, weight: int) -> Iterator[Faults]:
        """`branched` holds the detector from which each atom but the first was taken."""
        model, growth, missing = self._model, self._growth, weight - faults.shape[1]
        for start in range(0, len(faults), growth.chunk):
            chunk = faults[start : start + growth.chunk]
            self._spend(growth.cost(chunk))
            counts, first = growth.lit(chunk)
            if not missing:
                yield chunk[(counts == 0) & model.flips(chunk).any(axis=1)]
                continue
            most = missing * self._widest_from[self._rank[chunk[:, 0]]]
            hopeful = np.flatnonzero((counts > 0) & (counts <= most))
            owners, atoms = self._next_atoms(chunk.take(hopeful, axis=0), first[hopeful], missing)
            owners, earlier = hopeful[owners], branched[start : start + growth.chunk]
            new = self._in_order(chunk, earlier, owners, atoms)
            owners, atoms = owners[new], atoms[new]
            yield from self._grow(
                np.column_stack([chunk.take(owners, axis=0), atoms]),
                np.column_stack([earlier, first.astype(np.int32)]).take(owners, axis=0),
                weight,
            )

    def _next_atoms(
        self, faults: Faults, detectors: NDArray[np.intp], missing: int
    ) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
        """As (fault, atom): those of each one's detector after which the rest may yet be found."""
        table = self._growth.table
        owners, rows = self._growth.rows_of(detectors)
        self._spend(size := len(rows) * table.shape[1])
        self._grown += size
        atoms = table.take(rows, axis=0).ravel()
        if completions := self._completions_of(missing - 1):
            keys = self._table_keys.take(rows, axis=0)
            keys ^= combined(self._keys.of_atom, faults).take(owners)[:, None]
            places = completions.hopeful(keys.ravel())
            places = places[atoms.take(places) >= 0]
        else:
            places = np.flatnonzero(atoms >= 0)
        return owners.take(places // table.shape[1]), atoms.take(places)

    def _in_order(
        self, faults: Faults, branched: Faults, owners: NDArray[np.intp], atoms: NDArray[np.int32]
    ) -> NDArray[np.bool_]:
        """Of a detector's atoms a logical takes its first, so no earlier one may follow."""
        new: NDArray[np.bool_] = self._rank.take(atoms) >= self._rank[faults[:, 0]].take(owners)
        for column in faults.T:
            new &= column.take(owners) != atoms
        if self._places is not None:
            for taken, offsets in zip(
                faults.T[1:], branched.T * self._model.num_atoms, strict=True
            ):
                least = self._places.take(offsets + taken).take(owners)
                new &= self._places.take(offsets.take(owners) + atoms) >= least
        return new

    @cached_property
    def _places(self) -> NDArray[np.uint8] | None:
        """Each atom's place among each detector's, widest first, and 255 where it has none."""
        model = self._model
        if model.num_detectors * model.num_atoms > _MOST_PLACES:
            return None
        detectors, atoms = gather_rows(model.touching, np.arange(model.num_detectors))
        atoms = atoms[np.lexsort((-model.degrees[atoms], detectors))]
        places = np.full((model.num_detectors, model.num_atoms), 255, np.uint8)
        places[detectors, atoms] = (np.arange(len(atoms)) - model.touching.indptr[detectors]).clip(
            max=255
        )
        return places

    def _completions_of(self, weight: int) -> Completions | None:
        """They are listed once the search has cost about as much as that will."""
        if weight == len(self._completions):
            size = math.comb(self._model.num_atoms, weight)
            if size <= min(2 * self._grown, _MOST_COMPLETIONS):
                self._spend(size + 200 * self._model.num_atoms)
                self._completions.append(Completions(self._keys, weight))
        return self._completions[weight] if weight < len(self._completions) else None
