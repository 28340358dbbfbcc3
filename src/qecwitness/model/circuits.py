"""Walks and rewrites Stim circuits."""

from collections.abc import Callable, Iterable, Iterator

import stim

# Stim sets memory aside for every qubit up to the highest. Below this, that costs nothing.
_FEW_QUBITS = 1000


def unrolled(circuit: stim.Circuit) -> Iterator[stim.CircuitInstruction]:
    """Unlike `flattened`, this keeps every instruction as it was written."""
    for item in circuit:
        if isinstance(item, stim.CircuitRepeatBlock):
            body = list(unrolled(item.body_copy()))
            for _ in range(item.repeat_count):
                yield from body
        else:
            yield item


def rewritten(
    circuit: stim.Circuit,
    change: Callable[[stim.CircuitInstruction], Iterable[stim.CircuitInstruction]] = lambda i: [i],
    most_repeats: float = float("inf"),
) -> stim.Circuit:
    """Replaces each instruction, inside REPEAT blocks too."""
    result = stim.Circuit()
    for item in circuit:
        if isinstance(item, stim.CircuitRepeatBlock):
            body = rewritten(item.body_copy(), change, most_repeats)
            result += body * int(min(item.repeat_count, most_repeats))
        else:
            for instruction in change(item):
                result.append(instruction)
    return result


def qubits_of(targets: Iterable[stim.GateTarget]) -> tuple[int, ...]:
    return tuple(target.value for target in targets if target.qubit_value is not None)


def compacted(circuit: stim.Circuit) -> tuple[stim.Circuit, list[int]]:
    """The circuit with no large gap among its qubits, and the old index of each qubit."""
    count = circuit.num_qubits
    if count <= _FEW_QUBITS:
        return circuit, list(range(count))
    once = unrolled(rewritten(circuit, most_repeats=1))
    # MPAD writes its bits as the qubits 0 and 1, so those keep their numbers.
    used = sorted({0, 1, *(qubit for line in once for qubit in qubits_of(line.targets_copy()))})
    if count <= 3 * len(used):
        return circuit, list(range(count))
    place = {qubit: index for index, qubit in enumerate(used)}

    def move(target: stim.GateTarget) -> stim.GateTarget:
        if target.qubit_value is None:
            return target
        inverted = target.is_inverted_result_target
        return stim.target_pauli(place[target.value], target.pauli_type, inverted)

    def renumber(line: stim.CircuitInstruction) -> list[stim.CircuitInstruction]:
        targets = list(map(move, line.targets_copy()))
        return [stim.CircuitInstruction(line.name, targets, line.gate_args_copy(), tag=line.tag)]

    return rewritten(circuit, renumber), used
