"""The likeliest explanations of a syndrome, class by class, by A* over unexplained detectors."""

import heapq
import itertools
import math
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.dem import Decomposition
from qecwitness.model.faults import FaultModel, Packed, set_bits
from qecwitness.model.sparse import gather_rows, row_indices
from qecwitness.reference.matching import ClassBound, MatchingBound, background, relaxations

_TOLERANCE = 1e-9  # rounding in a sum of costs


class Undecided(Exception):
    """The effort ran out before the question was settled."""


class Effort:
    """An allowance of work. It counts steps, not time, so that verdicts are reproducible.

    A step takes some tens of microseconds.
    """

    def __init__(self, steps: float) -> None:
        self.left = steps

    def spend(self, steps: float) -> None:
        self.left -= steps
        if self.left < 0:
            raise Undecided


class Explanation(NamedTuple):
    """The cheapest fault of a class. Bit k of `flips` is observable k.

    `cost` is measured from the likeliest fault of all, so it is never negative.
    """

    cost: float
    flips: int


def as_class(flips: Packed) -> int:
    """One packed row of observable flips as an integer."""
    return int.from_bytes(flips.tobytes(), "little")


class Likeliest:
    """Exact minimum-cost explanations, for any model, as far as the effort reaches.

    Every explanation holds an atom that touches a given unexplained detector, so branching on
    those atoms misses none. Once nothing is unexplained, only a logical operator can change the
    class, and each of those holds an atom that flips an observable.
    """

    def __init__(
        self,
        model: FaultModel,
        decomposition: Decomposition | None = None,
        costs: NDArray[np.float64] | None = None,
    ) -> None:
        """A matchable `decomposition` gives far tighter bounds. `costs` replace the model's."""
        self._model = model
        self._costs = np.abs(model.costs) if costs is None else costs
        self._relaxations = relaxations(decomposition, self._costs) if decomposition else []
        self._class_bounds = lru_cache(16)(self._build_class_bounds)
        # Parts that flip only observables are in no relaxation, and would change a class unseen.
        self._unseen_parts = decomposition is None or not decomposition.parts.degrees.all()
        self._syndrome, flips = background(model)
        self._flips = as_class(flips)
        self._flippers = np.flatnonzero(np.diff(model.observables.indptr))
        self._choices = np.diff(model.touching.indptr)
        # Each detector's least share of an atom's cost: summed, a bound that needs no search.
        self._shares = np.full(model.num_detectors, np.inf)
        per_detector = self._costs / np.maximum(model.degrees, 1)
        np.minimum.at(self._shares, model.detectors.indices, np.repeat(per_detector, model.degrees))
        self._atom_shares = model.detectors @ np.where(self._choices > 0, self._shares, 0)

    def leaders(
        self,
        syndrome: Packed,
        *,
        margin: float,
        effort: Effort,
        among: Collection[int] | None = None,
        limit: float = math.inf,
        observable: int | None = None,
    ) -> list[Explanation]:
        """The cheapest class, then the runner-up if it costs less than `margin` more.

        Only classes in `among` count, if it is given. The list is empty if none costs `limit` or
        less. `observable` names one on which all of `among` agree, to prune by. Raises
        `Undecided` when the effort runs out.
        """
        leaders: list[Explanation] = []
        cap = limit + margin
        tick = itertools.count()
        start = frozenset(set_bits(syndrome ^ self._syndrome))
        # (bound, -cost, tie-break, unexplained and class before the atom, atom or -1, refined)
        heap = [(0.0, -0.0, next(tick), start, self._flips, -1, False)]
        seen: dict[tuple[frozenset[int], int], float] = {}
        while heap and heap[0][0] < cap - _TOLERANCE + (0 if leaders else 2 * _TOLERANCE):
            bound, negated, _, left, flips, atom, refined = heapq.heappop(heap)
            cost = -negated
            if atom >= 0:
                symptom = self._model.atom(atom)
                left = left.symmetric_difference(symptom.detectors)
                flips ^= sum(1 << observable for observable in symptom.observables)
            if seen.get((left, flips), math.inf) <= cost + _TOLERANCE:
                effort.spend(0.1)
                continue
            detectors = np.fromiter(left, np.int32, len(left))
            if left and not refined:
                effort.spend(1)
                tighter = cost + self._cover_bound(detectors)
                if tighter > bound + _TOLERANCE:
                    heapq.heappush(heap, (tighter, negated, next(tick), left, flips, -1, True))
                    continue
            seen[left, flips] = cost
            if not left and (among is None or flips in among):
                if leaders and flips != leaders[0].flips:
                    return [*leaders, Explanation(cost, flips)]
                if not leaders:
                    if cost > limit + _TOLERANCE:
                        return []
                    leaders, cap = [Explanation(cost, flips)], cost + margin
                    if not margin:
                        break
            owed = None
            if among and observable is not None:
                owed = observable, (flips ^ next(iter(among))) >> observable & 1
            atoms, estimates = self._branches(detectors, cap - cost + _TOLERANCE, owed, effort)
            for child, step, estimate in zip(
                atoms.tolist(), self._costs[atoms].tolist(), estimates.tolist(), strict=True
            ):
                total = max(bound, cost + estimate)
                heapq.heappush(heap, (total, negated - step, next(tick), left, flips, child, False))
        return leaders

    def cheapest(
        self, syndrome: Packed, flips: int, observable: int, limit: float, effort: Effort
    ) -> float:
        """The least cost of one class, or infinity if that is over `limit`.

        The search is quickest if `observable` tells the class from its likelier rivals.
        """
        effort.spend(2)
        if self.rules_out(syndrome, observable, flips, limit + _TOLERANCE):
            return math.inf
        found = self.leaders(
            syndrome, margin=0, effort=effort, among=(flips,), limit=limit, observable=observable
        )
        return found[0].cost if found else math.inf

    def rules_out(self, syndrome: Packed, observable: int, flips: int, limit: float) -> bool:
        """Quickly proves that classes that agree with `flips` on `observable` cost over `limit`."""
        flipped = np.array([(flips ^ self._flips) >> observable & 1])
        syndromes = (syndrome ^ self._syndrome)[None]
        return any(bound(syndromes, flipped)[0] > limit for bound in self._class_bounds(observable))

    def _build_class_bounds(self, observable: int) -> list[ClassBound]:
        """Every other relaxation holds the observables. The whole one most often suffices."""
        usable = [] if self._unseen_parts else self._relaxations[::-2]
        return [ClassBound(relaxation, observable) for relaxation in usable]

    @cached_property
    def _bounds(self) -> list[MatchingBound]:
        return [MatchingBound(r.detectors, r.edges, r.weights) for r in self._relaxations]

    def cost_of(self, fault: Sequence[int]) -> float:
        """On the scale of `Explanation.cost`."""
        costs = self._model.costs
        return float(costs[list(fault)].sum() - np.minimum(costs, 0).sum())

    def _cover_bound(self, detectors: NDArray[np.int32]) -> float:
        """Shares each atom's cost among the unexplained detectors that it touches."""
        counts = self._choices[detectors]
        if not counts.all():
            return math.inf
        _, atoms = gather_rows(self._model.touching, detectors)
        _, which, touched = np.unique(atoms, return_inverse=True, return_counts=True)
        shares = self._costs[atoms] / touched[which]
        return float(np.minimum.reduceat(shares, np.cumsum(counts) - counts).sum())

    def _branches(
        self,
        detectors: NDArray[np.int32],
        room: float,
        owed: tuple[int, int] | None,
        effort: Effort,
    ) -> tuple[NDArray[np.integer], NDArray[np.float64]]:
        """The atoms worth adding, each with a bound on its own cost plus all that must follow.

        `owed` is an observable, with whether the remaining atoms have to flip it.
        """
        model = self._model
        atoms: NDArray[np.integer] = self._flippers
        if len(detectors):
            atoms = row_indices(model.touching, detectors[self._choices[detectors].argmin()])
        effort.spend(2 + len(atoms) / 200)
        owners, touched = gather_rows(model.detectors, atoms)
        lit = np.zeros(model.num_detectors, bool)
        lit[detectors] = True
        cleared = np.bincount(owners, self._shares[touched] * lit[touched], minlength=len(atoms))
        rest = self._shares[detectors].sum() + self._atom_shares[atoms] - 2 * cleared
        estimates = self._costs[atoms] + np.maximum(rest, 0)
        atoms, estimates = atoms[estimates <= room], estimates[estimates <= room]
        if self._relaxations and len(atoms):
            effort.spend(len(atoms) * (1 + len(detectors)) / 60)
            singles, none = atoms.astype(np.int32)[:, None], np.zeros((1, 0), np.int32)
            syndromes = model.syndromes(singles) ^ model.syndromes(none)
            syndromes ^= np.packbits(lit, bitorder="little")
            rest = np.zeros(len(atoms))
            if owed:
                observable, flipped = owed
                bits = (model.flips(singles) ^ model.flips(none))[:, observable // 8]
                for class_bound in self._class_bounds(observable):
                    still_owed = (bits >> observable % 8 & 1) ^ flipped
                    rest = np.maximum(rest, class_bound(syndromes, still_owed))
            for bound in self._bounds:
                kept = self._costs[atoms] + rest <= room
                rest[kept] = np.maximum(rest[kept], bound(syndromes[kept]))
            estimates = np.maximum(estimates, self._costs[atoms] + rest)
        return atoms[estimates <= room], estimates[estimates <= room]
