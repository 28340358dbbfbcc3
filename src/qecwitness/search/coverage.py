"""Which of the behaviours that legal faults can reach have been replayed."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import (
    FaultModel,
    Faults,
    Packed,
    combinations,
    fault_weights,
    join_faults,
    pad_faults,
)
from qecwitness.model.sparse import gather_rows, reduce_rows, xor_hashes

# Transitions are counted by listing faults: all single ones, and heavier ones up to this many.
_MOST_LISTED = 600_000

Keys = NDArray[np.uint64]


class Coverage:
    """Obligations in layers, each counted against those that a fault up to `max_weight` can meet.

    - measurement outcome: (check, 0 or 1).
    - stabilizer condition: (check, how many atoms of the fault touch it).
    - pair mask: the conditions in which exactly two atoms cancel.
    - transitions: syndrome to decision, condition to decision and decision to recovery.

    Args:
        corrections: a decision is a correction up to stabilizers, as in a pipeline, and not only a
            logical class. Its recovery is then credited by `add(..., recovered=...)`.
    """

    def __init__(self, model: FaultModel, max_weight: int, *, corrections: bool = False) -> None:
        self._model, self._corrections = model, corrections
        self._max_weight = min(max_weight, model.num_atoms)
        self._most = np.minimum(np.diff(model.touching.indptr), self._max_weight)
        # The condition (check, count) is entry `_first[check] + count` of `_met`.
        self._first = np.cumsum(self._most + 1) - self._most - 1
        conditions = int((self._most + 1).sum())
        self._checks = np.repeat(np.arange(model.num_detectors), self._most + 1)
        self._counts = np.arange(conditions) - self._first[self._checks]
        self._useful_from = np.zeros(model.num_atoms + 1, np.int32)
        self._signatures = np.zeros(model.num_atoms + 1, np.uint64)

        self._starts = [0, 1]  # Faults of weight w are ranked from `_starts[w]` on.
        for weight in range(1, self._max_weight + 1):
            end = self._starts[-1] + math.comb(model.num_atoms, weight)
            if weight > 1 and end > _MOST_LISTED:
                break
            self._starts.append(end)
        self._listed_weight = len(self._starts) - 2
        self.met, self._reported = np.zeros((2, conditions + 3 * self._starts[-1]), bool)
        self._met = self.met[:conditions]
        self._decided, self._right, self._recovered = self.met[conditions:].reshape(3, -1)
        self._refresh_filter()

    def add(
        self,
        faults: Faults,
        decisions: Packed | None,
        *,
        decided: NDArray[np.bool_] | None = None,
        recovered: NDArray[np.bool_] | None = None,
    ) -> None:
        """Credits faults that were replayed.

        Args:
            decisions: for each fault, the observables that the decision flips; None if unknown.
            decided: which rows of `decisions` hold a decision. The default is all.
            recovered: which decisions were carried out. The default is all.
        """
        weights = fault_weights(faults)
        if not self._met.all():
            self._add_conditions(faults, weights)
        listed = weights <= self._listed_weight
        if decisions is None or not listed.any():
            return
        rows = np.flatnonzero(listed if decided is None else listed & decided)
        faults = faults[rows]
        ranks = self._ranks(faults, weights[rows])
        flips = self._model.flips(faults)
        right = (decisions[rows, : flips.shape[1]] == flips).all(axis=1)
        self._decided[ranks] = True
        self._right[ranks[right]] = True
        self._recovered[ranks[right if recovered is None else right & recovered[rows]]] = True

    def news(self) -> NDArray[np.intp]:
        """The entries of `met` that were set since the last call, for another copy to set."""
        news = np.flatnonzero(self.met > self._reported)
        self._reported[news] = True
        return news

    def summary(self) -> dict[str, tuple[int, int]]:
        """For each layer that has any, (obligations covered, obligations reachable)."""
        outcomes = 2 * self._checks + self._counts % 2
        layers = {
            "measurement outcome": _share(outcomes, self._met),
            "stabilizer condition": (int(self._met.sum()), len(self._met)),
            "pair mask": (int(self._met[self._counts == 2].sum()), int((self._most >= 2).sum())),
        }
        syndromes, decisions, clear, owners, conditions = self._transitions
        limit = f" (weight <= {self._listed_weight})" * (self._listed_weight < self._max_weight)
        layers[f"condition to decision{limit}"] = _share(conditions, self._right[owners])
        layers[f"syndrome to decision{limit}"] = _share(syndromes, self._decided)
        layers[f"decision to recovery{limit}"] = _share(decisions, self._recovered[clear])
        return {name: counts for name, counts in layers.items() if counts[1]}

    def _add_conditions(self, faults: Faults, weights: NDArray[np.intp]) -> None:
        if (weights == 0).any():
            self._met[self._first] = True
        if faults.shape[1] > self._max_weight + 1:  # heavy shots have thousands of columns
            light = weights <= self._max_weight
            faults, weights = faults[light], weights[light]
            faults = pad_faults(faults[faults >= 0], weights)
        useful = weights <= self._max_weight
        if self._met[self._first].all():
            # To meet (check, k), k atoms must touch the check, so for k > 1 two signatures overlap.
            lightest = np.full(len(faults), self._max_weight + 1, np.int32)
            seen, shared = np.zeros((2, len(faults)), np.uint64)
            for column in faults.T:
                np.minimum(lightest, self._useful_from.take(column), out=lightest)
                signatures = self._signatures.take(column)
                shared |= seen & signatures
                seen |= signatures
            useful &= (lightest <= weights) & ((lightest == 1) | (shared != 0))
        faults = faults[useful]
        shots, checks, counts = self._conditions(faults)
        self._met[self._first[checks] + counts] = True
        untouched = np.bincount(checks, minlength=len(self._first)) < len(faults)
        self._met[self._first[untouched]] = True
        self._work += len(shots) + 200
        if self._work > self._model.detectors.nnz // 4:
            self._refresh_filter()

    def _conditions(self, faults: Faults) -> tuple[NDArray[Any], ...]:
        """Every (fault, check, count) with a count above zero."""
        shots, slots = np.nonzero(faults >= 0)
        owners, checks = gather_rows(self._model.detectors, faults[shots, slots])
        if faults.shape[1] <= 1:
            return shots[owners], checks, np.ones_like(owners)
        width = max(1, self._model.num_detectors)
        keys, counts = np.unique(shots[owners] * width + checks, return_counts=True)
        return *np.divmod(keys, width), counts

    def _refresh_filter(self) -> None:
        """Notes for each atom the least count that one of its checks lacks, and which checks."""
        never = self._max_weight + 1
        lacking = np.where(self._met | (self._counts == 0), never, self._counts)
        least = np.minimum.reduceat(lacking, self._first) if len(lacking) else lacking
        marks = (least < never).astype(np.uint64) << (np.arange(len(least), dtype=np.uint64) % 64)
        self._useful_from = reduce_rows(np.minimum, self._model.detectors, least, never)
        self._signatures = reduce_rows(np.bitwise_or, self._model.detectors, marks, 0)
        self._work = 0

    def _ranks(self, faults: Faults, weights: NDArray[np.intp]) -> NDArray[np.int64]:
        """Numbers faults by weight, then in the combinatorial number system."""
        ranks = np.array(self._starts)[weights]
        falling = -np.sort(-faults, axis=1) if faults.shape[1] > 1 else faults
        for place, atoms in enumerate(falling.T[: self._listed_weight]):
            ranks += np.where(atoms >= 0, self._binomials[np.maximum(weights - place, 0), atoms], 0)
        return ranks

    @cached_property
    def _binomials(self) -> NDArray[np.int64]:
        table = np.ones((self._listed_weight + 1, self._model.num_atoms), np.int64)
        for chosen in range(1, len(table)):
            table[chosen] = np.cumsum(table[chosen - 1]) - table[chosen - 1]
        return table

    @cached_property
    def _transitions(self) -> tuple[NDArray[np.integer], ...]:
        """Hashes of the obligations that each listed fault meets, in the order of their ranks."""
        rng, sizes = np.random.default_rng(0), np.diff(self._starts).tolist()
        faults = join_faults(
            [combinations(np.arange(n), self._model.num_atoms, w) for w, n in enumerate(sizes)]
        )
        syndromes, classes = (
            np.bitwise_xor.reduce(xor_hashes(matrix, rng)[faults], axis=1)
            for matrix in (self._model.detectors, self._model.observables)
        )
        syndrome_ids = np.unique(syndromes, return_inverse=True)[1]
        # Where a syndrome has two classes no decision is the right one, so none is demanded.
        some_class = np.zeros(len(faults), np.uint64)
        some_class[syndrome_ids] = classes
        ambiguous = np.zeros(len(faults), bool)
        ambiguous[syndrome_ids[some_class[syndrome_ids] != classes]] = True
        clear = np.flatnonzero(~ambiguous[syndrome_ids])
        decisions = (classes ^ syndromes if self._corrections else classes)[clear]
        shots, checks, counts = self._conditions(faults[clear])
        seen = decisions[shots]
        if self._corrections and len(shots):
            # A whole correction would just name the fault, so only its part on the check counts.
            rows, slots = np.nonzero(faults[clear] >= 0)
            atoms = faults[clear][rows, slots]
            owners, touched = gather_rows(self._model.detectors, atoms)
            in_order = atoms[owners][np.lexsort((touched, rows[owners]))]
            keys = _hashes(rng, self._model.num_atoms)[in_order]
            seen = np.bitwise_xor.reduceat(keys, np.cumsum(counts) - counts)
        conditions = _hashes(rng, len(self._met))[self._first[checks] + counts] + seen
        return syndrome_ids, decisions, clear, clear[shots], conditions


def _hashes(rng: np.random.Generator, count: int) -> Keys:
    return rng.integers(0, 1 << 64, count, np.uint64)


def _share(obligations: NDArray[np.integer], met: NDArray[np.bool_]) -> tuple[int, int]:
    """How many distinct obligations are met, and how many there are."""
    covered, reachable = (np.sort(keys) for keys in (obligations[met], obligations))
    return _count_runs(covered), _count_runs(reachable)


def _count_runs(keys: NDArray[np.integer]) -> int:
    return int(np.count_nonzero(keys[1:] != keys[:-1])) + bool(len(keys))
