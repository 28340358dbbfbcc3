"""Local search from faults that got a wrong answer but are no finding."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import (
    FaultModel,
    Faults,
    cancel_repeats,
    fault_keys,
    fault_weights,
    join_faults,
)
from qecwitness.search.strategies.clusters import neighbours
from qecwitness.search.units import Outcome, Strategy, Unit

Mask = Callable[[Outcome], NDArray[np.bool_] | None]
"""Picks some of a unit's faults by its outcome; None if it has no answers."""

Doubt = Callable[[Faults], NDArray[np.float64]]
"""Scores faults that got wrong answers: the lower, the likelier that it was needless."""

_READ_PER_UNIT = 300
_PER_WEIGHT = 48
_WEIGHTS = 12


class NearMisses(Strategy):
    """Keeps the most doubtful wrong faults of each low weight, and drops or moves their atoms.

    That walks a heavy failure down into the promise, and an excused one towards an avoidable one.
    """

    name = "near misses"
    lag = 8
    time_share = 0.3

    def __init__(self, model: FaultModel, promise: int, wrong: Mask, doubt: Doubt) -> None:
        self._model, self._promise, self._wrong, self._doubt = model, promise, wrong, doubt
        self._pools: dict[int, Faults] = {}

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        if (mask := self._wrong(outcome)) is None:
            return
        faults = unit.faults[mask][:_READ_PER_UNIT]
        weights = fault_weights(faults)
        for weight in np.unique(weights[weights > 0])[:3].tolist():
            if len(self._pools) == _WEIGHTS and weight > max(self._pools):
                break
            chosen = faults[weights == weight]
            new = np.sort(chosen[chosen >= 0].reshape(-1, weight), axis=1)
            # Part of the pool makes way each time, so that it does not settle in one place.
            kept = self._pools.get(weight, new[:0])
            pool = np.concatenate([kept[len(kept) // 8 :], new])
            pool = pool[np.sort(np.unique(fault_keys(pool), return_index=True)[1])]
            score = self._doubt if weight <= 2 * self._promise + 2 else self._model.fault_costs
            best = np.argsort(score(pool), kind="stable")[:_PER_WEIGHT]
            self._pools[weight] = pool[np.sort(best)]
        self._pools = {weight: self._pools[weight] for weight in sorted(self._pools)[:_WEIGHTS]}

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        if not self._pools:
            return None
        weights = np.array(list(self._pools))
        odds = 1 / np.maximum(weights - self._promise, 1) ** 2
        odds /= odds.sum()
        # Decoding time grows with the weight, so heavy faults come in smaller units.
        counts = rng.multinomial(
            int(np.clip(size * (self._promise + 1) / (odds @ weights), 1, size)), odds
        )
        varied = [
            vary(self._model, pool[rng.integers(len(pool), size=count)], self._promise, rng)
            for pool, count in zip(self._pools.values(), counts, strict=True)
            if count
        ]
        return join_faults(varied)


def vary(model: FaultModel, faults: Faults, aim: int, rng: np.random.Generator) -> Faults:
    """Drops atoms of unpadded faults, though not to below the weight `aim`, and moves others."""
    count, weight = faults.shape
    faults = rng.permuted(faults, axis=1)
    excess = max(0, weight - aim)
    dropped = np.minimum(rng.geometric(2 / (2 + excess), count), excess)
    dropped[rng.random(count) < 0.2] = 0
    faults[np.arange(weight) >= weight - dropped[:, None]] = -1
    for slot, odds in enumerate([np.where(dropped, 0.6, 1), np.full(count, 0.25)][:weight]):
        moved = (rng.random(count) < odds) & (faults[:, slot] >= 0)
        beside = np.where(rng.random(count) < 0.3, rng.integers(weight - dropped), slot)
        faults[moved, slot] = neighbours(model, faults[np.arange(count), beside][moved], rng)
    return cancel_repeats(faults)
