"""The faults that can strike a pipeline, and what each does to the checks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from qecwitness.model import gf2
from qecwitness.model.codes import Pairs, flipped_by, multiply
from qecwitness.model.faults import Fault, FaultModel
from qecwitness.pipelines.definition import Pipeline

# Pipelines have no noise model. Equal probabilities make the likeliest fault the lightest.
_PROBABILITY = 0.01


@dataclass(frozen=True, eq=False)
class FaultSpace:
    """Numbers the atoms of a pipeline.

    A *Pauli* is one letter on one site. The atoms are each Pauli before round 0, each Pauli before
    round 1, and so on; then each bit of record 0, of record 1, and so on, for the noisy records.

    Attributes:
        operators: the checks, then the logical operators, laid out like `Code.matrix`.
    """

    operators: sp.csr_array
    num_checks: int
    errors: str
    sites: tuple[int, ...]
    rounds: int
    noisy_records: int

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self:
        code, rounds = pipeline.code, pipeline.rounds or 1
        operators = sp.vstack([code.matrix, code.logical_matrix], format="csr")
        noisy = rounds - (pipeline.last_round == "perfect")
        return cls(operators, code.num_checks, pipeline.errors, pipeline.sites, rounds, noisy)

    def to_data(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return fields | {"operators": gf2.row_lists(self.operators), "qubits": self.num_qubits}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        fields = {name: data[name] for name in cls.__dataclass_fields__}
        fields["operators"] = gf2.matrix_of(data["operators"], 2 * data["qubits"])
        fields["sites"] = tuple(data["sites"])
        return cls(**fields)

    @property
    def num_qubits(self) -> int:
        return int(self.operators.shape[1]) // 2

    @cached_property
    def paulis(self) -> Pairs:
        return [(letter, site) for site in self.sites for letter in self.errors]

    @cached_property
    def pauli_index(self) -> dict[tuple[str, int], int]:
        return {pauli: index for index, pauli in enumerate(self.paulis)}

    @cached_property
    def num_data_atoms(self) -> int:
        return len(self.paulis) * self.rounds

    @property
    def num_atoms(self) -> int:
        return self.num_data_atoms + self.noisy_records * self.num_checks

    def describe(self, atom: int) -> dict[str, Any]:
        if atom >= self.num_data_atoms:
            round_, check = divmod(atom - self.num_data_atoms, self.num_checks)
            return {"check": check, "round": round_}
        round_, index = divmod(atom, len(self.paulis))
        letter, qubit = self.paulis[index]
        return {"pauli": letter, "qubit": qubit} | ({"round": round_} if self.rounds > 1 else {})

    def find(self, atom: Mapping[str, Any]) -> int | None:
        """The reverse of `describe`."""
        round_ = atom.get("round", 0)
        if "check" in atom:
            if atom["check"] in range(self.num_checks) and round_ in range(self.noisy_records):
                return int(self.num_data_atoms + round_ * self.num_checks + atom["check"])
            return None
        index = self.pauli_index.get((atom["pauli"], atom["qubit"]))
        known = index is not None and round_ in range(self.rounds)
        return round_ * len(self.paulis) + index if known else None

    def error_by(self, fault: Fault, round_: int) -> list[int]:
        """The Paulis that are on the data when a round starts."""
        count = len(self.paulis)
        present: set[int] = set()
        for atom in fault:
            if atom < count * (round_ + 1):
                present ^= {atom % count}
        return sorted(present)

    def correction(self, error: list[int]) -> Pairs:
        """The reference's decision. It uses no letter that the pipeline does not expect."""
        pairs = [self.paulis[index] for index in error]
        return multiply(pairs) if self.errors == "XYZ" else pairs

    def wrong_bits(self, fault: Fault, round_: int) -> list[int]:
        first = self.num_data_atoms + round_ * self.num_checks
        return [atom - first for atom in fault if first <= atom < first + self.num_checks]

    def symptom(self, pairs: Iterable[tuple[str, int]]) -> set[int]:
        """The rows of `operators` that a Pauli operator flips. Empty exactly for a stabilizer."""
        flipped: set[int] = set()
        rows = self._flipped_rows
        for letter, qubit in pairs:
            flipped.symmetric_difference_update(rows[letter][qubit])
        return flipped

    @cached_property
    def _flipped_rows(self) -> dict[str, list[list[int]]]:
        return flipped_by(self.operators) | {"I": [[]] * self.num_qubits}

    @cached_property
    def symptoms(self) -> sp.csr_array:
        """Shape (Paulis, operators)."""
        rows = (self._flipped_rows[letter][qubit] for letter, qubit in self.paulis)
        return gf2.matrix_of(rows, self.operators.shape[0])

    @cached_property
    def data_model(self) -> FaultModel:
        """What the decoder faces: the Paulis, seen through one right syndrome."""
        checks, logicals = self.symptoms[:, : self.num_checks], self.symptoms[:, self.num_checks :]
        return FaultModel(checks, logicals, np.full(len(self.paulis), _PROBABILITY))

    @cached_property
    def model(self) -> FaultModel:
        """All atoms. Its detectors are the bits of all records, round by round."""
        data = self.data_model
        if self.rounds == 1:
            return data
        lasting = np.triu(np.ones((self.rounds, self.rounds), np.uint8))
        wrong = self.noisy_records * self.num_checks
        wrong_bits = sp.eye_array(wrong, self.rounds * self.num_checks, dtype=np.uint8)
        bits = sp.vstack([sp.kron(lasting, data.detectors), wrong_bits])
        harmless = sp.csr_array((wrong, data.num_observables), dtype=np.uint8)
        flips = sp.vstack([data.observables] * self.rounds + [harmless])
        probabilities = np.full(self.num_atoms, _PROBABILITY)
        return FaultModel(gf2.modulo_two(bits), gf2.modulo_two(flips), probabilities)
