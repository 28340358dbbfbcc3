"""Finds two-qubit gates with no noise beside them, whose hook errors no model of it can show."""

import stim

from qecwitness.model.circuits import qubits_of, rewritten, unrolled


def noiseless_gates(circuit: stim.Circuit) -> list[str]:
    """A gate is noisy if noise strikes both its qubits just before it, or both just after it."""
    struck: set[int] = set()  # since the last operation on them
    waiting: dict[int, tuple[str, set[int]]] = {}  # a gate, and its qubits still to be struck
    gates = []
    # Two turns of a loop show every pair of neighbouring instructions.
    for line in unrolled(rewritten(circuit, most_repeats=2)):
        data = stim.gate_data(line.name)
        operation = data.is_unitary or data.is_reset or line.num_measurements
        if data.is_noisy_gate and (not operation or line.name.startswith("HERALDED")):
            if any(line.gate_args_copy()):
                for qubit in qubits_of(line.targets_copy()):
                    struck.add(qubit)
                    waiting.pop(qubit, ("", set()))[1].discard(qubit)
        elif operation and line.name not in ("I", "II", "MPAD"):
            for qubits in map(qubits_of, line.target_groups()):
                if len(qubits) > 1 and data.is_unitary:
                    gate = f"{line.name} {' '.join(map(str, qubits))}", set(qubits)
                    if not struck.issuperset(qubits):
                        gates.append(gate)
                    waiting.update(dict.fromkeys(qubits, gate))
                    struck.difference_update(qubits)
                elif not data.is_unitary:  # a one-qubit gate only turns one Pauli into another
                    struck.difference_update(qubits)
                    for qubit in qubits:
                        waiting.pop(qubit, None)
    return list(dict.fromkeys(name for name, unstruck in gates if unstruck))
