"""Local search from faults that got a wrong answer but are no finding."""

from functools import partial
from typing import Any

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
from qecwitness.search.units import Draw, Outcome, Strategy, Unit

_PER_WEIGHT, _WEIGHTS = 48, 12  # small pools, so that each member is varied many times


class NearMisses(Strategy):
    """Keeps the most doubtful wrong faults of each low weight, and drops or moves their atoms.

    That walks a heavy failure down into the promise, and an excused one towards an avoidable one.
    """

    name = "near misses"
    lag = 8
    time_share = 0.3
    persistence = 2  # its wrong answers are what second opinions are asked about

    def __init__(self, promise: int) -> None:
        self._promise = promise
        self._pools: dict[int, tuple[Faults, NDArray[np.float64]]] = {}

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        weights = fault_weights(outcome.wrong)
        for weight in np.unique(weights[weights > 0])[:3].tolist():
            if len(self._pools) == _WEIGHTS and weight > max(self._pools):
                break
            chosen, doubts = outcome.wrong[weights == weight], outcome.doubts[weights == weight]
            pool = np.sort(chosen[chosen >= 0].reshape(-1, weight), axis=1)
            # Part of the pool makes way each time, so that it does not settle in one place.
            kept, kept_doubts = self._pools.get(weight, (pool[:0], doubts[:0]))
            pool = np.concatenate([kept[len(kept) // 8 :], pool])
            doubts = np.append(kept_doubts[len(kept) // 8 :], doubts)
            distinct = np.unique(fault_keys(pool), return_index=True)[1]
            best = np.sort(distinct[np.argsort(doubts[distinct], kind="stable")[:_PER_WEIGHT]])
            self._pools[weight] = pool[best], doubts[best]
        self._pools = {weight: self._pools[weight] for weight in sorted(self._pools)[:_WEIGHTS]}

    def propose(self, size: int, rng: np.random.Generator) -> Draw | None:
        if not self._pools:
            return None
        weights = np.array(list(self._pools))
        odds = 1 / np.maximum(weights - self._promise, 1) ** 2
        odds /= odds.sum()
        # Decoding time grows with the weight, so heavy faults come in smaller units.
        counts = rng.multinomial(
            int(np.clip(size * (self._promise + 1) / (odds @ weights), 1, size)), odds
        )
        wanted = [(pool, n) for (pool, _), n in zip(self._pools.values(), counts, strict=True) if n]
        return Draw(int(counts.sum()), partial(_variations, wanted, self._promise))


def _variations(
    wanted: list[tuple[Faults, int]], aim: int, subject: Any, rng: np.random.Generator
) -> Faults:
    chosen = (pool[rng.integers(len(pool), size=count)] for pool, count in wanted)
    return join_faults([vary(subject.model, faults, aim, rng) for faults in chosen])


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
