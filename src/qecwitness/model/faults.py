"""The fault model: independent atoms, each flipping a fixed set of detectors and observables."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from qecwitness.model.sparse import gather_rows, row_hashes, row_indices

Fault = tuple[int, ...]
"""The indices of the atoms that happened."""

Faults = NDArray[np.int32]
"""Many faults, shape (shots, width). Each row holds distinct atoms, and -1 as padding anywhere."""

Packed = NDArray[np.uint8]
"""Bits of shape (shots, ceil(bits / 8)) in little bit order, as Stim and sinter pack them."""

_LARGEST_DENSE_TABLE = 64 << 20  # bytes; a larger table takes longer to fill than it saves


class Atom(NamedTuple):
    """The symptom of one atom."""

    detectors: tuple[int, ...]
    observables: tuple[int, ...]

    def __str__(self) -> str:
        """As in a detector error model, such as "D5 D9 L0"."""
        return " ".join([*(f"D{d}" for d in self.detectors), *(f"L{o}" for o in self.observables)])

    def as_json(self) -> dict[str, Any]:
        return {"detectors": list(self.detectors), "observables": list(self.observables)}

    @classmethod
    def from_json(cls, atom: dict[str, Any]) -> "Atom":
        return cls(tuple(atom["detectors"]), tuple(atom.get("observables", ())))


def stack_faults(faults: Sequence[Sequence[int]]) -> Faults:
    """Pads faults of any weights into one array."""
    weights = np.fromiter(map(len, faults), np.int64, len(faults))
    return pad_faults(np.fromiter(itertools.chain.from_iterable(faults), np.int32), weights)


def pad_faults(atoms: NDArray[np.integer], weights: NDArray[np.integer]) -> Faults:
    """Cuts `atoms` into consecutive faults of the given weights."""
    faults = np.full((len(weights), int(weights.max(initial=0))), -1, np.int32)
    faults[np.arange(faults.shape[1]) < weights[:, None]] = atoms
    return faults


def join_faults(batches: Sequence[Faults]) -> Faults:
    """Concatenates batches of different widths."""
    width, row = max(batch.shape[1] for batch in batches), 0
    joined = np.full((sum(map(len, batches)), width), -1, np.int32)
    for batch in batches:
        joined[row : (row := row + len(batch)), : batch.shape[1]] = batch
    return joined


def cancel_repeats(faults: Faults) -> Faults:
    """Makes rows legal where an atom occurs twice, by keeping neither. Sorts rows, padding last."""
    faults = -np.sort(-faults, axis=1)
    repeated = (faults[:, :-1] == faults[:, 1:]) & (faults[:, 1:] >= 0)
    some = faults[rows := repeated.any(axis=1)]
    for column in np.flatnonzero(repeated.any(axis=0)):
        some[some[:, column] == some[:, column + 1], column : column + 2] = -1
    faults[rows] = -np.sort(-some, axis=1)
    return faults


def fault_weights(faults: Faults) -> NDArray[np.intp]:
    if faults.shape[1] > 8:
        return np.asarray(np.count_nonzero(faults >= 0, axis=1))
    weights = np.zeros(len(faults), np.intp)
    for column in faults.T:  # NumPy sums a few long columns much faster than many short rows.
        weights += column >= 0
    return weights


def fault_keys(faults: Faults) -> NDArray[np.uint64]:
    """A 64-bit hash of each fault, whatever its order and padding."""
    mixed = (faults + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
    keys: NDArray[np.uint64] = (mixed ^ mixed >> np.uint64(29)).sum(axis=1, dtype=np.uint64)
    return keys


def combinations(ranks: NDArray[np.int64], atoms: int, weight: int) -> Faults:
    """The faults with these numbers, where {a > b > c} is number C(a,3) + C(b,2) + C(c,1)."""
    faults = np.empty((len(ranks), weight), np.int32)
    for slot in range(weight):
        left = weight - slot
        if left == 1:
            chosen = ranks
        elif left == 2:
            chosen = ((1 + np.sqrt(1 + 8 * ranks)) / 2).astype(np.int64)
            ranks = ranks - chosen * (chosen - 1) // 2
        else:
            table = np.array([math.comb(atom, left) for atom in range(atoms - slot)])
            chosen = np.searchsorted(table, ranks, side="right") - 1
            ranks = ranks - table[chosen]
        faults[:, slot] = chosen
    return faults


def as_fault(row: NDArray[np.int32]) -> Fault:
    """One row of `Faults`, sorted and without padding."""
    return tuple(np.sort(row[row >= 0]).tolist())


def set_bits(row: Packed) -> list[int]:
    """The positions of the ones in one packed row."""
    positions: list[int] = np.flatnonzero(np.unpackbits(row, bitorder="little")).tolist()
    return positions


class Parities:
    """Maps faults to the packed XOR of their atoms' rows of a sparse 0/1 matrix."""

    def __init__(self, matrix: sp.csr_array, always_flipped: Sequence[int] = ()) -> None:
        self._matrix = matrix
        self._bytes = (matrix.shape[1] + 7) // 8
        self._words = (self._bytes + 7) // 8
        flipped = np.bincount(np.array(always_flipped, int), minlength=8 * self._bytes) & 1
        self._offset = np.packbits(flipped, bitorder="little") if flipped.any() else None

    def __call__(self, faults: Faults) -> Packed:
        # A table row costs its length and a scattered bit costs about 16 words.
        if self._words <= 32 and 8 * self._words * self._matrix.shape[0] <= _LARGEST_DENSE_TABLE:
            words = np.zeros((len(faults), self._words), np.uint64)
            for column in faults.T:
                words ^= self._table.take(column, axis=0)
            packed = np.ascontiguousarray(words.view(np.uint8)[:, : self._bytes])
        else:
            packed = self._scatter(faults, self._bytes)
        if self._offset is not None:
            packed ^= self._offset
        return packed

    @cached_property
    def _table(self) -> NDArray[np.uint64]:
        """One packed row per atom, then a row of zeros, which the padding index -1 selects."""
        singles = np.append(np.arange(self._matrix.shape[0]), -1).astype(np.int32)
        return self._scatter(singles[:, None], 8 * self._words).view(np.uint64)

    def _scatter(self, faults: Faults, width: int) -> Packed:
        shots, slots = np.nonzero(faults >= 0)
        owners, bits = gather_rows(self._matrix, faults[shots, slots])
        packed = np.zeros(len(faults) * width, np.uint8)
        masks = (1 << (bits & 7)).astype(np.uint8)
        np.bitwise_xor.at(packed, shots[owners] * width + (bits >> 3), masks)
        return packed.reshape(len(faults), width)


