"""Tells quickly that no fault of one small weight completes a given fault to a logical operator."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import FaultModel
from qecwitness.model.sparse import reduce_rows, xor_hashes

_MOST_CLASS_BITS = 24  # which leaves 40 for the syndrome
_MOST_SORTED = 1 << 22  # a search in more misses the cache so often that it saves nothing
# Two bits of one word, so that a look-up misses the cache only once.
_MARKS = np.bitwise_or.outer(*[np.uint64(1) << np.arange(64, dtype=np.uint64)] * 2).ravel()

_Keys = NDArray[np.uint64]


class Keys(NamedTuple):
    """A hash of each atom's syndrome, then its class. A fault's key is the XOR of its atoms'.

    Attributes:
        of_atom: with one more entry, 0, for the padding index -1.
        class_bits: how many low bits hold the class, exactly. 0 if it does not fit.
    """

    of_atom: _Keys
    class_bits: int

    @classmethod
    def of(cls, model: FaultModel) -> Self:
        hashes, bits = xor_hashes(model.detectors, np.random.default_rng(0)), model.num_observables
        if bits > _MOST_CLASS_BITS:
            return cls(hashes, 0)
        flags = np.uint64(1) << np.arange(bits, dtype=np.uint64)
        classes = reduce_rows(np.bitwise_xor, model.observables, flags, 0)
        return cls(hashes << np.uint64(bits) | classes, bits)


class Completions:
    """All faults of one weight. Hashes that collide can let a key pass, but never stop one."""

    def __init__(self, keys: Keys, weight: int) -> None:
        atoms, self._class_bits = keys.of_atom[:-1], np.uint64(keys.class_bits)
        size = math.comb(len(atoms), weight)
        bits = max(8, size.bit_length() - 2)
        self._bloom, self._shift = np.zeros(1 << bits, np.uint64), np.uint64(64 - bits)
        self._sorted: _Keys | None = None
        batches = _sums(atoms, weight)
        if keys.class_bits and 0 < size <= _MOST_SORTED:
            ordered = np.sort(np.concatenate([*batches]))
            self._sorted = ordered[np.append(True, ordered[1:] != ordered[:-1])]
            batches = iter([self._sorted])
        for some in batches:
            self._mark(self._places(some), self._marks(some))

    def hopeful(self, keys: _Keys) -> NDArray[np.intp]:
        """The positions of all keys that one of the faults may match in syndrome but not class."""
        marks = self._marks(keys)
        passed = np.flatnonzero(self._bloom.take(self._places(keys)) & marks == marks)
        if self._sorted is None:
            return passed
        keys, bits = keys[passed], self._class_bits
        first = np.searchsorted(self._sorted, keys >> bits << bits)
        # Entries differ, so if any of a syndrome has another class, one of its first two has.
        one, two = (self._sorted.take(first + k, mode="clip") ^ keys for k in (0, 1))
        other_class = ((one != 0) & (one >> bits == 0)) | ((two != 0) & (two >> bits == 0))
        return passed.compress(other_class)

    def _mark(self, places: NDArray[np.int64], marks: _Keys) -> None:
        """Of two writes to one word only one holds, so the other is made again."""
        while len(places):
            self._bloom[places] |= marks
            lost = self._bloom.take(places) & marks != marks
            places, marks = places[lost], marks[lost]

    def _places(self, keys: _Keys) -> NDArray[np.int64]:
        return (keys >> self._shift).view(np.int64)

    def _marks(self, keys: _Keys) -> _Keys:
        marks: _Keys = _MARKS.take((keys >> self._class_bits).view(np.int64) & (len(_MARKS) - 1))
        return marks


def _sums(keys: _Keys, weight: int) -> Iterator[_Keys]:
    """The keys of all faults of this weight, in order of their highest atom."""
    if weight == 0:
        yield np.zeros(1, np.uint64)
    elif weight == 1:
        yield keys
    elif weight <= len(keys):
        lighter = np.concatenate([*_sums(keys, weight - 1)])
        for atom in range(weight - 1, len(keys)):
            yield lighter[: math.comb(atom, weight - 1)] ^ keys[atom]
