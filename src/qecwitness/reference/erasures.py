"""What a model becomes once the heralds have been read. It is then an ordinary one."""

import math
from functools import cached_property

import numpy as np

from qecwitness.model.dem import Decomposition
from qecwitness.model.faults import Fault, FaultModel, stack_faults
from qecwitness.model.heralds import Heralds, sum_rows
from qecwitness.reference.likeliest import as_class

# Outcomes that stay tied to their herald are made this rare, so that three at once, which would
# light it too, count for nothing beside one.
_RARE = 1e-6


class GivenErasures:
    """The errors that are possible when exactly these channels were erased.

    An erased channel's likeliest outcome is taken as known, and the ways to differ from it become
    independent atoms. Where no independent atoms give the right odds, its outcomes stay.
    """

    def __init__(self, heralds: Heralds, parts: Decomposition, channels: frozenset[int]) -> None:
        self._heralds, self._whole = heralds, parts
        rows: list[Fault] = [(atom,) for atom in heralds.ordinary]
        self._atoms: dict[int, Fault] = {atom: (row,) for row, (atom,) in enumerate(rows)}
        chances = heralds.model.probabilities[heralds.ordinary].tolist()
        scales, known = [1.0] * len(rows), []
        for channel in sorted(channels):
            outcomes, row = heralds.outcomes[channel], len(rows)
            p = heralds.model.probabilities[outcomes].tolist()
            if len(p) <= 2 or (len(p) == 4 and math.isclose(p[0] * p[3], p[1] * p[2])):
                known.append(outcomes[0])
                rows += [(outcomes[0], other) for other in outcomes[1:3]]
                chances += [q / (p[0] + q) for q in p[1:3]]
                sums: list[Fault] = [(), (row,), (row + 1,), (row, row + 1)]
            else:
                rows += [(outcome,) for outcome in outcomes]
                chances += [q / sum(p) for q in p]
                scales += [_RARE] * len(p)
                sums = [(row + index,) for index in range(len(p))]
            scales += [1.0] * (len(rows) - len(scales))
            self._atoms.update(zip(outcomes, sums, strict=False))
        self._rows, self._chances = stack_faults(rows), np.array(chances)
        self.model = heralds.sums(self._rows, self._chances * scales)
        flips = heralds.model.flips(stack_faults([known, ()]))
        self._known_flips = as_class(flips[0] ^ flips[1])

    def fault(self, original: Fault) -> Fault:
        return tuple(row for atom in original for row in self._atoms[atom])

    def flips(self, original: int) -> int:
        """A class in this model's terms, or back."""
        return original ^ self._known_flips

    @cached_property
    def decomposition(self) -> Decomposition:
        """A matcher that reads the heralds gives an erased edge the odds that it then has."""
        parts, of_atom = self._whole.parts, sum_rows(self._whole.of_atom, self._rows)
        used = np.unique(of_atom.indices)
        of_atom, likely = of_atom[:, used], self._chances > 0.5
        with np.errstate(divide="ignore"):  # even odds give log(0), and the right result
            log_bias = np.log1p(-2 * np.minimum(self._chances, 1 - self._chances))
        odd = -np.expm1(of_atom.T @ log_bias) / 2
        chances = np.where(of_atom.T @ likely.astype(int) % 2, 1 - odd, odd)
        edges = FaultModel(parts.detectors[used], parts.observables[used], chances, parts.certain)
        return Decomposition(edges, of_atom)
