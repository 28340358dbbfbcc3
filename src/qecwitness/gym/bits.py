"""Packed rows of bits: to and from integers, and parities of their bits."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import Packed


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
