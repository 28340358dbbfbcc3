"""Tells a circuit's operations from its noise, and splits an instruction into single ones."""

from typing import Literal, NamedTuple

import stim

from qecwitness.model.circuits import qubits_of

Role = Literal["gate", "measurement", "reset", "noise", "other"]


class Operation(NamedTuple):
    """One gate, measurement, reset or channel, on its own qubits."""

    name: str
    qubits: tuple[int, ...]

    def __str__(self) -> str:
        return " ".join([self.name, *map(str, self.qubits)])


def role_of(line: stim.CircuitInstruction) -> Role:
    """A channel that never strikes is "other", as annotations and identities are."""
    data = stim.gate_data(line.name)
    if line.name in ("I", "II", "I_ERROR", "II_ERROR", "MPAD"):
        return "other"
    if data.produces_measurements and not line.name.startswith("HERALDED"):
        return "measurement"
    if data.is_noisy_gate:
        return "noise" if any(line.gate_args_copy()) else "other"
    return "reset" if data.is_reset else "gate" if data.is_unitary else "other"


def qubit_groups(line: stim.CircuitInstruction) -> list[tuple[int, ...]]:
    """The qubits of each single operation. A result or sweep bit that controls one is left out."""
    data, words = stim.gate_data(line.name), str(line).rpartition(")")[2].split()
    words = words[not line.gate_args_copy() :]
    # Stim's target objects are slow to make, and most lines are plain numbers.
    if not line.tag and "".join(words).isdigit():
        qubits = map(int, words)
        if data.is_two_qubit_gate:
            return list(zip(qubits, qubits, strict=True))
        return list(zip(qubits, strict=True))
    return list(map(qubits_of, line.target_groups()))
