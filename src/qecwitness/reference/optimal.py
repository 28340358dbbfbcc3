"""The exact joint distribution of syndrome and class, and so the best decoder there can be.

A symptom is a bit string: detectors, then observables. The symptom of a fault is the XOR of
independent atoms, so its Walsh-Hadamard transform at k is the product of (1 - 2p) over the atoms
with odd overlap with k. The logarithm of that product is itself a transform, of the atoms'
ln(1 - 2p). Two transforms therefore give every probability, however many atoms there are.
"""

from functools import cached_property

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from qecwitness.errors import UnsupportedModelError
from qecwitness.model.faults import FaultModel, Packed

MAX_BITS = 25
"""Detectors plus observables. The table then takes 256 MiB."""

_BITS_PER_PASS = 5  # more bits make fewer passes, but larger products
# Entries per product: few enough to stay in the cache, and for BLAS not to start threads, which
# made the transform ten times slower on busy cores.
_BLOCK = 1 << 12

_Floats = NDArray[np.float64]
_Ints = NDArray[np.int64]


def fits(model: FaultModel) -> bool:
    return model.num_detectors + model.num_observables <= MAX_BITS


def as_indices(packed: Packed) -> _Ints:
    """Packed rows of at most 63 bits as integers: bit i of a row is bit i of its integer."""
    indices: _Ints = packed @ (1 << 8 * np.arange(packed.shape[1], dtype=np.int64))
    return indices


def as_packed(indices: NDArray[np.integer], bits: int) -> Packed:
    """The inverse of `as_indices`."""
    rows = indices.astype("<u8").reshape(-1, 1).view(np.uint8)
    return np.ascontiguousarray(rows[:, : (bits + 7) // 8])


class Optimum:
    """The maximum-likelihood decoder of a small model.

    Attributes:
        table: shape (2**observables, 2**detectors); P(class and syndrome), indexed as by
            `as_indices`.
        resolution: a generous bound on each entry's rounding error. An entry below it cannot be
            told from zero.
    """

    def __init__(self, model: FaultModel) -> None:
        detectors, observables = model.num_detectors, model.num_observables
        if not fits(model):
            raise UnsupportedModelError(
                f"The exact optimum needs at most {MAX_BITS} detectors plus observables, and this "
                f"model has {detectors + observables}. Use a smaller model or another reference."
            )
        self._detectors, self._observables = detectors, observables
        symptoms = model.detectors @ (1 << np.arange(detectors))
        symptoms += model.observables @ (1 << np.arange(detectors, detectors + observables))

        # An atom likelier than not is a certain error, undone with probability 1 - p.
        p = model.probabilities
        nothing = np.empty((1, 0), np.int32)
        certain = (
            as_indices(model.syndromes(nothing)) | as_indices(model.flips(nothing)) << detectors
        )
        shift = int(np.bitwise_xor.reduce(np.append(symptoms[p > 0.5], certain)))
        log_bias = np.log1p(-np.minimum(2 * np.minimum(p, 1 - p), np.nextafter(1, 0)))

        table = np.zeros(1 << (detectors + observables))
        np.add.at(table, symptoms, -log_bias / 2)
        table[0] += log_bias.sum() / 2
        _transform(table)
        # Leaving out the 1, which is the empty fault, keeps rounding in proportion to the noise.
        np.expm1(table, out=table)
        _transform(table)
        table /= len(table)
        table[0] += 1
        np.maximum(table, 0, out=table)
        if shift:
            axes = [-1 - bit for bit in range(shift.bit_length()) if shift >> bit & 1]
            table = np.flip(table.reshape((2,) * (detectors + observables)), tuple(axes)).ravel()
        self.table: _Floats = table.reshape(1 << observables, 1 << detectors)
        self.resolution = float(-8 * np.finfo(float).eps * log_bias.sum())

    def joint(self, events: Packed) -> _Floats:
        """Shape (shots, 2**observables): the probability of each class with that syndrome."""
        return self.table[:, as_indices(events)].T

    def predict(self, events: Packed) -> Packed:
        """The likeliest observable flips of each shot."""
        return as_packed(self.joint(events).argmax(axis=1), self._observables)

    @cached_property
    def error_rate(self) -> float:
        """The logical error rate that no decoder can go below."""
        return max(0.0, 1 - float(self.table.max(axis=0).sum()))

    def likeliest(self, count: int) -> Packed:
        """The `count` likeliest syndromes, likeliest first. Impossible ones are left out."""
        chances = self.table.sum(axis=0)
        # A high floor spares a selection among millions of entries that cannot be chosen.
        for floor in (1e-7, 1e-10, 0):
            candidates = np.flatnonzero(chances > max(floor, self.resolution))
            if len(candidates) >= count:
                break
        order = np.argsort(-chances[candidates], kind="stable")[:count]
        return as_packed(candidates[order], self._detectors)


def _transform(values: _Floats) -> None:
    """The Walsh-Hadamard transform in place, as small matrix products, a few bits at a time."""
    stride = 1
    while stride < len(values):
        size = min(1 << _BITS_PER_PASS, len(values) // stride)
        hadamard = scipy.linalg.hadamard(size, dtype=float)
        groups = values.reshape(-1, size, stride)
        width = min(stride, _BLOCK // size)
        height = _BLOCK // (size * width)
        for top in range(0, len(groups), height):
            for left in range(0, stride, width):
                block = groups[top : top + height, :, left : left + width]
                block[:] = (
                    (block[..., 0] @ hadamard)[..., None] if stride == 1 else hadamard @ block
                )
        stride *= size
