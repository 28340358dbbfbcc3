"""Linear algebra over GF(2), with each vector held as the bits of one Python integer."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray


def mask_of(positions: Iterable[int]) -> int:
    """The vector with a one at each position; a position given twice cancels."""
    mask = 0
    for position in positions:
        mask ^= 1 << position
    return mask


def mask_of_flags(flags: Iterable[object]) -> int:
    packed = np.packbits(np.fromiter(flags, bool), bitorder="little")
    return int.from_bytes(packed.tobytes(), "little")


def flags_of(mask: int, size: int) -> NDArray[np.uint8]:
    packed = np.frombuffer(mask.to_bytes((size + 7) // 8, "little"), np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little")


def ones(mask: int) -> list[int]:
    """The positions of the ones, in rising order."""
    positions: list[int] = []
    while mask and len(positions) < 24:  # Peeling is quickest on sparse vectors only.
        positions.append(mask.bit_length() - 1)
        mask ^= 1 << positions[-1]
    rest: list[int] = np.flatnonzero(flags_of(mask, mask.bit_length())).tolist() if mask else []
    return rest + positions[::-1]


def row_lists(matrix: sp.csr_array) -> list[list[int]]:
    columns, starts = matrix.indices.tolist(), matrix.indptr.tolist()
    return [columns[starts[row] : starts[row + 1]] for row in range(matrix.shape[0])]


def row_masks(matrix: sp.csr_array) -> Iterator[int]:
    return map(mask_of, row_lists(matrix))


def matrix_of(rows: Iterable[Iterable[int]], width: int) -> sp.csr_array:
    """The 0/1 matrix whose rows have ones at the given, distinct columns."""
    listed = [sorted(row) for row in rows]
    starts = np.cumsum([0, *map(len, listed)], dtype=np.int32)
    columns = np.array([column for row in listed for column in row], np.int32)
    return sp.csr_array((np.ones(len(columns), np.uint8), columns, starts), (len(listed), width))


def modulo_two(matrix: sp.sparray) -> sp.csr_array:
    """Reduces a uint8 sum or product, whose overflow at 256 leaves the parity intact."""
    reduced = sp.csr_array(matrix, dtype=np.uint8, copy=True)
    reduced.data &= 1
    reduced.eliminate_zeros()
    reduced.sort_indices()
    return reduced


class Echelon:
    """Independent rows, each filed under its highest one. Banded rows stay sparse this way.

    Positions below `first_pivot` are carried along and never pivoted on. They hold a right-hand
    side, or tags that say which rows were added up.
    """

    def __init__(self, first_pivot: int = 0) -> None:
        self.rows: dict[int, int] = {}
        self._first_pivot = first_pivot

    def add(self, row: int) -> int | None:
        """Returns None for an independent row, and otherwise the carried part that is left."""
        row = self.reduce(row)
        if row.bit_length() <= self._first_pivot:
            return row
        self.rows[row.bit_length() - 1] = row
        return None

    def reduce(self, row: int) -> int:
        """What is left of a row. Of one in the span, that is only its carried part."""
        while pivot_row := self.rows.get(row.bit_length() - 1):
            row ^= pivot_row
        return row

    def without_pivots(self, row: int) -> int:
        """Like `reduce`, but clears every pivot, and not only those that lead."""
        for pivot in sorted(self.rows, reverse=True):
            if row >> pivot & 1:
                row ^= self.rows[pivot]
        return row

    def complete(self, free: int) -> int:
        """Sets the pivots of a vector so that it is orthogonal to every row."""
        for pivot in sorted(self.rows):
            if (self.rows[pivot] & free).bit_count() & 1:
                free ^= 1 << pivot
        return free
