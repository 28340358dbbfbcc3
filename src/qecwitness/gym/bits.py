"""Linear algebra over GF(2), on Python integers and on packed rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import Packed


def ones(mask: int) -> Iterator[int]:
    """The positions of the set bits, lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def mask_of(positions: Iterable[int]) -> int:
    """The inverse of `ones`. A position given twice cancels."""
    mask = 0
    for position in positions:
        mask ^= 1 << position
    return mask


def to_ints(packed: Packed) -> list[int]:
    """One integer per packed row."""
    shots, width = packed.shape
    if width <= 8:
        padded = np.zeros((shots, 8), np.uint8)
        padded[:, :width] = packed
        values: list[int] = padded.view("<u8").ravel().tolist()
        return values
    data = packed.tobytes()
    return [int.from_bytes(data[i : i + width], "little") for i in range(0, len(data), width)]


def from_ints(values: Sequence[int], bits: int) -> Packed:
    width = (bits + 7) // 8
    data = bytearray().join([value.to_bytes(width, "little") for value in values])
    return np.frombuffer(data, np.uint8).reshape(len(values), width)


def pack(bits: NDArray[np.uint8]) -> Packed:
    return np.packbits(bits, axis=1, bitorder="little")


def unpack(packed: Packed, bits: int) -> NDArray[np.uint8]:
    return np.unpackbits(packed, axis=1, count=bits, bitorder="little")


class Span:
    """The XORs of some vectors, which remembers the ones that each was made of."""

    def __init__(self) -> None:
        self._by_top_bit: dict[int, tuple[int, int]] = {}

    def add(self, vector: int, label: int) -> bool:
        """Returns whether the span grew. The labels of combined vectors are XORed too."""
        rest, used = self.reduce(vector)
        if rest:
            self._by_top_bit[rest.bit_length()] = rest, used ^ label
        return bool(rest)

    def reduce(self, vector: int) -> tuple[int, int]:
        """What is left, which is 0 for a vector in the span, and the labels that were used."""
        used = 0
        while pivot := self._by_top_bit.get(vector.bit_length()):
            vector ^= pivot[0]
            used ^= pivot[1]
        return vector, used


class ParityMap:
    """Maps packed rows to packed parities of their bits, with one table look-up per byte."""

    def __init__(self, masks: Sequence[int], input_bits: int) -> None:
        self._bytes = (len(masks) + 7) // 8
        input_bytes, words = (input_bits + 7) // 8, (len(masks) + 63) // 64
        columns = np.zeros((8 * input_bytes, 8 * words), np.uint8)
        columns[:input_bits, : self._bytes] = pack(
            unpack(from_ints(masks, input_bits), input_bits).T
        )
        by_byte = columns.view(np.uint64).reshape(input_bytes, 8, words)
        tables = np.zeros((input_bytes, 1, words), np.uint64)
        for bit in range(8):
            tables = np.concatenate([tables, tables ^ by_byte[:, bit : bit + 1]], axis=1)
        self._words = words
        self._tables = [(byte, table) for byte, table in enumerate(tables) if table.any()]

    def __call__(self, packed: Packed) -> Packed:
        words = np.zeros((len(packed), self._words), np.uint64)
        for byte, table in self._tables:
            words ^= table.take(packed[:, byte], axis=0)
        return words.view(np.uint8)[:, : self._bytes]
