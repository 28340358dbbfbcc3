"""SI1000, the superconducting-inspired noise model of Gidney, Newman, Fowler and Broughton."""

import stim

from qecwitness.errors import InputError

MAX_P = 0.1
"""At this strength a measurement is a coin toss."""

_RESET_ERRORS = {"R": "X_ERROR", "RX": "Z_ERROR", "RY": "X_ERROR"}
_MEASUREMENTS = {"M", "MX", "MY"}
_ANNOTATIONS = {"DETECTOR", "OBSERVABLE_INCLUDE", "QUBIT_COORDS", "SHIFT_COORDS", "MPAD"}


def si1000(circuit: stim.Circuit, p: float) -> stim.Circuit:
    """Adds SI1000 noise to a noiseless circuit whose layers are separated by TICK.

    | operation | noise |
    | --- | --- |
    | two-qubit gate | DEPOLARIZE2(p) |
    | one-qubit gate, or idle | DEPOLARIZE1(p/10) |
    | reset | the orthogonal state with probability 2p |
    | measurement | a wrong result with probability 5p, then DEPOLARIZE1(p) |
    | waiting in a measure or reset layer | DEPOLARIZE1(2p), on top of idling |

    The result has its REPEAT blocks unrolled.
    """
    if not 0 <= p <= MAX_P:
        raise InputError(f"p={p!r} is not an SI1000 strength. Choose 0 <= p <= {MAX_P}.")
    layers: list[list[stim.CircuitInstruction]] = [[]]
    for instruction in circuit.flattened():
        if instruction.name == "TICK":
            layers.append([])
        else:
            layers[-1].append(instruction)
    qubits = {q for layer in layers for instruction in layer for q in _qubits(instruction)}
    # Stim parses text far faster than it appends lists of targets.
    return stim.Circuit("\nTICK\n".join(_noisy_layer(layer, qubits, p) for layer in layers))


def _qubits(instruction: stim.CircuitInstruction) -> list[int]:
    if instruction.name in _ANNOTATIONS:
        return []
    return [target.qubit_value for target in instruction.targets_copy()]


def _noisy_layer(layer: list[stim.CircuitInstruction], qubits: set[int], p: float) -> str:
    lines: list[str] = []
    busy: set[int] = set()
    for instruction in layer:
        name, targets = instruction.name, _qubits(instruction)
        if name in _ANNOTATIONS:
            lines.append(str(instruction))
            continue
        channel, strength = _channel(instruction, p)
        if len(busy) + len(targets) != len(busy := busy.union(targets)):
            raise InputError(
                f"{name} uses a qubit twice in one layer, so SI1000 cannot tell which qubits "
                "wait. Separate layers with TICK."
            )
        if name in _MEASUREMENTS:
            instruction = stim.CircuitInstruction(name, instruction.targets_copy(), [5 * p])
        lines += [str(instruction), _line(channel, strength, targets)]
    if busy and (idle := sorted(qubits - busy)):
        lines.append(_line("DEPOLARIZE1", p / 10, idle))
        if any(each.name in _MEASUREMENTS or each.name in _RESET_ERRORS for each in layer):
            lines.append(_line("DEPOLARIZE1", 2 * p, idle))
    return "\n".join(lines)


def _channel(instruction: stim.CircuitInstruction, p: float) -> tuple[str, float]:
    """The noise that follows one operation."""
    name, gate = instruction.name, stim.gate_data(instruction.name)
    on_qubits = all(target.is_qubit_target for target in instruction.targets_copy())
    if name in _RESET_ERRORS:
        return _RESET_ERRORS[name], 2 * p
    if name in _MEASUREMENTS and not instruction.gate_args_copy():
        return "DEPOLARIZE1", p
    if gate.is_unitary and on_qubits:
        return ("DEPOLARIZE2", p) if gate.is_two_qubit_gate else ("DEPOLARIZE1", p / 10)
    raise InputError(
        f"SI1000 has no rule for {str(instruction)[:60]!r}. Use a noiseless circuit of one- and "
        "two-qubit gates, resets and single-qubit measurements; write MR as M, TICK, R."
    )


def _line(channel: str, strength: float, qubits: list[int]) -> str:
    return f"{channel}({strength:.12g}) {' '.join(map(str, qubits))}"
