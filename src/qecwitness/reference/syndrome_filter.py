"""Tells quickly that a syndrome is not that of any fault of one small weight."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_Hashes = NDArray[np.uint64]


class SyndromeFilter:
    """A Bloom filter. It passes every such syndrome, and about one in fifty others.

    `keys` holds a hash of each atom's syndrome, such that a fault's is the XOR of its atoms'.
    """

    def __init__(self, keys: _Hashes, weight: int) -> None:
        bits = max(8, math.comb(len(keys), weight).bit_length() - 2)
        self._words, self._shift = np.zeros(1 << bits, np.uint64), np.uint64(64 - bits)
        for hashes in _sums(keys, weight):
            np.bitwise_or.at(self._words, self._places(hashes), _marks(hashes))

    def passes(self, hashes: _Hashes) -> NDArray[np.bool_]:
        marks = _marks(hashes)
        passed: NDArray[np.bool_] = self._words.take(self._places(hashes)) & marks == marks
        return passed

    def _places(self, hashes: _Hashes) -> NDArray[np.int64]:
        return (hashes >> self._shift).view(np.int64)


# Two bits of one word, so that a look-up misses the cache only once.
_MARKS = np.bitwise_or.outer(*[np.uint64(1) << np.arange(64, dtype=np.uint64)] * 2).ravel()


def _marks(hashes: _Hashes) -> _Hashes:
    return _MARKS.take(hashes.view(np.int64) & (len(_MARKS) - 1))


def _sums(keys: _Hashes, weight: int) -> Iterator[_Hashes]:
    """The hashes of all faults of this weight, in order of their highest atom."""
    if weight == 1:
        yield keys
    elif weight <= len(keys):
        lighter = np.concatenate([*_sums(keys, weight - 1)])
        for atom in range(weight - 1, len(keys)):
            yield lighter[: math.comb(atom, weight - 1)] ^ keys[atom]
