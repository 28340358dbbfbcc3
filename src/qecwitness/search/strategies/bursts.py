"""Dense local bursts, for bugs that need several neighbouring faults at once."""

from functools import partial
from typing import Any

import numpy as np

from qecwitness.model.faults import FaultModel, Faults, fault_weights, join_faults, pad_faults
from qecwitness.search.strategies.clusters import random_entries
from qecwitness.search.strategies.near_misses import vary
from qecwitness.search.units import Draw, Steps, Strategy

_TRIES = 128  # atoms offered to a burst, after which most detectors near its centre have fired
_MOST_ATOMS = 20  # where a few hops reach a whole code, a heavier burst would only be noise
_AT_ONCE = 2048  # bursts, which leaves most of a full unit for what they show
_VARIATIONS = 192  # of a wrong burst in one step; about one in a hundred merges two atoms
_WALKS = 4  # at once; a decoder that fails many bursts fairly must not hold up the rest


class Bursts(Strategy):
    """Tries many clusters in each shot, and walks wrong answers down into the promise."""

    name = "bursts"
    time_share = 0.4

    def __init__(self, promise: int) -> None:
        # Up to weight 2 the clusters do as well, and most bursts would hold a logical.
        self.exhausted = promise < 3

    def propose(self, size: int, rng: np.random.Generator) -> Draw:
        return Draw(size, partial(_steps, size))


def _steps(left: int, subject: Any, rng: np.random.Generator) -> Steps:
    inside = False
    while left and not inside:
        bursts = draw_bursts(min(left, _AT_ONCE), subject, rng)
        left -= len(bursts)
        walks = [row[row >= 0] for row in bursts[(yield bursts)][:_WALKS]]
        while (walks := [walk for walk in walks if len(walk) > 1]) and left >= _VARIATIONS:
            each = min(left // len(walks), _VARIATIONS * _WALKS // len(walks))
            lighter = join_faults([_lighter(walk, each, subject.model, rng) for walk in walks])
            left -= len(lighter)
            weights = np.where((yield lighter), fault_weights(lighter), _MOST_ATOMS)
            best = weights.reshape(-1, each).argmin(axis=1) + each * np.arange(len(walks))
            walks = [
                lighter[row][lighter[row] >= 0]
                for row, walk in zip(best, walks, strict=True)
                if weights[row] < len(walk)
            ]
            inside |= weights.min() <= subject.promise


def _lighter(fault: Faults, count: int, model: FaultModel, rng: np.random.Generator) -> Faults:
    """Drops atoms. Moving one too can merge two into one that lights what both were needed for."""
    return vary(model, np.tile(fault, (count, 1)), len(fault) // 3, rng)


def draw_bursts(size: int, subject: Any, rng: np.random.Generator) -> Faults:
    """Atoms within two or three hops of a random detector, no two of which share a detector.

    Atoms that could cancel would light under half of the detectors there, and so seldom all that
    a bug needs.
    """
    model = subject.model
    near = np.tile(rng.integers(max(1, model.num_detectors), size=size), (_TRIES, 1))
    for columns in (slice(None), slice(size // 3, None)):
        atoms = random_entries(model.touching, near[:, columns].ravel(), rng)
        near[:, columns] = random_entries(model.detectors, atoms, rng).reshape(_TRIES, -1)
    offers = random_entries(model.touching, near.ravel(), rng).reshape(_TRIES, size)
    lit, shots = np.zeros((size, model.num_detectors + 1), bool), np.arange(size)[:, None]
    for offer in offers:
        detectors = model.detector_table[offer]
        offer[lit[shots, detectors].any(axis=1)] = -1
        lit[shots[offer >= 0], detectors[offer >= 0]] = True
        lit[:, -1] = False  # the padding
    taken = (offers >= 0) & (np.cumsum(offers >= 0, axis=0) <= _MOST_ATOMS)
    return pad_faults(offers.T[taken.T], taken.sum(axis=0))
