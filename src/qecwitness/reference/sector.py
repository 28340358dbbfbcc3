"""The detectors that protect the observables: in a CSS memory, those of one basis.

Ignoring detectors can only shorten a logical operator, so the distance within the sector is a
lower bound whichever detectors are chosen. A good choice makes it tight and the problem small.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from qecwitness.model.faults import FaultModel
from qecwitness.model.sparse import gather_rows, parity_matrix, row_hashes

_LARGEST_LINK = 4  # detectors of a Y error in a surface code; splits double with each


@dataclass(frozen=True, eq=False)
class Sector:
    """A model seen through some of its detectors.

    Attributes:
        model: the distinct symptoms that remain, with the detectors numbered as before.
        pure: for each of those, the original atom that has exactly that symptom, or -1.
        of_atom: for each original atom, its symptom in `model`, or -1 if nothing remains.
    """

    model: FaultModel
    pure: NDArray[np.int64]
    of_atom: NDArray[np.int64]

    @cached_property
    def alike(self) -> sp.csr_array:
        """Shape (symptoms, original atoms): the reverse of `of_atom`."""
        seen = np.flatnonzero(self.of_atom >= 0)
        return parity_matrix(self.of_atom[seen], seen, (self.model.num_atoms, len(self.of_atom)))

    @property
    def graphlike(self) -> bool:
        return bool(self.model.degrees.max(initial=0) <= 2)


def find_sector(model: FaultModel) -> Sector:
    """Takes the detectors that indivisible atoms join to an observable."""
    whole = _indivisible(model)
    links = model.detectors[whole].astype(np.int32)
    _, component = connected_components(links.T @ links, directed=False)
    flipping = np.diff(model.observables.indptr)[whole] > 0
    inside = np.isin(component, component[links[flipping].indices])
    # Where only large atoms touch a detector, the links above say nothing about it.
    inside |= np.bincount(links.indices, minlength=model.num_detectors) == 0
    sector = project(model, inside)
    exposed = (sector.model.degrees == 0) & (sector.pure < 0)
    return project(model, np.ones_like(inside)) if exposed.any() else sector


def project(model: FaultModel, inside: NDArray[np.bool_]) -> Sector:
    detectors = model.detectors.copy()
    detectors.data = inside[detectors.indices].astype(np.uint8)
    detectors.eliminate_zeros()
    return seen_as(model, detectors, np.diff(detectors.indptr) == model.degrees)


def seen_as(model: FaultModel, detectors: sp.csr_array, is_pure: NDArray[np.bool_]) -> Sector:
    """The model with these detectors in place of its own, of which they must be sums."""
    hashes = row_hashes(sp.hstack([detectors, model.observables], format="csr"))
    order = np.flatnonzero(hashes)
    order = order[np.argsort(~is_pure[order], kind="stable")]
    _, first, inverse = np.unique(hashes[order], return_index=True, return_inverse=True)
    chosen = order[first]
    of_atom = np.full(model.num_atoms, -1)
    of_atom[order] = inverse
    projected = FaultModel(
        detectors[chosen], model.observables[chosen], model.probabilities[chosen]
    )
    return Sector(projected, np.where(is_pure[chosen], chosen, -1), of_atom)


def _indivisible(model: FaultModel) -> NDArray[np.int64]:
    """The small atoms that are not the sum of two smaller ones, as a Y error is."""
    symptoms = sp.hstack([model.detectors, model.observables], format="csr")
    keys = row_hashes(sp.eye_array(symptoms.shape[1], dtype=np.uint8, format="csr"))
    hashes = row_hashes(symptoms)
    known = np.append(np.sort(hashes[model.degrees < _LARGEST_LINK]), np.uint64(0))

    def is_atom(some: NDArray[np.uint64]) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = known[np.searchsorted(known[:-1], some)] == some
        return found

    kept = []
    for degree in range(1, _LARGEST_LINK + 1):
        atoms = np.flatnonzero(model.degrees == degree)
        parts = keys[gather_rows(model.detectors, atoms)[1]].reshape(-1, degree)
        for side in itertools.product([False, True], repeat=degree):
            if any(side) and not all(side):
                one = parts[:, np.array(side)].sum(axis=1)  # the observables go to the other
                splits = is_atom(one)
                splits[splits] = is_atom(hashes[atoms[splits]] - one[splits])
                atoms, parts = atoms[~splits], parts[~splits]
        kept.append(atoms)
    return np.concatenate(kept)
