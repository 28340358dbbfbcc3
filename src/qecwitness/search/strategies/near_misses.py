"""Local search from faults that got a wrong answer but are no finding."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import FaultModel, Faults, cancel_repeats, fault_weights, join_faults
from qecwitness.search.strategies.clusters import neighbours
from qecwitness.search.units import Outcome, Strategy, Unit

_PER_WEIGHT = 48
_WEIGHTS = 12


class NearMisses(Strategy):
    """Keeps the likeliest wrong faults of each low weight, and drops or moves their atoms.

    That walks a heavy failure down into the promise, and an excused one towards an avoidable one.
    `wrong` picks, from an outcome, the mask of the faults to learn from.
    """

    name = "near misses"
    lag = 8
    time_share = 0.3

    def __init__(
        self, model: FaultModel, promise: int, wrong: Callable[[Outcome], NDArray[np.bool_] | None]
    ) -> None:
        self._model, self._promise, self._wrong = model, promise, wrong
        self._pools: dict[int, Faults] = {}

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        if (mask := self._wrong(outcome)) is None:
            return
        faults = unit.faults[mask][:4000]
        weights = fault_weights(faults)
        for weight in np.unique(weights[weights > 0])[:_WEIGHTS].tolist():
            chosen = faults[weights == weight]
            new = np.sort(chosen[chosen >= 0].reshape(-1, weight), axis=1)
            # Half of the pool makes way each time, so that it does not settle on one logical.
            pool = np.concatenate([self._pools.get(weight, new[:0])[-_PER_WEIGHT // 2 :], new])
            pool = pool[np.argsort(self._model.fault_costs(pool), kind="stable")[: 2 * _PER_WEIGHT]]
            first = np.sort(np.unique(pool, axis=0, return_index=True)[1])
            self._pools[weight] = pool[first[:_PER_WEIGHT]][::-1]
        self._pools = {weight: self._pools[weight] for weight in sorted(self._pools)[:_WEIGHTS]}

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        if not self._pools:
            return None
        odds = 1 / np.maximum(np.array(list(self._pools)) - self._promise, 1) ** 2
        counts = rng.multinomial(size, odds / odds.sum())
        varied = [
            self._vary(pool[rng.integers(len(pool), size=count)], rng)
            for pool, count in zip(self._pools.values(), counts, strict=True)
            if count
        ]
        return cancel_repeats(join_faults(varied))

    def _vary(self, faults: Faults, rng: np.random.Generator) -> Faults:
        count, weight = faults.shape
        faults = rng.permuted(faults, axis=1)
        excess = max(0, weight - self._promise)
        dropped = np.minimum(np.minimum(rng.geometric(2 / (2 + excess), count), excess), weight - 1)
        dropped[rng.random(count) < 0.2] = 0
        faults[np.arange(weight) >= weight - dropped[:, None]] = -1
        for slot, odds in enumerate([np.where(dropped, 0.6, 1), np.full(count, 0.25)][:weight]):
            moved = rng.random(count) < odds
            beside = faults[
                np.arange(count), rng.integers(weight - dropped) * (rng.random(count) < 0.3)
            ]
            faults[moved, slot] = neighbours(self._model, beside[moved], rng)
        return faults
