"""The exact probability of each class of one syndrome, for small models."""

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import FaultModel, Packed, set_bits


class ExactClasses:
    """Sums over all faults, one atom at a time.

    The table has an axis only for the bits that atoms on both sides of the current one touch: a
    detector is fixed to its value in the syndrome as soon as its last atom is in. Nothing is
    subtracted, so tiny probabilities keep their precision.

    Attributes:
        work: the number of table entries that one call updates.
    """

    def __init__(self, model: FaultModel) -> None:
        self._model = model
        none = np.zeros((1, 0), np.int32)
        self._syndrome, self._flips = model.syndromes(none)[0], set_bits(model.flips(none)[0])
        atoms = [model.atom(index) for index in range(model.num_atoms)]
        bits = [(*a.detectors, *(model.num_detectors + o for o in a.observables)) for a in atoms]
        plans = [self._plan(bits, order) for order in self._orders(bits)]
        self.work, self._order, self._last = min(plans, key=lambda plan: plan[0])
        self._bits = bits

    def _orders(self, bits: list[tuple[int, ...]]) -> list[list[int]]:
        """By first detector, and greedily by the detector that opens the fewest new axes."""
        by_first = sorted(range(len(bits)), key=lambda atom: bits[atom])
        left, greedy, opened = set(range(len(bits))), [], set[int]()
        detectors = set(range(self._model.num_detectors))
        while detectors:
            groups = {d: [a for a in by_first if a in left and d in bits[a]] for d in detectors}
            reach = {d: {bit for a in group for bit in bits[a]} for d, group in groups.items()}
            chosen = min(sorted(detectors), key=lambda d: len(reach[d] - opened))
            greedy += sorted(groups[chosen], key=lambda a: len(set(bits[a]) - opened))
            left -= set(groups[chosen])
            opened |= reach[chosen]
            detectors.remove(chosen)
        return [by_first, greedy + sorted(left)]

    def _plan(
        self, bits: list[tuple[int, ...]], order: list[int]
    ) -> tuple[int, list[int], dict[int, int]]:
        last = {
            bit: atom for atom in order for bit in bits[atom] if bit < self._model.num_detectors
        }
        work, live = 0, set[int]()
        for atom in order:
            live |= set(bits[atom])
            work += 1 << len(live)
            live -= {bit for bit in bits[atom] if last.get(bit) == atom}
        return work, order, last

    def __call__(self, syndrome: Packed) -> NDArray[np.float64]:
        """P(syndrome and class) for each class, where bit k of the index is observable k."""
        model = self._model
        lit = set(set_bits(syndrome ^ self._syndrome))
        axes: list[int] = []
        table = np.ones(1) * (lit <= self._last.keys())
        for atom in self._order:
            for bit in self._bits[atom]:
                if bit not in axes:
                    axes.append(bit)
                    table = np.concatenate([table, np.zeros_like(table)])
            p = model.probabilities[atom]
            moved = _xor_index(table, sum(1 << axes.index(bit) for bit in self._bits[atom]))
            moved *= p
            table *= 1 - p
            table += moved
            for bit in self._bits[atom]:
                if self._last.get(bit) == atom:
                    table = table.reshape(-1, 2, 1 << axes.index(bit))[:, int(bit in lit)].ravel()
                    axes.remove(bit)
        classes = np.full(len(table), sum(1 << observable for observable in self._flips))
        for axis, bit in enumerate(axes):
            classes ^= (np.arange(len(table)) >> axis & 1) << (bit - model.num_detectors)
        return np.bincount(classes, table, minlength=1 << model.num_observables).astype(np.float64)


def _xor_index(table: NDArray[np.float64], mask: int) -> NDArray[np.float64]:
    """`table[i ^ mask]`, as a move of rows and then of columns, which needs no large index."""
    width = min(len(table), 512)
    rows = table.reshape(-1, width)
    if mask >= width:
        rows = rows.take(np.arange(len(rows)) ^ (mask // width), axis=0)
        if not mask % width:
            return rows.ravel()
    return rows.take(np.arange(width) ^ (mask % width), axis=1).ravel()
