"""PyMatching on our own edges: the best matching's class, and lower bounds on any explanation."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from qecwitness.model.dem import Decomposition
from qecwitness.model.faults import FaultModel, Packed, gather_rows

# PyMatching rounds weights to integers, so its optimum can be a little above the true one.
_ROUNDING = 1e-4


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


class MatchingBound:
    """A lower bound on the cost of explaining a syndrome, from some components of the graph.

    Edge weights are set so that no atom's edges add up to more than its cost. Then the edges of
    any explanation form a matching that weighs no more than the explanation costs.
    """

    def __init__(
        self, decomposition: Decomposition, costs: NDArray[np.float64], detectors: NDArray[np.bool_]
    ) -> None:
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
        no_flips = sp.csr_array((len(kept), 1), dtype=np.uint8)
        self._matcher = _matcher(parts.detectors[kept], weights, no_flips)
        self._mask = np.packbits(detectors, bitorder="little")

    def __call__(self, syndromes: Packed) -> NDArray[np.float64]:
        weights: NDArray[np.float64] = self._matcher.decode_batch(
            syndromes & self._mask, bit_packed_shots=True, return_weights=True
        )[1]
        return weights - _ROUNDING


def matching_bounds(
    decomposition: Decomposition, costs: NDArray[np.float64]
) -> list[MatchingBound]:
    """Bounds from the detectors joined to an observable, from the others, and from all."""
    parts = decomposition.parts
    if not decomposition.matchable or not parts.degrees.any():
        return []
    edges = parts.detectors.astype(np.int32)
    _, component = connected_components(edges.T @ edges, directed=False)
    joined = np.isin(component, component[edges[np.diff(parts.observables.indptr) > 0].indices])
    used = np.diff(parts.touching.indptr) > 0
    sets = [joined, used & ~joined, used] if joined.any() and (used & ~joined).any() else [used]
    return [MatchingBound(decomposition, costs, detectors) for detectors in sets]
