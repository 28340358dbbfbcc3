"""Gives each detector a round and a place, and finds cuts parallel to each observable."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components, dijkstra

from qecwitness.gym.bits import from_ints, unpack
from qecwitness.gym.levels import Level
from qecwitness.model.faults import FaultModel

_LEAST_ROUNDS = 4  # each round is a pass through the layers, so empty ones give a flat model depth
_MOST_SLOTS_PER_DETECTOR = 4  # coordinates that leave a grid emptier say nothing of places
_STRIDES_TRIED = 8

_Labels = Sequence[tuple[float, Hashable]]


class Layout(NamedTuple):
    """Each detector's round and place, counted from 0. No two detectors share both."""

    rounds: NDArray[np.intp]
    places: NDArray[np.intp]

    @property
    def num_rounds(self) -> int:
        return max(_LEAST_ROUNDS, int(self.rounds.max()) + 1)

    @property
    def num_places(self) -> int:
        return int(self.places.max()) + 1

    @property
    def errors_per_round(self) -> int:
        """How many of each round's errors a model is asked about: a surface code's edges fit."""
        return 5 * self.num_places


def layout_of(level: Level) -> Layout:
    """From the first labelling that fills its grid well. The last always does."""
    layouts = map(_on_grid, _labellings(level))
    most = _MOST_SLOTS_PER_DETECTOR * level.num_detectors
    return next(each for each in layouts if (each.rounds.max() + 1) * each.num_places <= most)


def _labellings(level: Level) -> Iterator[_Labels]:
    """A time and a place for each detector: by its coordinates, its check, or its number."""
    coordinates = [at for _, at in sorted(level.target.dem.get_detector_coordinates().items())]
    if (shortest := min(map(len, coordinates))) > 1:
        time = min(2, shortest - 1)  # Stim's convention: the third, or the second of two
        yield [(at[time], (*at[:time], *at[time + 1 :])) for at in coordinates]
        yield [(at[time], tuple(at[:time])) for at in coordinates]
    if level.geometry:
        yield [(each.round or np.inf, each.check) for each in level.geometry.detectors]
    stride = _stride(level.target.model)
    yield [divmod(detector, stride) for detector in range(level.num_detectors)]


def _on_grid(labels: _Labels) -> Layout:
    seen: Counter[Hashable] = Counter()
    numbers: dict[Hashable, int] = {}
    places = []
    for label in labels:
        seen[label] += 1
        places.append(numbers.setdefault((label[1], seen[label]), len(numbers)))
    rounds = np.unique([time for time, _ in labels], return_inverse=True)[1]
    return Layout(rounds, np.array(places))


def _stride(model: FaultModel) -> int:
    """The detectors in a round: the shift that takes most atoms to atoms, else all of them."""
    atoms = {tuple(row[row >= 0].tolist()) for row in model.detector_table}
    gaps = Counter(later - earlier for atom in atoms for earlier, later in combinations(atom, 2))

    def repeated(shift: int) -> int:
        return sum(tuple(detector + shift for detector in atom) in atoms for atom in atoms)

    best = max((shift for shift, _ in gaps.most_common(_STRIDES_TRIED)), key=repeated, default=0)
    return best if best and 4 * repeated(best) > len(atoms) else model.num_detectors


def with_classes(model: FaultModel, level: Level) -> FaultModel:
    """The same atoms, with what an answer must flip in place of their observables.

    A frame acts on the final readout, and an observable may take in earlier results too.
    """
    events, flips = (
        np.packbits(matrix.toarray(), axis=1, bitorder="little")
        for matrix in (model.detectors, model.observables)
    )
    return replace(model, observables=sp.csr_array(classes_of(level, events, flips)))


def classes_of(
    level: Level, events: NDArray[np.uint8], flips: NDArray[np.uint8]
) -> NDArray[np.uint8]:
    """Shape (shots, observables): what an answer must flip to stand for these packed flips."""
    unflipped = level.effects.flips(events, [0] * len(events))
    return unpack(flips ^ unflipped, level.num_observables)


def check_sets(level: Level) -> list[list[int]]:
    """The detectors of each check that a frame must satisfy."""
    masks = [check.detectors for check in level.readout.checks] if level.readout else []
    rows = unpack(from_ints(masks, level.num_detectors), level.num_detectors)
    return [np.flatnonzero(row).tolist() for row in rows]


def cuts(parts: FaultModel, layout: Layout) -> list[list[int]]:
    """Sets of places: those at, and those within, each number of steps from an observable.

    An observable flips when the events behind a cut and the errors across it differ in parity. So
    whichever cut is quiet tells the class.
    """
    count = layout.num_places
    atoms = [atom for atom in map(parts.atom, range(parts.num_atoms)) if atom.detectors]
    alone = {atom.detectors[0]: set(atom.observables) for atom in atoms if not atom.detectors[1:]}
    links, starts = np.zeros((count, count), bool), np.zeros((parts.num_observables, count), bool)
    for detectors, observables in atoms:
        places = layout.places[list(detectors)]
        if len(detectors) > 1 and all(detector in alone for detector in detectors):
            # Errors on the boundary add up to it, so it may join the two bases, as a Y error does.
            flips = Counter(index for detector in detectors for index in alone[detector])
            if {index for index, times in flips.items() if times % 2} == set(observables):
                continue
        if len(detectors) <= 2:
            starts[np.ix_(np.array(observables, int), places)] = True
            links[places[0], places[-1]] |= not observables
    sides, found = connected_components(links, directed=False)[1], []
    for start in starts[starts.any(axis=1)]:
        steps = dijkstra(links, False, np.flatnonzero(start), unweighted=True, min_only=True)
        for side in np.unique(sides[start]):
            on_side = np.where(sides == side, steps, np.inf)
            for step in np.unique(on_side[np.isfinite(on_side)]):
                found += [on_side <= step, on_side == step]
    distinct = dict.fromkeys(tuple(np.flatnonzero(cut).tolist()) for cut in found)
    return [list(cut) for cut in distinct if len(cut) > 1]
