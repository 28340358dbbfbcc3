"""Fresh shots from Stim, as they come or selected to be worth learning from."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import stim

from qecwitness.errors import InputError
from qecwitness.gym.levels import Level
from qecwitness.gym.options import (
    DISTRIBUTIONS,
    Distribution,
    EpisodeOptions,
    check_seed,
    require_one_of,
)
from qecwitness.gym.rewards import Score
from qecwitness.model.faults import Packed

NATURAL_SHARE = 0.1  # so that every syndrome can come up, and `none` still earns little
"""Of training episodes. The rest have a non-zero net syndrome, half in PyMatching's class 0."""

_LARGEST_DRAW_BITS = 1 << 22  # bounds the memory of one draw
_STIM_BATCH = 256  # Stim simulates this many shots for the price of one
# Sampling this many bits, or decoding this many shots, is one unit of effort.
_PATIENCE_BITS = 1 << 26
_PATIENCE_DECODES = 1 << 14


class Shots(NamedTuple):
    """Packed detection events, the observable flips that happened, and `matched_flips`."""

    events: Packed
    flips: Packed
    matched: Packed


class Sampler:
    """An endless stream of independent shots. Without a seed, the system's entropy seeds it."""

    def __init__(
        self,
        level: Level,
        distribution: Distribution = EpisodeOptions.distribution,
        seed: int | None = None,
    ) -> None:
        require_one_of(DISTRIBUTIONS, "distribution", distribution)
        check_seed(seed)
        self.level, self._distribution = level, distribution
        self._random = np.random.default_rng(seed)
        source, stim_seed = level.simulated, int(self._random.integers(1 << 63))
        if isinstance(source, stim.Circuit):
            sample = source.compile_detector_sampler(seed=stim_seed).sample
            self._sample = partial(sample, bit_packed=True, separate_observables=True)
        else:
            self._sample = partial(source.compile_sampler(seed=stim_seed).sample, bit_packed=True)
        self._split = (level.num_detectors + 7) // 8
        self._width = self._split + 2 * ((level.num_observables + 7) // 8)
        # Rows of events, flips and PyMatching's flips, waiting by whether it predicts a flip.
        self._spare = [np.empty((0, self._width), np.uint8)] * 2
        self._drawn, self._found = 0, [0, 0]

    def take(self, count: int) -> Shots:
        if self._distribution == "natural":
            events, flips = self._draw(count)
            return Shots(events, flips, self.level.matched_flips(events))
        # Each episode's kind is drawn on its own: a fixed quota could be counted like cards.
        chance = self._random.random(count)
        natural = chance < NATURAL_SHARE
        flipping = chance >= (1 + NATURAL_SHARE) / 2
        rows = np.empty((count, self._width), np.uint8)
        rows[natural] = self._rows(*self._draw(int(natural.sum())))
        for kind, places in [(1, flipping), (0, ~natural & ~flipping)]:
            rows[places] = self._selected(kind, int(places.sum()))
        columns = np.split(rows, [self._split, (self._split + self._width) // 2], axis=1)
        return Shots(*map(np.ascontiguousarray, columns))

    def _draw(self, count: int) -> tuple[Packed, Packed]:
        events, flips, *_ = self._sample(count)
        return events, flips

    def _rows(self, events: Packed, flips: Packed) -> Packed:
        return np.hstack([events, flips, self.level.matched_flips(events)])

    def _selected(self, kind: int, count: int) -> Packed:
        """Rejection sampling that looks only at the events, so each keeps its true posterior."""
        found: list[list[Packed]] = [[rows] for rows in self._spare]
        missing = count - len(self._spare[kind])
        while missing > 0:
            if self._is_hopeless(kind):
                # Where nearly every shot flips something, no constant answer gains from that.
                return self._rows(*self._draw(count))
            expected = missing * (self._drawn + 1) // (self._found[kind] + 1)
            size = min(expected + _STIM_BATCH, _LARGEST_DRAW_BITS // self.level.num_detectors)
            events, flips = self._draw(size)
            odd = np.flatnonzero(self.level.effects.net_syndromes(events).any(axis=1))
            rows = self._rows(events[odd], flips[odd])
            flipping = rows[:, (self._split + self._width) // 2 :].any(axis=1)
            self._drawn += size
            for each, chosen in enumerate([rows[~flipping], rows[flipping]]):
                found[each].append(chosen)
                self._found[each] += len(chosen)
            missing -= len(found[kind][-1])
        pools = [np.concatenate(parts) for parts in found]
        taken, pools[kind] = pools[kind][:count], pools[kind][count:]
        self._spare = [pool[: 2 * count + _STIM_BATCH].copy() for pool in pools]
        return taken

    def _is_hopeless(self, kind: int) -> bool:
        effort = self._drawn * self.level.num_detectors / _PATIENCE_BITS
        effort += sum(self._found) / _PATIENCE_DECODES
        # One unit of effort, a fraction of a second, must bring about 30 episodes.
        hopeless = effort > 1 + self._found[kind] / 30
        if hopeless and (kind or self.level.num_observables == 1):
            raise InputError(
                f"{self.level.name} cannot be balanced: {self._found[kind]} of {self._drawn:,} "
                f"shots had a net syndrome that points to {('no', 'a')[kind]} logical flip. "
                "Change p to train on it; only natural episodes need no balance."
            )
        return hopeless


def score_shots(level: Level, shots: Shots, texts: Sequence[str]) -> list[Score]:
    """Scores one answer per shot, for callers that keep the shots themselves."""
    if len(texts) != len(shots.events):
        raise InputError(f"{len(texts)} answers for {len(shots.events)} shots. Give one for each.")
    actual = level.effects.of_shots(shots.events, shots.flips)
    matched = level.effects.of_shots(shots.events, shots.matched)
    return list(map(level.scorer.score, texts, actual, matched))
