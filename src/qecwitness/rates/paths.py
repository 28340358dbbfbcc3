"""Importance sampling along logical paths, for models whose sector is a graph with boundaries.

A sample is ordinary noise, plus a path between the boundaries of which about half the edges get
one more hit. Its density is a sum over all paths, which layers make a product of sparse matrices.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import shortest_path

from qecwitness.model.faults import Faults
from qecwitness.model.sparse import gather_rows
from qecwitness.rates.hits import Floats, Hits, Urns, trimmed
from qecwitness.reference.cycles import EdgeGraph
from qecwitness.reference.matching import gauge
from qecwitness.reference.sector import Sector

_PLAIN_SHARE = 0.03  # so that every fault can be drawn, and no weight is over 33
_SUSPECT_SHARE = 0.4  # of the paths, which go through the edges of failures that are too light
_SUSPECT_ODDS = 0.9  # that such an edge is hit; it is what makes those failures light
_CELLS = 1 << 20  # of one table of the sum, which then fits in the cache

_Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Network:
    """Arcs from node 0 to the last node, each of which is an edge of the sector or nothing (-1).

    Each layer has the detectors at one distance from the first boundary twice over: as they are
    reached, and after at most one step within the layer. `stages` lists the arcs that can be
    followed at once, in order.
    """

    tails: _Ints
    heads: _Ints
    edges: _Ints
    stages: list[_Ints]

    @classmethod
    def of(cls, sector: Sector) -> Self | None:
        """None unless the sector is a graph in which every logical runs between boundaries."""
        model = sector.model
        if not sector.graphlike or not model.degrees.all():
            return None
        graph, arcs, nodes = EdgeGraph(model, np.arange(model.num_atoms)), [], 1
        for observable in graph.observables:
            odd = graph.cover(observable, np.ones(model.num_atoms)).odd
            if (found := _arcs(graph, odd)) is None:
                return None
            tails, heads = (np.where(ends > 0, ends + nodes - 1, ends) for ends in found[:2])
            arcs.append(np.array([tails, heads, *found[2:]]))
            nodes += 2 * model.num_detectors
        if not arcs or not (joined := np.hstack(arcs)).size:
            return None
        tails, heads, edges, stage = joined
        _, numbers = np.unique([tails, np.where(heads < 0, nodes, heads)], return_inverse=True)
        stages = [np.flatnonzero(stage == each) for each in np.unique(stage)]
        tails, heads = numbers.reshape(2, -1)
        return cls(tails, heads, edges, stages)


def _arcs(graph: EdgeGraph, odd: _Ints) -> _Ints | None:
    """Rows of tails, heads, edges and stages. Node 0 is the source, and -1 the sink."""
    count, inner = graph.boundary, np.flatnonzero(graph.heads != graph.boundary)
    tails, heads, outer = graph.tails[inner], graph.heads[inner], graph.heads == graph.boundary
    if (added := gauge(count, tails, heads, odd[inner])) is None:
        return None
    far = (odd + added[graph.tails]) % 2 == 1
    first, last = np.flatnonzero(outer & ~far), np.flatnonzero(outer & far)
    ends = np.append(tails, np.full(len(first), count)), np.append(heads, graph.tails[first])
    steps = sp.csr_array((np.ones(len(ends[0])), ends), shape=(count + 1, count + 1))
    reach = shortest_path(steps, directed=False, unweighted=True, indices=count)
    layer = np.where(np.isfinite(reach), reach, -1).astype(np.int64)[:count]
    tails, heads, inner = np.append(tails, heads), np.append(heads, tails), np.tile(inner, 2)
    seen, last = np.flatnonzero(layer > 0), last[layer[graph.tails[last]] > 0]
    on = (layer[tails] > 0) & (layer[heads] == layer[tails] + 1)
    across = (layer[tails] > 0) & (layer[heads] == layer[tails])
    arrived, leaving = 1 + 2 * np.arange(count), 2 + 2 * np.arange(count)
    stage = 2 * layer
    parts = [
        (0 * first, arrived[graph.tails[first]], first, 0 * first + 2),
        (leaving[tails[on]], arrived[heads[on]], inner[on], stage[heads[on]]),
        (arrived[tails[across]], leaving[heads[across]], inner[across], stage[heads[across]] + 1),
        (arrived[seen], leaving[seen], 0 * seen - 1, stage[seen] + 1),
        (leaving[graph.tails[last]], 0 * last - 1, last, 0 * last + 2 * count + 2),
    ]
    return np.hstack([np.array(part) for part in parts])[:, : None if len(last) else 0]


class PathSampler:
    """`suspects` gives edges of the sector a share each of some paths, which mostly hit them."""

    def __init__(
        self, network: Network, sector: Sector, hits: Hits, suspects: Mapping[int, float]
    ) -> None:
        self._network, self._hits, self._edge_of = network, hits, np.append(sector.of_atom, -1)
        seen = np.flatnonzero(sector.of_atom >= 0)
        self._atoms = Urns(sector.of_atom[seen], seen, hits.rates[seen])
        # The last entry of each is for the arcs that are no edge.
        means = np.append(self._atoms.totals, 1)
        self._odds = np.append(np.full(len(means) - 1, 0.5), 0)
        # Half of a path's edges fail together with about the product of these.
        weights = np.minimum(2 * np.sqrt(means), 1)
        self._leads = -np.log(np.clip(means, 1e-300, 1)) / 2
        self._usual_lead = float(np.average(self._leads[:-1], weights=weights[:-1] + 1e-300))
        if suspects:
            through = self._through(weights)
            for edge, share in suspects.items():
                if through[edge] > 0:
                    boost = _SUSPECT_SHARE / (1 - _SUSPECT_SHARE) * share / through[edge]
                    weights[edge] *= 1 + boost
                    self._odds[edge] = 0.5 + (_SUSPECT_ODDS - 0.5) * min(share * 2, 1)
        onward = self._sums(weights, backwards=True)
        flow = weights[network.edges] * onward[network.heads]
        self._arcs = Urns(network.tails, np.arange(len(flow)), flow)
        # With the chance of each step folded in, the sum stays near 1 however long the paths are.
        steps = flow / np.maximum(onward[network.tails], 1e-300)
        plain = steps * (1 - self._odds)[network.edges]
        self._per_hit = steps * (self._odds / np.maximum(means, 1e-300))[network.edges]
        self._nodes, real = len(onward), np.flatnonzero(network.edges >= 0)
        self._stages = []
        for arcs in network.stages:
            arcs = arcs[flow[arcs] > 0]
            heads, rows = np.unique(network.heads[arcs], return_inverse=True)
            shape = len(heads), self._nodes
            matrix = sp.csr_array((plain[arcs], (rows, network.tails[arcs])), shape)
            self._stages.append((heads, matrix))
        self._stage_of = np.zeros(len(flow), np.int64)
        for number, arcs in enumerate(network.stages):
            self._stage_of[arcs] = number
        real = real[flow[real] > 0]
        entries = np.ones(len(real), np.uint8), (network.edges[real], real)
        self._arcs_of_edge = sp.csr_array(entries, shape=(len(means), len(flow)))

    def sample(self, shots: int, rng: np.random.Generator) -> tuple[Faults, Floats]:
        """Those samples that are worth a replay, and how many each stands for.

        A path with well over half of its cost hit is sure to weigh next to nothing, so few of
        those are kept.
        """
        network, columns, leads = self._network, [np.full(shots, -1, np.int32)], np.zeros(shots)
        rows = np.flatnonzero(rng.random(shots) >= _PLAIN_SHARE)
        nodes = np.zeros(len(rows), np.int64)
        while len(rows):
            arcs = self._arcs.draw(nodes, rng)
            edges, nodes = network.edges[arcs], network.heads[arcs]
            if (hit := rng.random(len(rows)) < self._odds[edges]).any():
                columns.append(np.full(shots, -1, np.int32))
                columns[-1][rows[hit]] = self._atoms.draw(edges[hit], rng)
            leads[rows] += np.where(hit, 1, -1) * self._leads[edges]
            going = nodes < self._nodes - 1
            rows, nodes = rows[going], nodes[going]
        survival = np.exp(-np.maximum(0, leads - self._usual_lead))
        kept = rng.random(shots) < survival
        added = trimmed(np.column_stack(columns)[kept])
        return np.hstack([self._hits.sample(len(added), rng), added]), 1 / survival[kept]

    def weights(self, hits: Faults) -> Floats:
        """The true density of each sample over the one that it was drawn from."""
        size = max(1, _CELLS // self._nodes)
        sums = [self._path_sum(hits[start : start + size]) for start in range(0, len(hits), size)]
        return 1 / (_PLAIN_SHARE + (1 - _PLAIN_SHARE) * np.concatenate([np.zeros(0), *sums]))

    def _path_sum(self, hits: Faults) -> Floats:
        """Few edges are hit, so each stage is one matrix for all shots, and a few corrections."""
        network, (shots, slots) = self._network, np.nonzero(self._edge_of[hits] >= 0)
        owners, arcs = gather_rows(self._arcs_of_edge, self._edge_of[hits[shots, slots]])
        order = np.argsort(self._stage_of[arcs], kind="stable")
        shots, arcs = shots[owners][order], arcs[order]
        bounds = np.searchsorted(self._stage_of[arcs], np.arange(len(self._stages) + 1))
        sums = np.zeros((self._nodes, len(hits)))
        sums[0] = 1
        for (heads, matrix), (start, stop) in zip(
            self._stages, itertools.pairwise(bounds), strict=True
        ):
            sums[heads] = matrix @ sums
            some, whose = arcs[start:stop], shots[start:stop]
            extra = self._per_hit[some] * sums[network.tails[some], whose]
            np.add.at(sums.reshape(-1), network.heads[some] * len(hits) + whose, extra)
        return np.array(sums[-1])

    def _sums(self, weights: Floats, *, backwards: bool) -> Floats:
        """For each node, the total weight of the paths from it to the sink, or to it."""
        network = self._network
        known, wanted = (
            (network.heads, network.tails) if backwards else (network.tails, network.heads)
        )
        sums = np.zeros(network.heads.max() + 1)
        sums[-1 if backwards else 0] = 1
        for arcs in network.stages[:: -1 if backwards else 1]:
            np.add.at(sums, wanted[arcs], weights[network.edges[arcs]] * sums[known[arcs]])
        return sums

    def _through(self, weights: Floats) -> Floats:
        """For each edge, the share of the paths that take it."""
        network = self._network
        before, after = (self._sums(weights, backwards=way) for way in (False, True))
        flow = before[network.tails] * weights[network.edges] * after[network.heads] / after[0]
        return np.bincount(network.edges % len(weights), flow, len(weights)).astype(np.float64)
