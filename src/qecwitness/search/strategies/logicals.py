"""Parts of low-weight logical operators: the faults that a decoder is closest to getting wrong."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from qecwitness.model.faults import Faults, fault_weights, join_faults
from qecwitness.reference.cycles import EdgeGraph
from qecwitness.reference.information_sets import random_logicals
from qecwitness.reference.sector import Sector
from qecwitness.search.strategies.clusters import random_entries
from qecwitness.search.units import Draw, Strategy

_CHUNK = 4096  # faults drawn for each elimination, which costs as much as decoding them
_FAULTS_PER_ATOM = 100  # after which it mostly repeats itself
_SAFETY = 0.05  # a lead that only just meets the margin is lost in rounding
_POOL = 20_000  # of the lightest logicals, to bound memory
_LOOPS_PER_TREE = 512  # a shortest-path tree costs as much as decoding these
_BIASES = (0, 0, 2, 5, 20)  # towards a part made of the unlikely atoms


class LogicalParts(Strategy):
    """Splits a logical into a part of the promised weight and the rest.

    Both have one syndrome, so the decoder must choose between them. Of several splits it takes
    the one whose lead over the rest is the least that the verdict still calls clear (`margin`).
    """

    name = "logicals"
    share = 4.0

    def __init__(self, sector: Sector, promise: int, margin: float) -> None:
        self._sector, self._promise, self._margin = sector, promise, margin
        self._proposed = self._size = 0
        self._source: Iterator[Faults] | None = None
        self._waiting = np.zeros((0, 1), np.int32)

    def propose(self, size: int, rng: np.random.Generator) -> Draw | None:
        if self._source is None:
            own = np.random.default_rng(rng.integers(1 << 62))
            self._source = (self._loops if self._sector.graphlike else self._eliminations)(own)
        batches, count, self._size = [self._waiting], len(self._waiting), size
        while count < size and (batch := next(self._source, None)) is not None:
            batches.append(batch)
            count += len(batch)
        logicals = join_faults(batches)
        logicals, self._waiting = logicals[:size], logicals[size:]
        self.exhausted = count < size
        self._proposed += size
        if self._proposed > _FAULTS_PER_ATOM * self._sector.model.num_atoms:
            self.share = 0.5
        return Draw(len(logicals), partial(_split, logicals, self._promise, self._margin))

    def _loops(self, rng: np.random.Generator) -> Iterator[Faults]:
        """A short loop through each edge in turn, with that edge in the first column.

        Weights are redrawn for every few edges, and often ignore the costs, so that unlikely
        edges get into loops too: a fault made of those is the hardest to tell from its rest.
        """
        model = self._sector.model
        graph = EdgeGraph(model, np.flatnonzero(model.degrees > 0))
        if not graph.observables:
            return
        costs = np.abs(model.costs[graph.atoms]) + 0.01
        relative, turn = costs / np.median(costs), rng.permutation(len(costs))
        observables, roots = list(graph.observables), {}
        while observables:
            observable = observables.pop(0)
            count = max(_LOOPS_PER_TREE, len(costs) // 16, self._size // 4)
            weights = relative ** rng.uniform(-0.3, 0.7) * rng.lognormal(0, 0.05, len(costs))
            cover = graph.cover(observable, weights)
            if observable not in roots:
                roots[observable] = cover.roots()
            loops = cover.loops(rng.choice(roots[observable]))
            shortest = loops.lengths.min()
            if shortest < np.inf or len(roots[observable]) > 1:
                observables.append(observable)
            places = np.flatnonzero(loops.lengths[turn] < 1.1 * shortest + 1.5)[:count]
            if len(places):
                edges = np.resize(turn[places], max(len(places), count // len(graph.observables)))
                turn = np.roll(turn, -1 - places[-1])
                anchors, logicals = graph.atoms[edges, None].astype(np.int32), loops.through(edges)
                logicals[logicals == anchors] = -1
                yield np.hstack([anchors, logicals])

    def _eliminations(self, rng: np.random.Generator) -> Iterator[Faults]:
        """Draws from a pool of the lightest logicals so far, which each elimination refreshes."""
        model = self._sector.model
        atoms = np.flatnonzero(model.degrees > 0)
        pool = np.zeros((0, 1), np.int32)
        barren = 0
        while barren < 20:
            pool = join_faults([random_logicals(model, atoms, rng, slack=2), pool])
            barren += not len(pool)
            if len(pool):
                weights = fault_weights(pool)
                order = np.argsort(weights, kind="stable")[:_POOL]
                pool = pool[order[weights[order] <= weights.min() + 2]]
                pool = pool[:, : weights.min() + 2]
                odds = 0.1 ** (fault_weights(pool) - weights.min())
                count = min(64 * len(pool), max(_CHUNK, len(atoms)))
                yield pool[rng.choice(len(pool), count, p=odds / odds.sum())]


def _split(
    logicals: Faults, promise: int, margin: float, subject: Any, rng: np.random.Generator
) -> Faults:
    count, sector = len(logicals), subject.sector
    costs = np.append(np.abs(sector.model.costs), 0).astype(np.float32)
    totals = costs[logicals].sum(axis=1)
    best, best_miss = logicals[:, : promise + 1], np.full(count, np.inf)
    rarity = costs[logicals] / max(float(costs.max()), 1e-9)
    for bias in _BIASES:
        # Sorting atoms under random high bits shuffles each row, with the padding last.
        ranks = rng.random(logicals.shape, np.float32) + bias * (1 - rarity)
        keyed = (1 + ranks * (1 << 20)).astype(np.int64) << 32 | logicals.view(np.uint32)
        keyed[logicals < 0] |= 1 << 62
        keyed[:, 0] = logicals[:, 0]
        keyed.sort(axis=1)
        parts = keyed[:, : promise + 1].astype(np.int32)
        lead = totals - 2 * costs[parts[:, :promise]].sum(axis=1) - margin
        miss = np.where(lead >= _SAFETY, lead, 100 - lead)
        best = np.where((miss < best_miss)[:, None], parts, best)
        best_miss = np.minimum(miss, best_miss)
    # A few keep one atom more: those fail, and give local search somewhere to start.
    best[rng.random(count) > 0.1, promise:] = -1
    return _in_full_model(sector, best, rng)


def _in_full_model(sector: Sector, parts: Faults, rng: np.random.Generator) -> Faults:
    """Mostly the atom with exactly that symptom; otherwise any that looks the same."""
    faults = np.where(parts >= 0, sector.pure[parts], -1).astype(np.int32)
    varied = (rng.random((len(parts), 1)) < 0.25) & (rng.random(parts.shape) < 0.6)
    varied = (parts >= 0) & (varied | (faults < 0))
    faults[varied] = random_entries(sector.alike, parts[varied], rng)
    return faults
