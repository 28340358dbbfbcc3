"""Permutations of a model's atoms that take each logical operator to another.

Colour refinement proposes them, from the graph of atoms and detectors alone. Each is then checked
exactly, so a wrong proposal or one that is missed costs only time.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from qecwitness.model import gf2
from qecwitness.model.faults import FaultModel, Faults

_MOST_FAILURES = 40  # a regular graph can look symmetric from every detector, and not be
_MOST_PINS = 12  # a code's symmetry is fixed by the images of two or three detectors
_CALL_WORK = 2000  # what one round of refinement costs on the smallest model
_KEEPING_WORK = 40  # what it costs to keep one fault, in faults that are grown

_Colours = NDArray[np.uint64]
Permutation = NDArray[np.int32]


def find_symmetries(model: FaultModel, spend: Callable[[int], None]) -> list[Permutation]:
    """Generators, each as the image of every atom."""
    used = np.unique(model.detectors.indices)
    model = FaultModel(model.detectors[:, used], model.observables, model.probabilities)
    refiner = _Refiner(model, spend)
    colours = refiner.refine(np.zeros(model.num_detectors, np.uint64))
    if not len(cell := _largest_cell(colours)):
        return []
    pinned = refiner.pin(colours, cell[0])
    generators: list[Permutation] = []
    moves: list[Permutation] = []
    orbit, failures = np.arange(model.num_detectors), 0
    for image in cell[1:]:
        if orbit[image] == orbit[cell[0]]:
            continue
        proposal = refiner.match(pinned, refiner.pin(colours, image))
        if proposal and is_symmetry(model, *proposal):
            generators.append(proposal[0])
            moves.append(proposal[1])
            orbit = orbits(moves, model.num_detectors)
        elif (failures := failures + 1) == _MOST_FAILURES:
            break
    return generators


def is_symmetry(model: FaultModel, atoms: Permutation, detectors: Permutation) -> bool:
    """Whether these images keep the check matrix, and keep logicals apart from harmless faults.

    The second holds if each moved observable is a sum of observables and detectors.
    """
    if (model.detectors[atoms][:, detectors] != model.detectors).nnz:
        return False
    span = gf2.Echelon()
    for row in gf2.row_masks(sp.vstack([model.touching, model.observables.T], format="csr")):
        span.add(row)
    return not any(map(span.reduce, gf2.row_masks(model.observables[atoms].T.tocsr())))


def orbits(generators: list[Permutation], size: int) -> NDArray[np.int64]:
    """For each point, a number that it shares with those that it can be taken to."""
    images = np.concatenate([np.arange(size), *generators])
    moves = sp.csr_array((np.ones(len(images)), (np.arange(len(images)) % size, images)))
    return np.asarray(connected_components(moves, directed=False)[1], np.int64)


def representatives(faults: Faults, generators: list[Permutation]) -> Faults:
    """Some of the faults, from which the generators and their inverses give all the others."""
    if not generators:
        return faults
    places = {row: place for place, row in enumerate(_rows(faults))}
    moves = [
        np.array([places.get(row, place) for place, row in enumerate(_rows(images[faults]))])
        for images in generators
    ]
    return faults[np.unique(orbits(moves, len(faults)), return_index=True)[1]]


class FaultSet:
    """Faults of one weight, each held once, with all their images under some symmetries."""

    def __init__(self, generators: list[Permutation], spend: Callable[[int], None]) -> None:
        self._generators, self._spend = generators, spend
        self._seen: set[bytes] = set()

    def add(self, faults: Faults) -> Faults:
        """Gives those that are new and their images, with their atoms sorted."""
        batches = [faults[:0]]
        while len(faults):
            self._spend(_KEEPING_WORK * len(faults))
            new = [row for row in dict.fromkeys(_rows(faults)) if row not in self._seen]
            self._seen.update(new)
            batches.append(np.frombuffer(b"".join(new), np.int32).reshape(-1, faults.shape[1]))
            faults = np.concatenate([faults[:0], *(g[batches[-1]] for g in self._generators)])
        return np.concatenate(batches)


def _rows(faults: Faults) -> list[bytes]:
    ordered = np.sort(faults, axis=1).astype(np.int32, order="C")
    rows: list[bytes] = ordered.view(f"V{4 * faults.shape[1]}").ravel().tolist()
    return rows


class _Refiner:
    """Colours detectors so that a symmetry can only exchange those of one colour."""

    def __init__(self, model: FaultModel, spend: Callable[[int], None]) -> None:
        self._spend = spend
        self._of_atom = model.detectors.astype(np.uint64)
        self._of_detector = model.touching.astype(np.uint64)

    def refine(self, colours: _Colours) -> _Colours:
        count = 0
        while count < (count := len(np.unique(colours))):
            self._spend(_CALL_WORK + self._of_atom.nnz // 2)
            colours = _mix(colours + self._of_detector @ self._atom_colours(colours))
        return colours

    def pin(self, colours: _Colours, detector: int) -> _Colours:
        """Gives one detector a colour of its own."""
        return self.refine(_mix(colours + (np.arange(len(colours)) == detector)))

    def match(self, ours: _Colours, theirs: _Colours) -> tuple[Permutation, Permutation] | None:
        """Images of the atoms and of the detectors that take one colouring to the other."""
        if not _alike(ours, theirs):
            return None
        for _ in range(_MOST_PINS):
            if not len(cell := _largest_cell(ours)):
                break
            images = np.flatnonzero(theirs == ours[cell[0]])[:_MOST_PINS]
            ours, before = self.pin(ours, cell[0]), theirs
            for image in images:
                if _alike(ours, theirs := self.pin(before, image)):
                    break
            else:
                return None
        atoms = _pairing(self._atom_colours(ours), self._atom_colours(theirs))
        return atoms, _pairing(ours, theirs)

    def _atom_colours(self, colours: _Colours) -> _Colours:
        return _mix(self._of_atom @ _mix(colours))


def _mix(values: _Colours) -> _Colours:
    values = (values + np.uint64(0x632BE59BD9B4E019)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
    return values ^ values >> np.uint64(29)


def _largest_cell(colours: _Colours) -> NDArray[np.intp]:
    """The detectors of the commonest colour, or none if no two share one."""
    values, counts = np.unique(colours, return_counts=True)
    if counts.max(initial=0) < 2:
        return np.zeros(0, np.intp)
    return np.flatnonzero(colours == values[counts.argmax()])


def _alike(ours: _Colours, theirs: _Colours) -> bool:
    return np.array_equal(np.sort(ours), np.sort(theirs))


def _pairing(ours: _Colours, theirs: _Colours) -> Permutation:
    images = np.empty(len(ours), np.int32)
    images[np.argsort(ours, kind="stable")] = np.argsort(theirs, kind="stable")
    return images
