"""Population annealing, for any model: failing faults are carried down a ladder of noise levels.

At the top, failures are common enough to count. Each step down reweights the population by its
number of hits, and moves each member while it keeps failing. The product of the mean weights is
an unbiased estimate, and independent populations give its error.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import FaultModel, Faults, fault_weights
from qecwitness.rates.hits import Hits, trimmed
from qecwitness.search.strategies.clusters import neighbours

_STEP = 0.5  # the spread of the log weights in one step, which keeps four fifths of a population
_SWEEPS = 2  # of both moves at each step
_CORE_VARIANCE = 2  # about that of the number of hits which a failure needs

Fails = Callable[[Faults], NDArray[np.bool_]]


def anneal(
    model: FaultModel, hits: Hits, fails: Fails, top: float, size: int, rng: np.random.Generator
) -> tuple[float, Faults]:
    """The chance of failure, and failing hits. It starts at `top` times the noise."""
    population = hits.sample(2 * size, rng, top)
    failing = fails(population)
    population, chance, factor = population[failing], float(failing.mean()), top
    while chance and factor > 1:
        lower = max(1, factor * math.exp(-_STEP / math.sqrt(hits.mean * factor + _CORE_VARIANCE)))
        logs = fault_weights(population) * math.log(lower / factor) + (factor - lower) * hits.mean
        weights, factor = np.exp(logs), lower
        chance *= float(weights.mean())
        marks = (rng.random() + np.arange(size)) / size * weights.sum()
        population = population[np.searchsorted(np.cumsum(weights)[:-1], marks)]
        for _ in range(_SWEEPS):
            population = _accept(population, _refreshed(population, hits, factor, rng), fails)
            population = _accept(population, _swapped(population, model, hits, rng), fails)
    return chance, population


def _refreshed(population: Faults, hits: Hits, factor: float, rng: np.random.Generator) -> Faults:
    """Draws a random part of the noise anew, which leaves its distribution as it is."""
    part = rng.uniform(0.03, 0.3, len(population))
    kept = np.where(rng.random(population.shape) < part[:, None], -1, population)
    return np.hstack([kept, hits.sample(len(population), rng, factor * part)]).astype(np.int32)


def _swapped(population: Faults, model: FaultModel, hits: Hits, rng: np.random.Generator) -> Faults:
    """Moves one hit to a neighbouring atom, by Metropolis's rule. The padding has to be last."""
    counts, moved = fault_weights(population), population.copy()
    rows = np.flatnonzero(counts)
    slots = rng.integers(counts[rows])
    old = population[rows, slots]
    new = neighbours(model, old, rng)
    # An atom with more detectors proposes each neighbour less often.
    odds = hits.rates[new] * model.degrees[old], hits.rates[old] * model.degrees[new]
    taken = (new >= 0) & (rng.random(len(rows)) * odds[1] < odds[0])
    moved[rows[taken], slots[taken]] = new[taken]
    return moved


def _accept(population: Faults, proposed: Faults, fails: Fails) -> Faults:
    old = np.pad(
        population, ((0, 0), (0, proposed.shape[1] - population.shape[1])), constant_values=-1
    )
    changed = np.flatnonzero((old != proposed).any(axis=1))
    accepted = changed[fails(proposed[changed])]
    old[accepted] = proposed[accepted]
    return trimmed(old)
