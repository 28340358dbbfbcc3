"""Operations on the rows of sparse 0/1 matrices, for which SciPy's own are too slow."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray


def row_indices(matrix: sp.csr_array, row: int) -> NDArray[np.int32]:
    """The columns of one row; far quicker than indexing the matrix."""
    indices: NDArray[np.int32] = matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
    return indices


def gather_rows(
    matrix: sp.csr_array, rows: NDArray[np.integer]
) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """Every entry of the given rows, as (position in `rows`, column)."""
    starts = matrix.indptr[rows]
    lengths = matrix.indptr[rows + 1] - starts
    owners = np.repeat(np.arange(len(rows)), lengths)
    skips = starts - np.cumsum(lengths) + lengths
    return owners, matrix.indices[np.arange(len(owners)) + skips[owners]]


def parity_matrix(
    rows: NDArray[np.integer], columns: NDArray[np.integer], shape: tuple[int, int]
) -> sp.csr_array:
    """The 0/1 matrix of the given entries, where an entry given twice cancels."""
    entries = (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))
    matrix = sp.csr_array((np.ones(len(rows), np.uint8), entries), shape=shape)
    matrix.data &= 1
    matrix.eliminate_zeros()
    return matrix


def row_hashes(matrix: sp.csr_array) -> NDArray[np.uint64]:
    """64 bits for each row of a 0/1 matrix; 0 for an empty row. Disjoint rows' hashes add up.

    Among twenty million distinct rows, the chance that any two collide is about 1 in 100,000.
    """
    keys = np.random.default_rng(0).integers(0, 1 << 64, matrix.shape[1], np.uint64)
    hashes: NDArray[np.uint64] = matrix @ keys
    return hashes


def xor_hashes(matrix: sp.csr_array, rng: np.random.Generator) -> NDArray[np.uint64]:
    """A hash of each row, and 0 for the row -1. That of a sum of rows is the XOR of theirs."""
    keys = rng.integers(1, 1 << 64, matrix.shape[1], np.uint64)
    return reduce_rows(np.bitwise_xor, matrix, keys, 0)


def reduce_rows(
    combine: np.ufunc, matrix: sp.csr_array, values: NDArray[Any], empty: int
) -> NDArray[Any]:
    """Combines the values of each row's columns. One more entry, for the row -1, is `empty`."""
    combined = np.full(matrix.shape[0] + 1, empty, values.dtype)
    filled = np.flatnonzero(np.diff(matrix.indptr))
    if len(filled):
        combined[filled] = combine.reduceat(values[matrix.indices], matrix.indptr[filled])
    return combined
