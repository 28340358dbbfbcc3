"""Short logical operators of a matching graph, as shortest paths in its double cover.

The cover has two copies of each node, and an edge that flips the observable crosses between them.
A path from a node to its own twin is therefore a loop that flips the observable.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components, dijkstra

from qecwitness.model.faults import FaultModel, Faults, cancel_repeats
from qecwitness.model.sparse import row_indices

_Ints = NDArray[np.int64]


class EdgeGraph:
    """The given atoms, each of one or two detectors, as edges. The last node is the boundary."""

    def __init__(self, model: FaultModel, atoms: _Ints) -> None:
        self.atoms, self.boundary = atoms, model.num_detectors
        starts, indices = model.detectors.indptr[atoms], model.detectors.indices
        self.tails = indices[starts].astype(np.int64)
        last = indices[starts + model.degrees[atoms] - 1]
        self.heads = np.where(model.degrees[atoms] == 2, last, self.boundary).astype(np.int64)
        self._flippers = model.observables[atoms].T.tocsr()
        self.observables: list[int] = np.flatnonzero(np.diff(self._flippers.indptr)).tolist()

    def cover(self, observable: int, weights: NDArray[np.float64]) -> "Cover":
        odd = np.zeros(len(self.atoms), np.int64)
        odd[row_indices(self._flippers, observable)] = 1
        return Cover(self, odd, weights)


class Cover:
    """The double cover for one observable, with positive weights. Node v has copies 2v, 2v + 1."""

    def __init__(self, graph: EdgeGraph, odd: _Ints, weights: NDArray[np.float64]) -> None:
        self.graph, self.odd, self.weights = graph, odd, weights
        tails, heads = 2 * graph.tails, 2 * graph.heads + odd
        self._size = 2 * (graph.boundary + 1)
        # Of parallel edges, only the lightest can lie on a shortest path.
        order = np.argsort(weights, kind="stable")
        self._keys, first = np.unique((tails * self._size + heads)[order], return_index=True)
        self._edges = kept = order[first]
        ends = np.concatenate([tails[kept], tails[kept] ^ 1])
        others = np.concatenate([heads[kept], heads[kept] ^ 1])
        rows, columns = np.append(ends, others), np.append(others, ends)
        self._matrix = sp.csr_array(
            (np.tile(weights[kept], 4), (rows.astype(np.int32), columns.astype(np.int32))),
            shape=(self._size, self._size),
        )

    def roots(self) -> _Ints:
        """Nodes of which every odd loop passes one. The boundary comes first."""
        inner = self._size - 2
        _, component = connected_components(self._matrix[:inner, :inner], directed=False)
        graph = self.graph
        tails = np.unique(graph.tails[(self.odd == 1) & (graph.heads != graph.boundary)])
        return np.append([graph.boundary], tails[component[2 * tails] == component[2 * tails + 1]])

    def shortest_lengths(self, roots: _Ints, below: float) -> Iterator[tuple[int, float]]:
        """For unit weights: each root with its shortest odd loop, where that is under `below`."""
        reach = dijkstra(self._matrix, indices=2 * roots, limit=below / 2 + 0.25)
        lengths = (reach[:, ::2] + reach[:, 1::2]).min(axis=1)
        return ((r, n) for r, n in zip(roots.tolist(), lengths.tolist(), strict=True) if n < below)

    def reach(self, root: int, limit: float) -> NDArray[np.float64]:
        """How far each copy of each node is from the root's first; infinite past `limit`."""
        return np.asarray(dijkstra(self._matrix, indices=2 * root, limit=limit))

    def loops(self, root: int) -> "Loops":
        return Loops(self, *dijkstra(self._matrix, indices=2 * root, return_predecessors=True))

    def edges_between(self, nodes: _Ints, others: _Ints) -> _Ints:
        low, high = np.minimum(nodes, others), np.maximum(nodes, others)
        keys = (low & ~1) * self._size + (high ^ (low & 1))
        edges: _Ints = self._edges[np.searchsorted(self._keys, keys)]
        return edges


class Loops:
    """For each edge, the shortest odd loop through it and one root.

    Attributes:
        lengths: one per edge; infinite where there is no such loop.
    """

    def __init__(self, cover: Cover, reach: NDArray[np.float64], parents: NDArray[np.int32]):
        self._graph, self._parents = cover.graph, parents.astype(np.int64)
        tails, heads = 2 * cover.graph.tails, 2 * cover.graph.heads + (cover.odd ^ 1)
        options = np.array([reach[tails ^ side] + reach[heads ^ side] for side in (0, 1)])
        side = options.argmin(axis=0)
        self.lengths: NDArray[np.float64] = options.min(axis=0) + cover.weights
        self._ends = np.array([tails ^ side, heads ^ side])
        # The root and unreached nodes lead to an extra last node, which has no atom.
        reached = np.flatnonzero(parents >= 0)
        self._atom_above = np.full(len(parents) + 1, -1, np.int32)
        self._atom_above[reached] = cover.graph.atoms[
            cover.edges_between(reached, self._parents[reached])
        ]
        self._parents = np.append(np.where(parents >= 0, parents, -1), [-1])

    def through(self, edges: _Ints) -> Faults:
        """The atoms of each edge's loop. Both paths may share a stem, which cancels."""
        columns = [self._graph.atoms[edges].astype(np.int32)]
        for nodes in self._ends[:, edges]:
            while (atoms := self._atom_above[nodes]).max(initial=-1) >= 0:
                columns.append(atoms)
                nodes = self._parents[nodes]
        loops = cancel_repeats(np.stack(columns, axis=1))
        return loops[:, : int((loops >= 0).any(axis=0).sum())]
