"""A rough guess of the class, to balance training episodes where PyMatching cannot."""

import numpy as np
import scipy.sparse as sp

from qecwitness.gym.bits import pack, unpack
from qecwitness.model.faults import FaultModel, Packed
from qecwitness.model.sparse import gather_rows

_BITS_AT_ONCE = 1 << 18  # bounds the memory of the atoms that touch each shot


def peeled_flips(model: FaultModel, events: Packed) -> Packed:
    """Takes away atoms whose detectors all fired, those that explain events most cheaply first."""
    size = max(1, _BITS_AT_ONCE // model.num_detectors)
    parts = np.split(events, range(size, len(events), size))
    return np.concatenate([_peel(model, part) for part in parts])


def _peel(model: FaultModel, events: Packed) -> Packed:
    lit = unpack(events, model.num_detectors)
    flips = np.zeros((len(lit), model.num_observables), np.uint8)
    touched = (sp.csr_array(lit, dtype=np.int32) @ model.touching).tocoo()
    inside = touched.data == model.degrees[touched.col]
    shots, atoms = touched.row[inside], touched.col[inside]
    order = np.lexsort((model.costs[atoms] / model.degrees[atoms], shots))
    shots, atoms = shots[order], atoms[order]
    while len(shots):
        first = np.flatnonzero(np.diff(shots, prepend=-1))
        for bits, matrix in [(lit, model.detectors), (flips, model.observables)]:
            owners, columns = gather_rows(matrix, atoms[first])
            bits[shots[first][owners], columns] ^= 1
        owners, detectors = gather_rows(model.detectors, atoms)
        inside = np.bincount(owners, lit[shots[owners], detectors]) == model.degrees[atoms]
        shots, atoms = shots[inside], atoms[inside]
    return pack(flips)
