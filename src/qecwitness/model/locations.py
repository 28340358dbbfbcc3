"""Maps atoms back to the physical errors of a circuit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import stim

from qecwitness.model.faults import Atom


class Location(NamedTuple):
    """One physical error that has an atom's symptom; others may have it too.

    Attributes:
        pauli: such as "X3*Z4"; empty if only a measurement result flips.
        gate: the noise instruction, with its arguments.
        qubits: that instruction's targets for this error.
        tick: how many TICKs come before it.
        round: from 1. A round ends where DETECTOR instructions follow a measurement.
        measurement: the index of the flipped result, if any.
    """

    pauli: str
    gate: str
    qubits: tuple[int, ...]
    tick: int
    round: int
    measurement: int | None

    def __str__(self) -> str:
        flipped = "" if self.measurement is None else f"flip of measurement {self.measurement}"
        error = " and ".join(filter(None, [self.pauli, flipped]))
        qubits = " ".join(map(str, self.qubits))
        return f"{error} at {self.gate} {qubits}, tick {self.tick}, round {self.round}"


def locate(circuit: stim.Circuit, atoms: Sequence[Atom]) -> list[Location | None]:
    """For each atom, a simplest error of the circuit that causes it."""
    explained = explain(circuit, atoms)
    return [e and _location(circuit, e.circuit_error_locations[0]) for e in explained]


def explain(circuit: stim.Circuit, atoms: Sequence[Atom]) -> list[stim.ExplainedError | None]:
    if not atoms:
        return []
    wanted = stim.DetectorErrorModel("\n".join(f"error(1) {a}" for a in set(atoms)))
    found = {}
    for explained in circuit.explain_detector_error_model_errors(
        dem_filter=wanted, reduce_to_one_representative_error=True
    ):
        if explained.circuit_error_locations:
            key = frozenset(str(term.dem_target) for term in explained.dem_error_terms)
            found[key] = explained
    return [found.get(frozenset(str(atom).split())) for atom in atoms]


def _location(circuit: stim.Circuit, error: stim.CircuitErrorLocation) -> Location:
    paulis = [target.gate_target for target in error.flipped_pauli_product]
    instruction = error.instruction_targets
    arguments = ", ".join(f"{argument:.6g}" for argument in instruction.args)
    qubits = [target.gate_target.qubit_value for target in instruction.targets_in_range]
    measurement = error.flipped_measurement
    ended, measured = 0, False
    for name in _names_before(circuit, error.stack_frames):
        if name == "DETECTOR":
            ended, measured = ended + measured, False
        else:
            measured = True
    return Location(
        "*".join(f"{pauli.pauli_type}{pauli.qubit_value}" for pauli in paulis),
        f"{instruction.gate}({arguments})" if arguments else instruction.gate,
        tuple(qubit for qubit in qubits if qubit is not None),
        error.tick_offset,
        ended + 1,
        None if measurement is None else measurement.record_index,
    )


def _names_before(
    circuit: stim.Circuit, frames: Sequence[stim.CircuitErrorLocationStackFrame]
) -> Iterator[str]:
    """The measurements and detectors that run before the instruction that `frames` point at."""
    offset = frames[0].instruction_offset
    yield from _names(circuit[:offset])
    if len(frames) > 1:
        body = circuit[offset].body_copy()
        yield from _names(body) * frames[1].iteration_index
        yield from _names_before(body, frames[1:])


def _names(circuit: stim.Circuit) -> list[str]:
    names: list[str] = []
    for item in circuit:
        if isinstance(item, stim.CircuitRepeatBlock):
            names += _names(item.body_copy()) * item.repeat_count
        elif (item.name == "DETECTOR" or item.num_measurements) and names[-1:] != [item.name]:
            names.append(item.name)
    return names
