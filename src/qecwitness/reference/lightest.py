"""Counts the lightest logical operators, and how many of them pass through given atoms."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from qecwitness.model.faults import FaultModel, Faults
from qecwitness.model.sparse import gather_rows, parity_matrix, xor_hashes
from qecwitness.reference.cycles import Cover, EdgeGraph
from qecwitness.reference.distance import FAULTS_PER_STEP, GRAPH_ENTRIES_PER_STEP
from qecwitness.reference.folding import FoldedEnumeration
from qecwitness.reference.likeliest import Effort, Undecided
from qecwitness.reference.sector import Sector, project

_MOST_LISTED = 3_000_000  # about 500 MB
_EXACT_FLOAT = 2.0**53

_Ints = NDArray[np.int64]


class Lightest(ABC):
    """The logicals whose weight is the distance.

    Attributes:
        model: whose atoms the logicals are made of.
        complete: False if the effort ran out, so that there may be more.
    """

    def __init__(self, model: FaultModel, complete: bool) -> None:
        self.model, self.complete = model, complete

    @property
    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def by_atom(self) -> NDArray[np.float64]:
        """How many hold each atom."""

    @abstractmethod
    def through(self, atoms: NDArray[np.integer]) -> int:
        """How many hold at least one of these atoms."""


def count_lightest(
    model: FaultModel,
    sector: Sector,
    distance: int,
    effort: Effort,
    enumeration: FoldedEnumeration | None = None,
) -> Lightest:
    """Given the exact distance. Counts in the sector if each of its atoms is one of the model's.

    A Y error then does not make a second logical beside that with the X error in its place.
    """
    if (sector.pure < 0).any():
        sector, enumeration = project(model, np.ones(model.num_detectors, bool)), None
    if sector.graphlike and distance > 1:
        return _Loops(sector.model, distance, effort)
    enumeration = enumeration or FoldedEnumeration(sector.model)
    logicals = enumeration.logicals(distance, lambda work: effort.spend(work / FAULTS_PER_STEP))
    return _Listed(sector.model, distance, logicals)


class _Listed(Lightest):
    def __init__(self, model: FaultModel, distance: int, found: Iterator[Faults]) -> None:
        batches: list[Faults] = [np.zeros((0, distance), np.int32)]
        complete, room = False, _MOST_LISTED
        with suppress(Undecided):
            for logicals in found:
                batches.append(logicals)
                if (room := room - len(logicals)) < 0:
                    raise Undecided
            complete = True
        super().__init__(model, complete)
        self._logicals = np.concatenate(batches)

    @property
    def count(self) -> int:
        return len(self._logicals)

    def by_atom(self) -> NDArray[np.float64]:
        return np.bincount(self._logicals.ravel(), minlength=self.model.num_atoms).astype(float)

    def through(self, atoms: NDArray[np.integer]) -> int:
        hit = np.zeros(self.count, bool)
        hit[gather_rows(self._holding, atoms)[1]] = True
        return int(np.count_nonzero(hit))

    @cached_property
    def _holding(self) -> sp.csr_array:
        owners = np.repeat(np.arange(self.count), self._logicals.shape[1])
        return parity_matrix(self._logicals.ravel(), owners, (self.model.num_atoms, self.count))


class _Layer(NamedTuple):
    """One step of many walks: each of `atoms` leads from a state of the last layer to one here."""

    sources: _Ints
    targets: _Ints
    atoms: _Ints
    states: int


class _Loops(Lightest):
    """A graph has too many to list. They are counted as walks, each once in either direction.

    A closed walk as short as the distance that flips an observable repeats nothing. It is filed
    under the first observable that it flips, and the first of that one's roots that it passes.
    """

    def __init__(self, model: FaultModel, distance: int, effort: Effort) -> None:
        graph = EdgeGraph(model, np.arange(model.num_atoms))
        self._ends = graph.tails + graph.heads
        ends = np.append(graph.tails, graph.heads)
        shape = (graph.boundary + 1, model.num_atoms)
        self._edges_at = parity_matrix(ends, np.tile(graph.atoms, 2), shape)
        walks, complete = [], False
        with suppress(Undecided):
            for observable in graph.observables:
                cover = graph.cover(observable, np.ones(model.num_atoms))
                earlier = xor_hashes(model.observables[:, :observable], np.random.default_rng(0))
                passed = np.zeros(graph.boundary + 1, bool)
                for root in cover.roots().tolist():
                    effort.spend(distance + sum(shape) / GRAPH_ENTRIES_PER_STEP)
                    walks.append(self._walks(cover, root, distance, earlier, passed))
                    passed[root] = True
            complete = True
        super().__init__(model, complete)
        self._layers = _side_by_side([layers for layers in walks if layers])

    def _walks(
        self,
        cover: Cover,
        root: int,
        distance: int,
        earlier: NDArray[np.uint64],
        passed: NDArray[np.bool_],
    ) -> list[_Layer]:
        """A state is a node of the cover, with a hash of the earlier observables flipped so far."""
        # No lightest loop has a short cut, so each node on one is as near as the loop makes it.
        reach = cover.reach(root, distance / 2 + 0.25)
        nodes, flipped, layers = np.array([2 * root]), np.zeros(1, np.uint64), []
        for step in range(1, distance + 1):
            sources, atoms = gather_rows(self._edges_at, nodes >> 1)
            before = nodes[sources]
            nodes = 2 * (self._ends[atoms] - (before >> 1)) + (before & 1 ^ cover.odd[atoms])
            flipped = flipped[sources] ^ earlier[atoms]
            outward = 2 * step <= distance
            kept = reach[nodes] == step if outward else reach[nodes ^ 1] == distance - step
            if 2 * step == distance:
                kept &= reach[nodes ^ 1] == step
            kept &= ~passed[nodes >> 1] & ((flipped == 0) | (step < distance))
            if not kept.any():
                return []
            nodes, flipped = nodes[kept], flipped[kept]
            keys = flipped ^ nodes.astype(np.uint64)
            _, first, targets = np.unique(keys, return_index=True, return_inverse=True)
            layers.append(_Layer(sources[kept], targets, atoms[kept].astype(np.int64), len(first)))
            nodes, flipped = nodes[first], flipped[first]
        return _without_dead_ends(layers)

    @cached_property
    def count(self) -> int:
        return self._avoiding(np.zeros(0, np.int64))

    def by_atom(self) -> NDArray[np.float64]:
        ways, counts = self._ways(np.ones(self.model.num_atoms)), np.zeros(self.model.num_atoms)
        onward: NDArray[Any] = np.ones(len(ways[-1]))
        for layer, before in zip(self._layers[::-1], ways[-2::-1], strict=True):
            after = onward[layer.targets]
            counts += np.bincount(layer.atoms, before[layer.sources] * after, len(counts))
            onward = np.bincount(layer.sources, after, len(before))
        return counts / 2

    def through(self, atoms: NDArray[np.integer]) -> int:
        return self.count - self._avoiding(atoms)

    def _avoiding(self, atoms: NDArray[np.integer]) -> int:
        allowed = np.ones(self.model.num_atoms, np.int64)
        allowed[atoms] = 0
        with np.errstate(over="ignore", invalid="ignore"):
            total = self._ways(allowed.astype(float))[-1].sum()
        if not total < _EXACT_FLOAT:
            total = self._ways(allowed.astype(object))[-1].sum()
        return int(total) // 2

    def _ways(self, allowed: NDArray[Any]) -> list[NDArray[Any]]:
        """The number of walks to each state, layer by layer, in the type of `allowed`."""
        ways = [np.ones(self._layers[-1].states if self._layers else 0, allowed.dtype)]
        for layer in self._layers:
            ways.append(np.zeros(layer.states, allowed.dtype))
            np.add.at(ways[-1], layer.targets, ways[-2][layer.sources] * allowed[layer.atoms])
        return ways


def _without_dead_ends(layers: list[_Layer]) -> list[_Layer]:
    kept, alive = [], np.arange(layers[-1].states)
    for layer in layers[::-1]:
        places = np.full(layer.states, -1)
        places[alive] = np.arange(len(alive))
        useful, states = places[layer.targets] >= 0, len(alive)
        alive, sources = np.unique(layer.sources[useful], return_inverse=True)
        kept.append(_Layer(sources, places[layer.targets[useful]], layer.atoms[useful], states))
    return kept[::-1]


def _side_by_side(walks: list[list[_Layer]]) -> list[_Layer]:
    """Joins those of many roots, each of which has one first and one last state."""
    joined, before = [], np.arange(len(walks) + 1)
    for layers in zip(*walks, strict=True):
        after = np.cumsum([0, *(layer.states for layer in layers)])
        joined.append(
            _Layer(
                np.concatenate([each.sources + before[k] for k, each in enumerate(layers)]),
                np.concatenate([each.targets + after[k] for k, each in enumerate(layers)]),
                np.concatenate([each.atoms for each in layers]),
                int(after[-1]),
            )
        )
        before = after
    return joined
