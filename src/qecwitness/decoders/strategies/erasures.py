"""Erasures along a logical operator, where a decoder has to read the heralds to be right."""

from functools import partial
from typing import Any

import numpy as np

from qecwitness.model.faults import Faults, cancel_repeats
from qecwitness.reference.sector import Sector
from qecwitness.search.strategies.logicals import LogicalParts
from qecwitness.search.units import Draw


class Erasures(LogicalParts):
    """Takes parts of logicals in the model of `Differences`, and makes real faults of them."""

    share = 2.0

    def __init__(self, sector: Sector, weight: int, margin: float) -> None:
        super().__init__(sector, weight, margin)
        self.name = f"up to {weight} erasures"

    def propose(self, size: int, rng: np.random.Generator) -> Draw | None:
        parts = super().propose(size, rng)
        return parts and Draw(parts.size, partial(_erased, parts))


def _erased(draw: Draw, subject: Any, rng: np.random.Generator) -> Faults:
    parts, differences = draw.make(subject, rng), subject.stim_target.differences
    erased_share = rng.uniform(-0.5, 2, (len(parts), 1))  # half all erased, a fifth none
    chosen = np.where(rng.random(parts.shape) < erased_share, parts, differences.twins[parts])
    pairs = np.where(parts[..., None] >= 0, differences.pairs[chosen], -1)
    second = (pairs[..., 1] >= 0) & (rng.random(parts.shape) < 0.5)
    faults = np.where(second, pairs[..., 1], pairs[..., 0])
    for column in reversed(range(faults.shape[1])):
        faults[~subject.promised(faults), column] = -1
    return cancel_repeats(faults)