@dataclass(frozen=True, eq=False)
class FaultModel:
    """Independent faults and their symptoms.

    Attributes:
        detectors: uint8 0/1 matrix of shape (atoms, detectors), with sorted indices.
        observables: the same, of shape (atoms, observables).
        probabilities: one per atom, strictly between 0 and 1.
        certain: errors of probability 1. They belong to every possible fault, so they are not
            among the atoms, add no weight, and are always included in `syndromes` and `flips`.
    """

    detectors: sp.csr_array
    observables: sp.csr_array
    probabilities: NDArray[np.float64]
    certain: tuple[Atom, ...] = ()

    @property
    def num_atoms(self) -> int:
        return len(self.probabilities)

    @property
    def num_detectors(self) -> int:
        return int(self.detectors.shape[1])

    @property
    def num_observables(self) -> int:
        return int(self.observables.shape[1])

    @cached_property
    def syndromes(self) -> Parities:
        """Call it on `Faults` to get their packed detection events."""
        return Parities(self.detectors, [d for atom in self.certain for d in atom.detectors])

    @cached_property
    def flips(self) -> Parities:
        """Call it on `Faults` to get their packed observable flips."""
        return Parities(self.observables, [o for atom in self.certain for o in atom.observables])

    @cached_property
    def touching(self) -> sp.csr_array:
        """Shape (detectors, atoms): the atoms that flip each detector."""
        return self.detectors.T.tocsr()

    @cached_property
    def degrees(self) -> NDArray[np.int32]:
        """How many detectors each atom flips."""
        degrees: NDArray[np.int32] = np.diff(self.detectors.indptr)
        return degrees

    @cached_property
    def detector_table(self) -> NDArray[np.int32]:
        """The detectors of each atom, padded with -1."""
        return pad_faults(self.detectors.indices, self.degrees)

    @cached_property
    def symptom_hashes(self) -> NDArray[np.uint64]:
        """Equal for atoms with equal symptoms, in any models of one shape."""
        return row_hashes(sp.hstack([self.detectors, self.observables], format="csr"))

    @cached_property
    def costs(self) -> NDArray[np.float64]:
        """ln((1-p)/p) of each atom. A fault's likelihood is proportional to exp(-total cost)."""
        costs: NDArray[np.float64] = np.log1p(-self.probabilities) - np.log(self.probabilities)
        return costs

    def fault_costs(self, faults: Faults) -> NDArray[np.float64]:
        costs: NDArray[np.float64] = np.where(faults >= 0, self.costs[faults], 0).sum(axis=1)
        return costs

    def atom(self, index: int) -> Atom:
        return Atom(
            tuple(row_indices(self.detectors, index).tolist()),
            tuple(row_indices(self.observables, index).tolist()),
        )

    def find(self, atom: Atom) -> int | None:
        """The index of the atom with this symptom, if there is one."""
        if any(not 0 <= detector < self.num_detectors for detector in atom.detectors):
            return None
        if atom.detectors:
            candidates = row_indices(self.touching, atom.detectors[0]).tolist()
        else:
            candidates = np.flatnonzero(self.degrees == 0).tolist()
        wanted = Atom(tuple(sorted(atom.detectors)), tuple(sorted(atom.observables)))
        return next((index for index in candidates if self.atom(index) == wanted), None)
