"""Which faults a pipeline has to correct."""

import numpy as np

from qecwitness.model.codes import Pairs, multiply
from qecwitness.model.faults import Fault, stack_faults
from qecwitness.pipelines.cycles import Divergence, RepairPath
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.reference.likeliest import Effort, Likeliest, Undecided, as_class


class Rivals:
    """A pipeline must correct each promised fault, unless it has a rival.

    A rival is a fault no heavier, with the same syndrome and another class.

    Args:
        least_distance: a proved lower bound on the distance.
    """

    def __init__(self, space: FaultSpace, least_distance: float = 1) -> None:
        self._space, self._least_distance = space, least_distance
        self._likeliest: Likeliest | None = None

    def first_divergence(self, path: RepairPath, effort: Effort) -> Divergence | None:
        """The first one that the fault does not excuse. Raises `Undecided` only if none is sure."""
        first = path.divergences[0] if path.divergences else None
        try:
            decision = None if path.decision is None else multiply(path.decision)
            if first and first.excusable and self.has_rival(tuple(path.error), effort, decision):
                return path.failure
        except Undecided:
            if not path.failure:
                raise
            return path.failure
        return first

    def has_rival(self, error: Fault, effort: Effort, decision: Pairs | None = None) -> bool:
        """`decision`, if given, is a miscorrection of `error`. Raises `Undecided`."""
        space, model = self._space, self._space.data_model
        if 2 * len(error) < self._least_distance:
            return False
        if decision is not None and self._weight_of(decision) <= len(error):
            return True
        if self._likeliest is None:
            self._likeliest = Likeliest(model, costs=np.ones(len(space.paulis)))
        row = stack_faults([error])
        syndrome = model.syndromes(row)[0]
        own = as_class(model.flips(row)[0])
        (best, *_) = self._likeliest.leaders(syndrome, margin=0, effort=effort, limit=len(error))
        if best.flips != own:
            return True
        margin = len(error) - best.cost + 0.5
        return len(self._likeliest.leaders(syndrome, margin=margin, effort=effort)) > 1

    def _weight_of(self, decision: Pairs) -> float:
        """The fewest atoms that multiply to a decision with one pair for each qubit."""
        known, weight = self._space.pauli_index, 0.0
        for letter, qubit in decision:
            others = all((other, qubit) in known for other in "XYZ" if other != letter)
            weight += 1 if (letter, qubit) in known else 2 if others else np.inf
        return weight
