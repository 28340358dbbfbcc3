"""Finds detectors that say nothing new: copies of another, and sums of several."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from qecwitness.model.sparse import row_hashes, row_indices

_MOST_WORK = 5_000_000  # entries added up, in about a quarter of a second


class Redundant(NamedTuple):
    """Each detector comes with the earlier ones whose sum it is.

    Attributes:
        complete: False if the search for sums was given up part of the way.
    """

    duplicates: dict[int, list[int]]
    dependent: dict[int, list[int]]
    complete: bool


def redundant_detectors(rows: sp.csr_array, thorough: bool) -> Redundant:
    """`rows` holds what each detector is the parity of. One of nothing is silent, not redundant.

    Rows are filed under their last entry, which is mostly new, so few ever need adding up. They are
    sets because a long experiment's would take gigabytes as the bits of integers.
    """
    filled = np.flatnonzero(np.diff(rows.indptr))
    lasts = np.maximum.reduceat(rows.indices, rows.indptr[filled]).tolist() if len(filled) else []
    hashes, work = row_hashes(rows).tolist(), 0
    first: dict[int, int] = {}
    owners: dict[int, int] = {}
    reduced: dict[int, tuple[set[int], set[int]]] = {}
    duplicates, dependent, complete = {}, {}, True

    def written(detector: int) -> tuple[set[int], set[int]]:
        return set(row_indices(rows, detector).tolist()), {detector}

    for detector, last in zip(filled.tolist(), lasts, strict=True):
        if (original := first.setdefault(hashes[detector], detector)) != detector:
            duplicates[detector] = [original]
        elif owners.setdefault(last, detector) != detector and complete:
            entries, terms = written(detector)
            while entries and (owner := owners.setdefault(max(entries), detector)) != detector:
                other_entries, other_terms = reduced.get(owner) or written(owner)
                entries ^= other_entries
                terms ^= other_terms
                work += 20 + len(entries) + len(other_entries) + len(other_terms)
            if entries:
                reduced[detector] = entries, terms
            else:
                dependent[detector] = sorted(terms - {detector})
            complete = thorough or work < _MOST_WORK
    return Redundant(duplicates, dependent, complete)
