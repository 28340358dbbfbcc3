"""Finds where the `^` parts of a model make a logical error shorter than any of whole errors."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from qecwitness.model.dem import Decomposition
from qecwitness.model.faults import Atom, Fault, FaultModel, as_fault
from qecwitness.model.sparse import row_indices
from qecwitness.reference.cycles import EdgeGraph
from qecwitness.reference.distance import find_distance
from qecwitness.reference.likeliest import Effort

_EDGES_PER_STEP = 100  # of a shortest-path tree


class BadSplit(NamedTuple):
    """`error` is written as `parts`, one of which lies on `logical`, a list of parts."""

    error: Atom
    parts: list[Atom]
    logical: list[Atom]


class Splits:
    """For a matchable decomposition of a model whose distance is at least `distance`."""

    def __init__(self, model: FaultModel, decomposition: Decomposition, distance: float) -> None:
        self._model, self._distance = model, distance
        self._parts, self._of_atom = decomposition.parts, decomposition.of_atom

    @property
    def lose_distance(self) -> bool:
        return self.short_cut is not None

    @cached_property
    def short_cut(self) -> Fault | None:
        """A lightest logical of parts, if it is lighter than the distance."""
        if not self._invented.any():
            return None
        found = find_distance(self._parts, steps=np.inf)
        return found.logical if found.upper_bound < self._distance else None

    @cached_property
    def _invented(self) -> np.ndarray:
        """The parts that are no error by themselves. Any logical that is too short holds one."""
        parts, errors = self._parts.symptom_hashes, np.sort(self._model.symptom_hashes)
        return np.asarray(np.searchsorted(errors, parts) == np.searchsorted(errors, parts, "right"))

    def beside(self, fault: Fault, observable: int, effort: Effort) -> BadSplit | None:
        """The shortest such logical that flips the observable and passes a part of the fault."""
        own = {part: atom for atom in fault for part in row_indices(self._of_atom, atom).tolist()}
        logicals = filter(None, (self._through(part, observable, effort) for part in own))
        logical = min(logicals, key=len, default=None)
        if logical is None:
            return None
        invented = [part for part in logical if self._invented[part]]
        culprit = min(invented, key=lambda part: part not in own)
        owners = self._of_atom[:, [culprit]].nonzero()[0].tolist()
        # Of two ways to write one symptom only the first is kept, so a part may have no owner.
        atom = own.get(culprit, owners[0] if owners else fault[0])
        parts = row_indices(self._of_atom, atom).tolist()
        describe = self._parts.atom
        return BadSplit(self._model.atom(atom), [*map(describe, parts)], [*map(describe, logical)])

    def _through(self, part: int, observable: int, effort: Effort) -> Fault | None:
        parts = self._parts
        if not parts.degrees[part]:
            flips = observable in parts.atom(part).observables
            return (part,) if flips and self._distance > 1 else None
        effort.spend(parts.num_atoms / _EDGES_PER_STEP)
        graph = self._graph
        edge = np.searchsorted(graph.atoms, [part])
        loops = graph.cover(observable, np.ones(len(graph.atoms))).loops(int(graph.tails[edge[0]]))
        # The walk counts whole, so that a logical far from the part is not taken for a short one.
        short = loops.lengths[edge[0]] < self._distance
        return as_fault(loops.through(edge)[0]) if short else None

    @cached_property
    def _graph(self) -> EdgeGraph:
        return EdgeGraph(self._parts, np.flatnonzero(self._parts.degrees))
