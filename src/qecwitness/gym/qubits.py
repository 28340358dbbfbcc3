"""Stim's time and memory grow with the highest qubit index, however few qubits are in use."""

from collections import defaultdict
from itertools import count

import stim


def without_index_gaps(circuit: stim.Circuit) -> stim.Circuit:
    """An equivalent circuit to simulate: the same one, unless most of its indices are unused."""
    numbers: dict[int, int] = defaultdict(count().__next__)
    renumbered = _renumber(circuit, numbers)
    # Stim's generated circuits use about half of theirs, and keep their seeded shots this way.
    return renumbered if circuit.num_qubits > 4 * len(numbers) else circuit


def _renumber(circuit: stim.Circuit, numbers: dict[int, int]) -> stim.Circuit:
    def moved(target: stim.GateTarget) -> stim.GateTarget:
        if (qubit := target.qubit_value) is None:
            return target
        return stim.target_pauli(
            numbers[qubit], target.pauli_type, target.is_inverted_result_target
        )

    result = stim.Circuit()
    for item in circuit:
        if isinstance(item, stim.CircuitRepeatBlock):
            item = stim.CircuitRepeatBlock(item.repeat_count, _renumber(item.body_copy(), numbers))
        elif item.name != "MPAD":  # whose targets are results, not qubits
            targets = list(map(moved, item.targets_copy()))
            item = stim.CircuitInstruction(item.name, targets, item.gate_args_copy())
        result.append(item)
    return result
