"""Maps atoms back to the physical errors of a circuit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import stim

from qecwitness.model.circuits import compacted, qubits_of, rewritten
from qecwitness.model.faults import Atom
from qecwitness.model.rounds import Rounds

# Into how many equally likely errors a channel with one probability divides it.
_SHARES = {"DEPOLARIZE1": 3, "DEPOLARIZE2": 15, "HERALDED_ERASE": 4}


class Location(NamedTuple):
    """One physical error that has an atom's symptom; others may have it too.

    Attributes:
        pauli: such as "X3*Z4"; empty if only a measurement result flips.
        gate: the noise instruction, with its arguments.
        qubits: that instruction's targets for this error.
        tick: how many TICKs come before it.
        round: from 1.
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
        instruction = " ".join([self.gate, *map(str, self.qubits)])
        return f"{error} at {instruction}, tick {self.tick}, round {self.round}"


def locate(circuit: stim.Circuit, atoms: Sequence[Atom]) -> list[Location | None]:
    """For each atom, the simplest error of the channel that most often causes it."""
    if not atoms:
        return []
    circuit, qubits = compacted(circuit)
    spare = circuit.num_qubits + 1

    def measured(line: stim.CircuitInstruction) -> Iterator[stim.CircuitInstruction]:
        """Stim cannot place the noise of an MPAD, but can that of a qubit which stays in 0."""
        if line.name == "MPAD":
            line = stim.CircuitInstruction(
                "M", [spare] * line.num_measurements, line.gate_args_copy(), tag="MPAD"
            )
        yield line

    rounds, padded = Rounds(circuit), rewritten(circuit, measured)

    def location(error: stim.CircuitErrorLocation) -> Location:
        paulis = [target.gate_target for target in error.flipped_pauli_product]
        instruction, measurement = error.instruction_targets, error.flipped_measurement
        arguments = ", ".join(f"{argument:.6g}" for argument in instruction.args)
        targets = qubits_of(target.gate_target for target in instruction.targets_in_range)
        gate = "MPAD" if spare in targets else instruction.gate
        own = measurement is not None and not paulis and not gate.startswith(("HERALDED", "MPAD"))
        return Location(
            "*".join(f"{pauli.pauli_type}{qubits[pauli.qubit_value]}" for pauli in paulis),
            f"{gate}({arguments})" if arguments else gate,
            tuple(qubits[qubit] for qubit in targets if qubit != spare),
            error.tick_offset,
            rounds.of_result(measurement.record_index)
            if own
            else rounds.at(*_counts_before(padded, error.stack_frames)),
            None if measurement is None else measurement.record_index,
        )

    return [e and location(e.circuit_error_locations[0]) for e in explain(padded, atoms)]


def explain(circuit: stim.Circuit, atoms: Sequence[Atom]) -> list[stim.ExplainedError | None]:
    """Each atom with one place, the one that `locate` describes."""
    wanted = stim.DetectorErrorModel("\n".join(f"error(1) {a}" for a in set(atoms)))
    found = {}
    for explained in circuit.explain_detector_error_model_errors(dem_filter=wanted):
        channels = defaultdict(list)
        for error in explained.circuit_error_locations:
            frames = [(f.instruction_offset, f.iteration_index) for f in error.stack_frames]
            channels[*frames, error.instruction_targets.target_range_start].append(error)
        if channels:
            likeliest = max(channels.values(), key=lambda errors: sum(map(probability_of, errors)))
            errors = [error for error in likeliest if probability_of(error)] or likeliest
            simplest = min(errors, key=lambda error: len(error.flipped_pauli_product))
            terms = explained.dem_error_terms
            found[frozenset(str(term.dem_target) for term in terms)] = stim.ExplainedError(
                dem_error_terms=terms, circuit_error_locations=[simplest]
            )
    return [found.get(frozenset(str(atom).split())) for atom in atoms]


def probability_of(error: stim.CircuitErrorLocation) -> float:
    instruction = error.instruction_targets
    if len(instruction.args) <= 1:
        return float(sum(instruction.args) / _SHARES.get(instruction.gate, 1))
    # The arguments go by Pauli: I, X, Y, Z for each qubit in turn. Only a herald has one for I.
    paulis = {p.gate_target.value: p.gate_target.pauli_type for p in error.flipped_pauli_product}
    index = 0
    for target in instruction.targets_in_range:
        index = 4 * index + "IXYZ".index(paulis.get(target.gate_target.value, "I"))
    return float(instruction.args[index - len(instruction.args) % 2])


def _counts_before(
    circuit: stim.Circuit, frames: Sequence[stim.CircuitErrorLocationStackFrame]
) -> tuple[int, int]:
    """The results and detectors that come before the instruction that `frames` point at."""
    before = circuit[: frames[0].instruction_offset]
    results = detectors = 0
    if len(frames) > 1:
        body = circuit[frames[0].instruction_offset].body_copy()
        before += body * frames[1].iteration_index
        results, detectors = _counts_before(body, frames[1:])
    return before.num_measurements + results, before.num_detectors + detectors
