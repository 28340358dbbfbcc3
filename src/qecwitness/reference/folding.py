"""Collapses time: enumerates in a model whose rounds are added up, and lifts what it finds.

Adding detectors up takes every logical to a logical that is no heavier, whichever are added. So a
weight that the folded model lacks is ruled out, and a poor choice of sums costs only time.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from qecwitness.model.faults import FaultModel, Faults
from qecwitness.model.sparse import gather_rows, parity_matrix, xor_hashes
from qecwitness.reference.enumeration import Enumeration
from qecwitness.reference.growth import Growth, combined
from qecwitness.reference.sector import Sector, seen_as
from qecwitness.reference.symmetry import FaultSet, Permutation, find_symmetries, representatives

_WEIGHT_PER_FREE_ATOM = 4


def fold(model: FaultModel) -> Sector:
    """Adds up the detectors that wrong measurements join: each check's, over all rounds."""
    edges = (model.degrees == 2) & (np.diff(model.observables.indptr) == 0)
    links = model.detectors[edges][_timelike(model, edges)].astype(np.int32)
    count, check = connected_components(links.T @ links, directed=False)
    atoms, detectors = gather_rows(model.detectors, np.arange(model.num_atoms))
    sums = parity_matrix(atoms, check[detectors], (model.num_atoms, count))
    return seen_as(model, sums, np.zeros(model.num_atoms, bool))


def _timelike(model: FaultModel, edges: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A guess: edges that form plain chains, or that span the commonest number of detectors."""
    ends = model.detectors[edges].indices.reshape(-1, 2)
    gaps = np.ptp(np.searchsorted(np.unique(model.detectors.indices), ends), axis=1)
    chained = (np.bincount(ends.ravel())[ends] <= 2).all(axis=1)
    timelike: NDArray[np.bool_] = chained | (gaps == np.bincount(gaps, minlength=1).argmax())
    return timelike


class FoldedEnumeration:
    """An `Enumeration` that works in the folded model while that is nearly as strong.

    It keeps what it has worked out, so a count can go on from where the distance was found.
    """

    def __init__(self, model: FaultModel) -> None:
        self._model = model
        self._images: dict[int, list[Faults]] = {}  # by weight, once they are all known

    def logicals(self, weight: int, spend: Callable[[int], None]) -> Iterator[Faults]:
        """Each logical of this weight once, in batches, given that there is no lighter one."""
        self._charge = spend
        # Lifting tries every atom in each place that the image leaves free, so few may be.
        too_light = range(1, weight - weight // _WEIGHT_PER_FREE_ATOM)
        useless = self._folded.model.num_atoms == self._model.num_atoms
        if useless or any(len(images) for w in too_light for images in self._folded_logicals(w)):
            yield from self._fine.logicals(weight)
            return
        seen = None
        for size in range(too_light.stop, weight + 1):
            for images in self._folded_logicals(size):
                generators, folded_generators = self._symmetries
                seen = seen or FaultSet(generators, self._spend)
                lifts = self._lifter.lift(representatives(images, folded_generators), weight)
                yield from filter(len, map(seen.add, lifts))

    def _folded_logicals(self, weight: int) -> Iterator[Faults]:
        if weight in self._images:
            yield from self._images[weight]
            return
        batches = []
        for images in self._coarse.logicals(weight):
            batches.append(images)
            yield images
        self._images[weight] = batches

    def _spend(self, faults: int) -> None:
        self._charge(faults)

    @cached_property
    def _folded(self) -> Sector:
        return fold(self._model)

    @cached_property
    def _symmetries(self) -> tuple[list[Permutation], list[Permutation]]:
        """The model's own, and what they do to the folded atoms if they respect the fold.

        A symmetry of the folded model alone says nothing about which images lift.
        """
        generators, of_atom = find_symmetries(self._model, self._spend), self._folded.of_atom
        alike = self._folded.alike
        folded = [of_atom[images[alike.indices[alike.indptr[:-1]]]] for images in generators]
        return generators, [
            moved.astype(np.int32)
            for images, moved in zip(generators, folded, strict=True)
            if np.array_equal(of_atom[images], np.append(moved, -1)[of_atom])
        ]

    @cached_property
    def _coarse(self) -> Enumeration:
        return Enumeration(self._folded.model, self._spend)

    @cached_property
    def _fine(self) -> Enumeration:
        return Enumeration(self._model, self._spend)

    @cached_property
    def _lifter(self) -> "_Lifter":
        return _Lifter(self._model, self._folded, self._spend)


class _Lifter:
    """Finds the lightest logicals that hold an atom for each atom of a folded logical, its image.

    Every lightest logical is found from some image that `Enumeration` lists. Its other, *free*
    atoms, such as wrong measurements, light nothing together when folded.
    """

    def __init__(self, model: FaultModel, folded: Sector, spend: Callable[[int], None]) -> None:
        self._growth, self._folded, self._spend = Growth(model), folded, spend
        self._image_of = np.append(folded.of_atom, -1).astype(np.int32)
        self._keys = xor_hashes(folded.model.detectors, np.random.default_rng(0))[self._image_of]

    def lift(self, images: Faults, weight: int) -> Iterator[Faults]:
        owners, atoms = gather_rows(self._folded.alike, images[:, 0])
        faults = np.full((len(atoms), weight), -1, np.int32)
        faults[:, 0] = atoms
        return self._grow(images[owners], faults, weight - 1)

    def _grow(self, images: Faults, faults: Faults, missing: int) -> Iterator[Faults]:
        """A fault's columns follow those of its image, and the free atoms come after them."""
        growth, size = self._growth, images.shape[1]
        for start in range(0, len(faults), growth.chunk):
            image, fault = (rows[start : start + growth.chunk] for rows in (images, faults))
            self._spend(growth.cost(fault))
            counts, first = growth.lit(fault)
            if not missing:
                yield fault[(counts == 0) & growth.model.flips(fault).any(axis=1)]
                continue
            lit = np.flatnonzero(counts)
            owners, rows = growth.rows_of(first[lit])
            image, fault, atoms = image[lit[owners]], fault[lit[owners]], growth.table[rows]
            self._spend(atoms.size)
            columns = self._free_columns(fault[:, size:], atoms, size)
            folded = self._image_of.take(atoms)
            for column, wanted in enumerate(np.where(fault[:, :size] < 0, image, -2).T):
                columns[folded == wanted[:, None]] = column
            rows, slots = np.divmod(np.flatnonzero((columns >= 0) & (atoms >= 0)), atoms.shape[1])
            new = (fault[rows] != atoms[rows, slots][:, None]).all(axis=1)
            rows, slots = rows[new], slots[new]
            grown = fault[rows]
            grown[np.arange(len(rows)), columns[rows, slots]] = atoms[rows, slots]
            yield from self._grow(image[rows], grown, missing - 1)

    def _free_columns(self, free: Faults, atoms: Faults, offset: int) -> NDArray[np.int16]:
        """For each atom, the column that it would take as the next free one, or -1."""
        if not free.shape[1]:
            return np.full(atoms.shape, -1, np.int16)
        left = np.count_nonzero(free < 0, axis=1)[:, None]
        cancels = self._keys.take(atoms) == combined(self._keys, free)[:, None]
        allowed = (left > 1) | (cancels & (left == 1))
        return np.where(allowed, (offset + free.shape[1] - left).astype(np.int16), np.int16(-1))
