"""Short logical operators of a hypergraph, by Gaussian elimination in a random order.

Elimination picks a basis from the first atoms of the order. Each other atom equals a sum of basis
atoms, and with them forms a fault that no detector sees. Those that flip an observable are logical
operators, and are short whenever the basis happens to hold all but one atom of a short one.
"""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from qecwitness.model.faults import FaultModel, Faults, pad_faults
from qecwitness.model.sparse import gather_rows

_MOST_DETECTORS = 1200  # since an elimination takes cubic time
_ATOMS_PER_DETECTOR = 10  # later atoms rarely give a short logical


def random_logicals(
    model: FaultModel, atoms: NDArray[np.int64], rng: np.random.Generator, *, slack: int
) -> Faults:
    """Logicals among `atoms` from one elimination, at most `slack` heavier than its lightest."""
    atoms = _within_window(model, atoms, rng)
    # Likely atoms make the logicals that matter, and atoms of few detectors the short ones.
    rank = model.costs[atoms] * rng.uniform(0, 1.5) + model.degrees[atoms] * rng.uniform(0, 1.5)
    atoms = atoms[np.argsort(rank + rng.gumbel(size=len(atoms)))]
    detectors = np.unique(model.detectors[atoms].indices)
    atoms = atoms[: max(2000, _ATOMS_PER_DETECTOR * len(detectors))]
    checks, observables = model.detectors[atoms][:, detectors], model.observables[atoms]
    observables = observables[:, np.unique(observables.indices)[:_MOST_DETECTORS]]
    rows = _packed_columns(sp.hstack([checks, observables], format="csr"))
    pivots = _eliminate(rows, len(detectors))

    odd = np.flatnonzero(_bits(np.bitwise_or.reduce(rows[len(detectors) :], axis=0)))
    sums = _bits(rows[: len(detectors)])[:, odd]
    weights = sums.sum(axis=0, dtype=np.int32) + 1
    short = weights <= weights.min(initial=len(atoms)) + slack
    members = np.nonzero(sums[:, short].T)[1]
    rest = pad_faults(atoms[pivots[members]], weights[short] - 1)
    return np.column_stack([atoms[odd[short]], rest]).astype(np.int32)


def _within_window(
    model: FaultModel, atoms: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.int64]:
    """Keeps to a random run of detectors, which in a circuit is a few rounds."""
    owners, touched = gather_rows(model.detectors, atoms)
    used = np.unique(touched)
    if len(used) <= _MOST_DETECTORS and (len(used) < 100 or rng.random() < 0.3):
        return atoms
    size = int(min(len(used), _MOST_DETECTORS) * 2 ** -rng.uniform(0, 3))
    start = np.clip(rng.integers(-size // 2, len(used) - size // 2), 0, len(used) - size)
    outside = (touched < used[start]) | (touched > used[start + size - 1])
    return np.delete(atoms, owners[outside])


def _packed_columns(matrix: sp.csr_array) -> NDArray[np.uint64]:
    rows = np.zeros((matrix.shape[1], matrix.shape[0] // 64 + 1), np.uint64)
    atoms, targets = gather_rows(matrix, np.arange(matrix.shape[0]))
    np.bitwise_or.at(rows, (targets, atoms >> 6), np.uint64(1) << (atoms & 63).astype(np.uint64))
    return rows


def _bits(words: NDArray[np.uint64]) -> NDArray[np.uint8]:
    return np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little")


def _eliminate(rows: NDArray[np.uint64], count: int) -> NDArray[np.int64]:
    """Reduces in place with pivots from the first `count` rows, and gives each one's column."""
    pivots = np.zeros(count, np.int64)
    for index in range(count):
        words = rows[index].nonzero()[0]
        if len(words):
            word = int(words[0])
            lowest = (value := int(rows[index, word])) & -value
            pivots[index] = 64 * word + lowest.bit_length() - 1
            hit = (rows[:, word] & np.uint64(lowest)).nonzero()[0]
            rows[hit[hit != index], word:] ^= rows[index, word:]
    return pivots
