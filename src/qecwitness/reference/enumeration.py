"""Proves that no logical operator has a given weight, or finds one, by complete enumeration.

Every logical holds an atom that flips an observable. From there, some further atom must clear the
first lit detector, so growing a fault by those atoms alone misses none. The last atoms are not
grown but looked up by the hash of the syndrome that they have to clear.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import Fault, FaultModel, Faults, as_fault, cancel_repeats
from qecwitness.model.sparse import gather_rows, xor_hashes

_MOST_PAIRS = 4_000_000  # a table of about 100 MB
_CHUNK_BYTES = 1 << 22  # fits in the cache


class Enumeration:
    """Call `find` with rising weights. `spend(faults)` is told of work, and may raise to stop."""

    def __init__(self, model: FaultModel, spend: Callable[[int], None]) -> None:
        # In a sector, or once folded, most detectors are unused.
        used = np.unique(model.detectors.indices)
        model = FaultModel(model.detectors[:, used], model.observables, model.probabilities)
        self._model, self._spend = model, spend
        rng = np.random.default_rng(0)
        self._syndrome_keys = xor_hashes(model.detectors, rng)
        self._class_keys = xor_hashes(model.observables, rng)
        self._tables: dict[int, _Table] = {}
        self._most_cleared = int(model.degrees.max(initial=0))
        branching = int(np.diff(model.touching.indptr).max(initial=1))
        self._chunk = max(1, _CHUNK_BYTES // max(model.num_detectors, 16 * branching))

    def find(self, weight: int) -> Fault | None:
        """A logical of this weight, given that there is no lighter one."""
        flippers = np.flatnonzero(np.diff(self._model.observables.indptr)).astype(np.int32)
        if weight == 1:
            unseen = flippers[self._model.degrees[flippers] == 0]
            return (int(unseen[0]),) if len(unseen) else None
        looked_up = 2 if weight > 4 and self._model.num_atoms**2 <= 2 * _MOST_PAIRS else 1
        if looked_up not in self._tables:
            self._tables[looked_up] = self._table(looked_up)
        if weight == 2:
            return self._verified(self._tables[1].twins())
        return self._grow(flippers[:, None], weight, looked_up)

    def _table(self, size: int) -> "_Table":
        atoms = self._model.num_atoms
        faults = np.column_stack(np.triu_indices(atoms, 1) if size == 2 else [np.arange(atoms)])
        self._spend(2 * len(faults))
        return _Table(faults.astype(np.int32), self._syndrome_keys, self._class_keys)

    def _grow(self, faults: Faults, weight: int, looked_up: int) -> Fault | None:
        missing = weight - faults.shape[1]
        self._spend(len(faults))
        if missing == looked_up:
            return self._verified(self._tables[looked_up].complete(faults))
        model = self._model
        for start in range(0, len(faults), self._chunk):
            chunk = faults[start : start + self._chunk]
            self._spend(len(chunk) * (1 + model.num_detectors // 100))
            lit = np.unpackbits(model.syndromes(chunk), axis=1, bitorder="little")
            counts = lit.sum(axis=1, dtype=np.int32)
            hopeful = (counts > 0) & (counts <= missing * self._most_cleared)
            chunk = chunk[hopeful]
            owners, atoms = gather_rows(model.touching, lit[hopeful].argmax(axis=1))
            grown = np.column_stack([chunk[owners], atoms]).astype(np.int32)
            # Each logical is grown only from its lowest atom that flips an observable.
            new = (self._class_keys[atoms] == 0) | (atoms > grown[:, 0])
            new &= (grown[:, :-1] != atoms[:, None]).all(axis=1)
            if found := self._grow(grown[new], weight, looked_up):
                return found
        return None

    def _verified(self, candidates: Faults) -> Fault | None:
        model = self._model
        real = ~model.syndromes(candidates).any(axis=1) & model.flips(candidates).any(axis=1)
        return as_fault(cancel_repeats(candidates[real][:1])[0]) if real.any() else None


class _Table:
    """Small faults, sorted by the hash of their syndrome."""

    def __init__(
        self, faults: Faults, syndrome_keys: NDArray[np.uint64], class_keys: NDArray[np.uint64]
    ) -> None:
        self._syndrome_keys, self._class_keys = syndrome_keys, class_keys
        hashes = _combine(syndrome_keys, faults)
        order = np.argsort(hashes)
        self._faults, self._hashes = faults[order], hashes[order]
        self._maybe = np.zeros(1 << (len(faults).bit_length() + 3), bool)
        self._maybe[self._slots(hashes)] = True

    def complete(self, faults: Faults) -> Faults:
        """Joins each fault to an entry with its syndrome, and keeps those that flip something.

        One entry per syndrome is enough: two of different classes would be a lighter logical.
        At weight 2 they would not be lighter, and `find` uses `twins` instead.
        """
        hashes = _combine(self._syndrome_keys, faults)
        hopeful = self._maybe[self._slots(hashes)]
        faults, hashes = faults[hopeful], hashes[hopeful]
        places = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        hit = self._hashes[places] == hashes
        joined = np.column_stack([faults[hit], self._faults[places[hit]]])
        logicals: Faults = joined[_combine(self._class_keys, joined) != 0]
        return logicals

    def twins(self) -> Faults:
        """Neighbouring entries that have one syndrome, joined."""
        first = np.flatnonzero(self._hashes[1:] == self._hashes[:-1])
        return np.column_stack([self._faults[first], self._faults[first + 1]])

    def _slots(self, hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        return hashes.view(np.int64) & (len(self._maybe) - 1)


def _combine(keys: NDArray[np.uint64], faults: Faults) -> NDArray[np.uint64]:
    hashes = keys[faults[:, 0]]
    for column in faults.T[1:]:
        hashes ^= keys[column]
    return hashes
