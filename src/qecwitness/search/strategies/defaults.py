"""The strategies of a default run."""

from collections.abc import Sequence

import numpy as np

from qecwitness.model.faults import FaultModel, Faults
from qecwitness.reference.sector import Sector
from qecwitness.search.strategies.clusters import Clusters
from qecwitness.search.strategies.exhaustive import Exhaustive
from qecwitness.search.strategies.logicals import LogicalParts
from qecwitness.search.strategies.near_misses import Doubt, Mask, NearMisses
from qecwitness.search.strategies.sampled import Sampled
from qecwitness.search.units import Outcome, Strategy, Unit

NOISE_SCALES = (1, 10, 30)

_UNIT_BYTES = 8 << 20


def default_strategies(
    model: FaultModel,
    sector: Sector,
    *,
    promise: int,
    margin: float,
    wrong: Mask,
    doubt: Doubt | None = None,
    erasures: Sequence[Strategy] | None = None,
) -> list[Strategy]:
    weight = max(1, min(promise, model.num_atoms))
    exhaustive = Exhaustive(model.num_atoms, promise)
    aimed: list[Strategy] = [
        *([LogicalParts(model, sector, weight, margin)] if erasures is None else []),
        Clusters(model, weight),
        NearMisses(model, weight, wrong, doubt or model.fault_costs),
    ]
    sampled = [Sampled(model, scale, weight) for scale in NOISE_SCALES]
    return [
        exhaustive,
        *(_UntilCovered(s, exhaustive, weight) for s in aimed),
        *(erasures or ()),
        *sampled,
    ]


def largest_unit(model: FaultModel) -> int:
    """Keeps the syndromes of a unit to a few megabytes."""
    return int(np.clip(_UNIT_BYTES // (model.num_detectors // 8 + 1) // 4, 16, 4096))


class _UntilCovered(Strategy):
    """An aimed strategy, which stands back as the exhaustive one overtakes it."""

    def __init__(self, inner: Strategy, exhaustive: Exhaustive, promise: int) -> None:
        self._inner, self._exhaustive, self._promise = inner, exhaustive, promise
        self.name, self.share, self.lag = inner.name, inner.share, inner.lag
        self.time_share = inner.time_share

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        self._inner.learn(unit, outcome)

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        if not self._exhaustive.past_the_empty_fault:  # single atoms first: they are quickest
            return None
        covered = self._exhaustive.completed_weight or 0
        if covered > self._promise or self._exhaustive.exhausted:
            self.exhausted = True
            return None
        faults = self._inner.propose(size, rng)
        self.share = self._inner.share / (2 if covered == self._promise else 1)
        self.exhausted = self._inner.exhausted
        return faults
