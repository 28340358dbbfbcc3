"""Heralded noise. The outcomes of one channel exclude each other, which a DEM cannot say.

An *erasure* is an outcome of a channel that has a detector to itself, its *herald*. The decoder is
told where it struck. Outcomes of any other heralded channel count as ordinary faults.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
import stim
from numpy.typing import NDArray

from qecwitness.model.circuits import rewritten, unrolled
from qecwitness.model.dem import ParsedDem
from qecwitness.model.faults import Fault, FaultModel, Faults, stack_faults
from qecwitness.model.sparse import gather_rows, parity_matrix, row_hashes, row_indices

HERALDED_GATES = ("HERALDED_ERASE", "HERALDED_PAULI_CHANNEL_1")

_Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Differences:
    """What a decoder that reads the heralds has left to work out.

    Attributes:
        model: the difference of each two outcomes of an erasure, then the ordinary atoms.
        pairs: shape (its atoms, 2): those two outcomes, or the ordinary atom and -1.
    """

    model: FaultModel
    pairs: Faults

    @cached_property
    def twins(self) -> _Ints:
        """For each atom, the last with its symptom, which is an ordinary one if any is."""
        symptoms = self.model.symptom_hashes.tolist()
        last = dict(zip(symptoms, range(len(symptoms)), strict=True))
        return np.array([last[symptom] for symptom in symptoms])


@dataclass(frozen=True, eq=False)
class Heralds:
    """The heralded channels of a model.

    Attributes:
        detectors: the heralds.
        channels: for each atom, a number that it shares with those that it excludes, or -1.
    """

    model: FaultModel
    detectors: list[int]
    channels: _Ints

    @classmethod
    def of_circuit(cls, circuit: stim.Circuit, model: FaultModel) -> Self | None:
        """Gives each herald bit one more detector, and sees which atoms flip it."""
        if not any(i.name in HERALDED_GATES for i in unrolled(rewritten(circuit, most_repeats=1))):
            return None
        lines, back = [], circuit.num_measurements
        for line in unrolled(circuit):
            if line.name in HERALDED_GATES:
                lines += [f"DETECTOR rec[{k - back}]" for k in range(line.num_measurements)]
            back -= line.num_measurements
        marked = circuit + stim.Circuit("\n".join(lines))
        dem = marked.detector_error_model(approximate_disjoint_errors=True, flatten_loops=True)
        full, count = ParsedDem(dem).model, model.num_detectors
        visible, marks = full.detectors[:, :count], full.detectors[:, count:]

        marked_atoms, channel = gather_rows(marks, np.arange(full.num_atoms))
        symptoms = row_hashes(sp.hstack([visible, full.observables], format="csr"))
        distinct, counts = np.unique(symptoms, return_counts=True)
        alone = np.isin(symptoms[marked_atoms], distinct[counts == 1])
        owner = dict(zip(symptoms[marked_atoms][alone].tolist(), channel[alone], strict=True))
        channels = np.array([owner.get(key, -1) for key in model.symptom_hashes.tolist()], np.int64)

        columns = row_hashes(visible.T.tocsr())
        own = np.isin(columns, row_hashes(marks.T.tocsr())) & (columns != 0)
        return cls(model, np.flatnonzero(own).tolist(), channels)

    @classmethod
    def of_detectors(cls, detectors: list[int], model: FaultModel) -> Self:
        """From the heralds alone, as a witness stores them."""
        heralds, atoms = gather_rows(model.touching, np.array(detectors, np.int64))
        channels = np.full(model.num_atoms, -1)
        np.maximum.at(channels, atoms, heralds)
        return cls(model, detectors, channels)

    @cached_property
    def is_erasure(self) -> NDArray[np.bool_]:
        """One flag for each atom, then False for the padding index -1."""
        flags = np.zeros(self.model.num_atoms + 1, bool)
        flags[gather_rows(self.model.touching, np.array(self.detectors, np.int64))[1]] = True
        return flags

    @cached_property
    def ordinary(self) -> list[int]:
        atoms: list[int] = np.flatnonzero(~self.is_erasure[:-1]).tolist()
        return atoms

    @cached_property
    def outcomes(self) -> dict[int, list[int]]:
        """For each channel that has a herald, its atoms, the likeliest first."""
        chances = self.model.probabilities
        groups = (row_indices(self.model.touching, herald).tolist() for herald in self.detectors)
        return {
            int(self.channels[atoms[0]]): sorted(atoms, key=lambda atom: -chances[atom])
            for atoms in groups
            if atoms
        }

    def exclusive(self, faults: Faults) -> Faults:
        """Keeps only the first outcome of each channel in each fault."""
        channels = np.where(faults >= 0, self.channels[faults], -1)
        order = np.argsort(channels, axis=1, kind="stable")
        ordered = np.take_along_axis(channels, order, axis=1)
        shots, slots = np.nonzero((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0))
        kept = faults.copy()
        kept[shots, order[shots, slots + 1]] = -1
        return kept

    def differences(self, postselected: list[int]) -> Differences:
        """An erasure with a post-selected herald is discarded, so it is left out."""
        discarded = set(postselected).intersection(self.detectors)
        pairs: list[Fault] = [
            (one, other)
            for atoms in self.outcomes.values()
            if discarded.isdisjoint(self.model.atom(atoms[0]).detectors)
            for index, one in enumerate(atoms)
            for other in atoms[:index]
        ]
        rows = stack_faults([(-1, -1), *pairs, *((atom,) for atom in self.ordinary)])[1:]
        return Differences(self.sums(rows, self.model.probabilities[rows[:, 0]]), rows)

    def sums(self, rows: Faults, probabilities: NDArray[np.float64]) -> FaultModel:
        """The model whose atoms are these faults."""
        model = self.model
        return FaultModel(
            sum_rows(model.detectors, rows),
            sum_rows(model.observables, rows),
            probabilities,
            model.certain,
        )


def sum_rows(matrix: sp.csr_array, faults: Faults) -> sp.csr_array:
    """For each fault, the parity of its atoms' rows."""
    shots, slots = np.nonzero(faults >= 0)
    owners, columns = gather_rows(matrix, faults[shots, slots])
    return parity_matrix(shots[owners], columns, (len(faults), matrix.shape[1]))
