"""One step of growing faults: each takes, in turn, every atom of a detector that it lights."""

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import FaultModel, Faults
from qecwitness.model.sparse import gather_rows, parity_matrix

_CHUNK = 1 << 16  # faults that one step makes; they fit in the cache
_CHUNK_BITS = 1 << 25  # of their parents' syndromes
_CALL_WORK = 4000  # what the smallest step costs, in faults


class Growth:
    """A model laid out for that step.

    Attributes:
        model: the given one, with the same atoms and only the detectors that they use.
        branching: the most atoms that one detector has.
        table: rows of atoms that share a detector, padded with -1. A busy detector has several.
        chunk: how many faults to grow at once.
    """

    def __init__(self, model: FaultModel) -> None:
        # The first lit detector is branched on, so those with the fewest atoms come first.
        counts = np.bincount(model.detectors.indices, minlength=model.num_detectors)
        used = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
        detectors, counts = model.detectors[:, used].sorted_indices(), counts[used]
        self.model = FaultModel(detectors, model.observables, model.probabilities)
        self.branching = int(counts.max(initial=1))
        width = min(self.branching, 1 + 2 * detectors.nnz // max(1, len(used)))
        rows = -(-counts // width)
        owners = np.repeat(np.arange(len(used)), rows)
        self._rows = parity_matrix(owners, np.arange(len(owners)), (len(used), len(owners)))
        before = width * (np.arange(len(owners)) - self._rows.indptr[owners])
        self.table = np.full((len(owners), width), -1, np.int32)
        filled = np.arange(width) < (counts[owners] - before)[:, None]
        self.table[filled] = self.model.touching.indices
        self.chunk = max(1, min(_CHUNK // width, _CHUNK_BITS // (len(used) + 1)))

    def cost(self, faults: Faults) -> int:
        """That of `lit`, as a number of grown faults."""
        return _CALL_WORK + len(faults) * (8 + self.model.num_detectors // 30)

    def lit(self, faults: Faults) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """How many detectors each fault lights, and the first of them."""
        packed = self.model.syndromes(faults)
        padded = np.zeros((len(faults), packed.shape[1] // 8 * 8 + 8), np.uint8)
        padded[:, : packed.shape[1]] = packed
        words = padded.view(np.uint64)
        place = (words != 0).argmax(axis=1)
        word = words[np.arange(len(words)), place]
        first = 64 * place + np.bitwise_count(~word & (word - np.uint64(1)))
        return np.einsum("ij->i", np.bitwise_count(words), dtype=np.int64), first

    def rows_of(self, detectors: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
        """The rows of `table` that hold their atoms, as (position in `detectors`, row)."""
        return gather_rows(self._rows, detectors)


def combined(keys: NDArray[np.uint64], faults: Faults) -> NDArray[np.uint64]:
    """The XOR of the keys of each fault's atoms."""
    hashes = np.zeros(len(faults), np.uint64)
    for column in faults.T:
        hashes ^= keys.take(column)
    return hashes
