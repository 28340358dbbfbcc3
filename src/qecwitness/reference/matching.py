"""PyMatching on our own edges: the best matching's class, and lower bounds on any explanation."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from qecwitness.model.dem import Decomposition
from qecwitness.model.faults import FaultModel, Packed
from qecwitness.model.sparse import gather_rows

# PyMatching rounds weights to 24 bits, so its optimum can be above the true one by about this
# part of the heaviest weight.
_ROUNDING = 1e-5


def background(model: FaultModel) -> tuple[Packed, Packed]:
    """The syndrome and flips of the likeliest fault of all, which holds each atom with p > 0.5.

    Measured from it, every atom has a cost of at least 0.
    """
    likely = np.flatnonzero(model.costs < 0).astype(np.int32)[None]
    return model.syndromes(likely)[0], model.flips(likely)[0]


def _matcher(edges: sp.csr_array, weights: NDArray[np.float64], flips: sp.csr_array) -> Any:
    import pymatching  # slow to import, and many runs need no matching

    usable = np.diff(edges.indptr) > 0
    return pymatching.Matching.from_check_matrix(
        sp.csc_matrix(edges[usable].T),
        weights=weights[usable],
        faults_matrix=sp.csc_matrix(flips[usable].T),
        merge_strategy="smallest-weight",
        use_virtual_boundary_node=True,
    )


class BestMatching:
    """The class of the lightest matching, where parts with different observables stay apart."""

    def __init__(self, parts: FaultModel) -> None:
        self._syndrome, self._flips = background(parts)
        self._matcher = _matcher(parts.detectors, np.abs(parts.costs), parts.observables)

    def __call__(self, syndromes: Packed) -> tuple[Packed, NDArray[np.float64]]:
        """Each shot's class and weight."""
        flips, weights = self._matcher.decode_batch(
            syndromes ^ self._syndrome,
            bit_packed_shots=True,
            bit_packed_predictions=True,
            return_weights=True,
        )
        return flips ^ self._flips, weights


class Relaxation(NamedTuple):
    """The edges of some components of the graph, weighted to give lower bounds.

    No atom's edges add up to more than its cost. So the edges of any explanation form a matching
    that weighs no more than the explanation costs.
    """

    detectors: NDArray[np.bool_]
    edges: sp.csr_array
    flips: sp.csr_array
    weights: NDArray[np.float64]


def relaxations(decomposition: Decomposition, costs: NDArray[np.float64]) -> list[Relaxation]:
    """For the detectors joined to an observable, for the others, and for all."""
    parts = decomposition.parts
    if not decomposition.matchable or not parts.degrees.any():
        return []
    edges = parts.detectors.astype(np.int32)
    _, component = connected_components(edges.T @ edges, directed=False)
    joined = np.isin(component, component[edges[np.diff(parts.observables.indptr) > 0].indices])
    used = np.diff(parts.touching.indptr) > 0
    sets = [joined, used & ~joined, used] if joined.any() and (used & ~joined).any() else [used]
    return [_relax(decomposition, costs, detectors) for detectors in sets]


def _relax(
    decomposition: Decomposition, costs: NDArray[np.float64], detectors: NDArray[np.bool_]
) -> Relaxation:
    parts = decomposition.parts
    kept = np.flatnonzero(parts.detectors @ detectors.astype(np.int32))
    atoms, edges = gather_rows(decomposition.of_atom[:, kept], np.arange(len(costs)))
    alone = np.bincount(atoms, minlength=len(costs))[atoms] == 1
    wanted = np.full(len(kept), costs.max(initial=0))
    np.minimum.at(wanted, edges[alone], costs[atoms[alone]])
    totals = np.bincount(atoms, wanted[edges], minlength=len(costs))
    scale = np.minimum(1, costs / np.maximum(totals, 1e-300))
    weights = wanted.copy()
    np.minimum.at(weights, edges, wanted[edges] * scale[atoms])
    return Relaxation(detectors, parts.detectors[kept], parts.observables[kept], weights)


class MatchingBound:
    """A lower bound on the cost of explaining each syndrome, in any class."""

    def __init__(
        self, detectors: NDArray[np.bool_], edges: sp.csr_array, weights: NDArray[np.float64]
    ) -> None:
        self._matcher = _matcher(edges, weights, sp.csr_array((len(weights), 1), dtype=np.uint8))
        self._mask = np.packbits(detectors, bitorder="little")
        self._rounding = _ROUNDING * weights.max(initial=0)

    def __call__(self, syndromes: Packed) -> NDArray[np.float64]:
        weights: NDArray[np.float64] = self._matcher.decode_batch(
            syndromes & self._mask, bit_packed_shots=True, return_weights=True
        )[1]
        weights -= self._rounding
        return weights


def gauge(
    count: int, tails: NDArray[np.integer], heads: NDArray[np.integer], odd: NDArray[np.integer]
) -> NDArray[np.int32] | None:
    """The detectors to add to an observable so that none of these edges flips it.

    None if a loop of them does.
    """
    links = np.append(2 * tails, 2 * tails + 1), np.append(2 * heads + odd, 2 * heads + 1 - odd)
    cover = sp.csr_array((np.ones(2 * len(odd)), links), shape=(2 * count, 2 * count))
    copies = connected_components(cover, directed=False)[1].reshape(-1, 2)
    distinct = (copies[:, 0] != copies[:, 1]).all()
    return (copies[:, 0] > copies[:, 1]).astype(np.int32) if distinct else None


class ClassBound:
    """A lower bound on the cost of explaining a syndrome with one observable's value fixed.

    Adding detectors to the observable moves it onto boundary edges alone, unless a loop that
    avoids the boundary flips it. Those edges can then end on a new detector, which is the
    observable itself.
    """

    def __init__(self, relaxation: Relaxation, observable: int) -> None:
        self._relaxation, self._observable = relaxation, observable

    @cached_property
    def _bound(self) -> tuple[MatchingBound, Packed] | None:
        """With the added detectors. On a long circuit it takes a second, so it waits for a use."""
        detectors, edges, flips, weights = self._relaxation
        count, odd = edges.shape[1], flips[:, [self._observable]].toarray().ravel()
        inner = np.flatnonzero(np.diff(edges.indptr) == 2)
        tails, heads = (edges.indices[edges.indptr[inner] + end] for end in (0, 1))
        if (added := gauge(count, tails, heads, odd[inner])) is None:
            return None
        moved = sp.csr_array(((odd + edges @ added) % 2).astype(np.uint8)[:, None])
        # A heavy edge from the new detector keeps a class that is impossible matchable.
        escape = sp.csr_array(([1], ([0], [count])), shape=(1, count + 1), dtype=np.uint8)
        bound = MatchingBound(
            np.append(detectors, True),
            sp.vstack([sp.hstack([edges, moved]), escape], format="csr"),
            np.append(weights, 50 * (1 + weights.max())),
        )
        return bound, np.packbits(added, bitorder="little")

    def __call__(self, syndromes: Packed, flipped: NDArray[np.integer]) -> NDArray[np.float64]:
        if self._bound is None:
            return np.zeros(len(syndromes))
        (bound, added), count = self._bound, len(self._relaxation.detectors)
        events = np.zeros((len(syndromes), count // 8 + 1), np.uint8)
        events[:, : syndromes.shape[1]] = syndromes
        parities = np.bitwise_count(syndromes & added).sum(axis=1, dtype=np.int64) + flipped
        events[:, -1] |= (parities % 2 << count % 8).astype(np.uint8)
        return bound(events)
