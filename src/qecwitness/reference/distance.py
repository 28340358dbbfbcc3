"""The distance of a fault model: the fewest atoms that flip an observable and no detector."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import Fault, FaultModel, as_fault, fault_weights
from qecwitness.reference.cycles import EdgeGraph
from qecwitness.reference.folding import FoldedEnumeration
from qecwitness.reference.information_sets import random_logicals
from qecwitness.reference.likeliest import Effort, Undecided
from qecwitness.reference.sector import Sector, find_sector, project

QUICK_STEPS = 6_000
"""About a third of a second: what a search spends on the distance before it starts."""

FAULTS_PER_STEP = 4500  # these two make a step take about 50 microseconds
GRAPH_ENTRIES_PER_STEP = 5000


@dataclass
class Distance:
    """What is known: `lower_bound` is proved, and `logical` is the lightest one found.

    An infinite `lower_bound` means that no fault at all flips an observable unseen.
    """

    logical: Fault | None = None
    lower_bound: float = 1

    @property
    def upper_bound(self) -> float:
        return math.inf if self.logical is None else len(self.logical)

    @property
    def exact(self) -> bool:
        return self.lower_bound >= self.upper_bound

    @property
    def proved(self) -> int:
        """The lower bound as a number. Where no logical exists, it passes every fault's weight."""
        return int(min(self.lower_bound, 1 << 30))

    @property
    def correctable(self) -> int:
        """The default promise, which holds single faults at least."""
        return max(1, (self.proved - 1) // 2) if self.lower_bound < math.inf else 1

    def caveats(self, max_weight: int | None) -> list[str]:
        """A sentence, if the default promise may be less than a decoder could keep."""
        if self.exact or max_weight is not None or self.upper_bound < 2 * self.correctable + 3:
            return []
        return [
            f"The distance is only proved to be at least {self.proved}, and the promise rests on "
            "that. If you know it to be higher, give --max-weight."
        ]

    def offer(self, logical: Fault) -> None:
        if len(logical) < self.upper_bound:
            self.logical = logical


class _BoundsMet(Exception):
    pass


class Budget(Effort):
    """An effort that also ends at a time."""

    def __init__(self, steps: float, seconds: float) -> None:
        super().__init__(min(steps, 1e300))
        self._until = time.monotonic() + seconds

    def spend(self, steps: float) -> None:
        super().spend(steps if time.monotonic() < self._until else math.inf)


def find_distance(
    model: FaultModel,
    *,
    sector: Sector | None = None,
    enumeration: FoldedEnumeration | None = None,
    steps: float = QUICK_STEPS,
    seconds: float = math.inf,
    seed: int = 0,
) -> Distance:
    """Exact where the model or its sector is graphlike, or the budget is enough to enumerate.

    Give the sector's `enumeration` to use it again afterwards.
    """
    distance = Distance()
    budget, rng = Budget(steps, seconds), np.random.default_rng(seed)
    try:
        sector = sector or find_sector(model)
        _bound(sector, enumeration or FoldedEnumeration(sector.model), distance, budget, rng)
        if not distance.exact:
            whole = project(model, np.ones(model.num_detectors, bool))
            _bound(whole, FoldedEnumeration(whole.model), distance, budget, rng)
    except Undecided:
        pass
    return distance


def _bound(
    sector: Sector,
    enumeration: FoldedEnumeration,
    distance: Distance,
    budget: Budget,
    rng: np.random.Generator,
) -> None:
    """Raises the lower bound to the sector's own distance, and offers its pure logicals."""
    model, pure = sector.model, np.flatnonzero(sector.pure >= 0)
    relaxed = Distance(lower_bound=distance.lower_bound)

    def offer(logical: Fault | None) -> None:
        if logical:
            relaxed.offer(logical)
            if (sector.pure[list(logical)] >= 0).all():
                distance.offer(tuple(sorted(sector.pure[list(logical)].tolist())))

    if len(unseen := np.flatnonzero(model.degrees == 0)):
        offer((int(unseen[sector.pure[unseen].argmax()]),))
        return
    edges = pure[model.degrees[pure] <= 2]
    for logical in _shorter_loops(model, edges, budget):
        offer(logical)
    if sector.graphlike:
        if len(edges) < model.num_atoms:
            for logical in _shorter_loops(model, np.arange(model.num_atoms), budget):
                offer(logical)
        distance.lower_bound = max(distance.lower_bound, relaxed.upper_bound)
        return

    owed, enumerated, draw_steps = 0.0, 0.0, 20 + min(len(pure), 12_000) / 15

    def draw_for(steps: float) -> None:
        nonlocal owed
        owed += steps
        while owed > 0 and len(pure) and not relaxed.exact:
            logicals = random_logicals(model, pure, rng, slack=0)
            if len(logicals):
                offer(as_fault(logicals[fault_weights(logicals).argmin()]))
            budget.spend(draw_steps)
            owed -= draw_steps
        if relaxed.exact:
            raise _BoundsMet

    def spend(faults: int) -> None:
        """Drawing gets as much effort as enumeration at first, and less as its returns fall."""
        nonlocal enumerated
        enumerated += (steps := faults / FAULTS_PER_STEP)
        budget.spend(steps)
        draw_for(steps if enumerated < QUICK_STEPS / 6 else steps / 4)

    with suppress(_BoundsMet):
        while True:
            draw_for(QUICK_STEPS / 20)
            found = next(enumeration.logicals(int(relaxed.lower_bound), spend), None)
            offer(None if found is None else as_fault(found[0]))
            relaxed.lower_bound += found is None
            if relaxed.lower_bound > min(model.num_atoms, model.num_detectors + 1):
                relaxed.lower_bound = math.inf
            distance.lower_bound = relaxed.lower_bound


def _shorter_loops(model: FaultModel, edges: NDArray[np.int64], budget: Budget) -> Iterator[Fault]:
    """Ever shorter logicals made of `edges`. The last is a shortest."""
    graph, best = EdgeGraph(model, edges), math.inf
    size = len(edges) + model.num_detectors
    chunk = max(1, 500_000 // (model.num_detectors + 1))
    for observable in graph.observables:
        cover = graph.cover(observable, np.ones(len(edges)))
        roots = cover.roots()
        for some in np.split(roots, [1, *range(2, len(roots), chunk)]):
            lengths = cover.shortest_lengths(some, best) if len(some) else ()
            if shortest := min(lengths, key=lambda pair: pair[1], default=None):
                loops = cover.loops(shortest[0])
                logical = as_fault(loops.through(np.array([loops.lengths.argmin()]))[0])
                best = len(logical)
                yield logical
            budget.spend(5 + len(some) * size / GRAPH_ENTRIES_PER_STEP)
