"""Faults whose atoms lie next to each other."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from qecwitness.model.faults import FaultModel, Faults, cancel_repeats
from qecwitness.search.units import Draw, Strategy


class Clusters(Strategy):
    """Grows each fault from a random atom, by atoms that share a detector with one already in."""

    name = "clusters"

    def __init__(self, promise: int) -> None:
        self._promise = max(1, promise)
        self.share = 2 if promise == 2 else 1  # triples are many, yet clusters can cover them

    def propose(self, size: int, rng: np.random.Generator) -> Draw:
        return Draw(size, partial(_clusters, size, self._promise))


def _clusters(size: int, promise: int, subject: Any, rng: np.random.Generator) -> Faults:
    model, width = subject.model, promise + 1
    faults = np.empty((size, width), np.int32)
    faults[:, 0] = rng.integers(model.num_atoms, size=size)
    for slot in range(1, width):
        members = faults[np.arange(size), rng.integers(slot, size=size)]
        faults[:, slot] = neighbours(model, members, rng)
    # Most have the promised weight, or one more to find near misses.
    weights = rng.choice([max(2, promise), width, 0], size, p=[0.35, 0.35, 0.3])
    weights = np.where(weights, weights, rng.integers(2, width + 1, size=size))
    faults[np.arange(width) >= weights[:, None]] = -1
    return cancel_repeats(faults)


def neighbours(
    model: FaultModel, atoms: NDArray[np.int32], rng: np.random.Generator
) -> NDArray[np.int32]:
    """For each atom, a random one that shares a detector with it, or -1 if there is none."""
    return random_entries(model.touching, random_entries(model.detectors, atoms, rng), rng)


def random_entries(
    matrix: sp.csr_array, rows: NDArray[np.integer], rng: np.random.Generator
) -> NDArray[np.int32]:
    """A random column of each row; -1 for an empty row, or the row -1."""
    starts = matrix.indptr[rows]
    lengths = matrix.indptr[rows + 1] - starts
    usable = (rows >= 0) & (lengths > 0)
    chosen = np.full(len(rows), -1, np.int32)
    offsets = (rng.random(len(rows)) * lengths).astype(np.int32)
    chosen[usable] = matrix.indices[(starts + offsets)[usable]]
    return chosen
