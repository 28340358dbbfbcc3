"""The error budget: how much the rate depends on each group of a circuit's noise channels."""

from collections import defaultdict

import numpy as np
import stim

from qecwitness.model.circuits import compacted, qubits_of
from qecwitness.model.locations import probability_of
from qecwitness.model.rounds import Rounds
from qecwitness.model.target import Target
from qecwitness.rates.hits import Floats

_Groups = dict[str, dict[str, float]]


class ErrorBudget:
    """Traces each atom of a circuit to its channels, which takes seconds on a large one."""

    def __init__(self, target: Target) -> None:
        assert target.circuit is not None
        circuit, names = compacted(target.circuit)
        circuit, model = circuit.flattened(), target.model
        rounds, places = Rounds(circuit), _places(circuit)
        numbers = {str(model.atom(atom)): atom for atom in range(model.num_atoms)}
        self._shares: dict[tuple[str, str], dict[int, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        for explained in circuit.explain_detector_error_model_errors():
            errors = explained.circuit_error_locations
            atom = numbers.get(" ".join(str(term.dem_target) for term in explained.dem_error_terms))
            chances = list(map(probability_of, errors))
            for error, chance in zip(errors, chances, strict=True):
                if atom is None or not chance:
                    continue
                channel = error.instruction_targets
                qubits = qubits_of(each.gate_target for each in channel.targets_in_range)
                results, detectors, gates = places[error.stack_frames[0].instruction_offset]
                own = error.flipped_measurement and not channel.gate.startswith("HERALDED")
                gate = channel.gate if own else gates.get(qubits[0], "idle")
                turn = (
                    rounds.of_result(error.flipped_measurement.record_index)
                    if own
                    else rounds.at(results, detectors)
                )
                share = chance / sum(chances)
                for group in (("gate", gate), ("channel", channel.gate), ("round", str(turn))):
                    self._shares[group][atom] += share
                for qubit in qubits:
                    self._shares["qubit", str(names[qubit])][atom] += share / len(qubits)

    def __call__(self, derivatives: Floats) -> _Groups:
        """From the log rate's derivative by each atom's log probability. The largest is first."""
        totals = {
            group: float(derivatives[list(shares)] @ np.array(list(shares.values())))
            for group, shares in self._shares.items()
        }
        budget: _Groups = {by: {} for by in ("gate", "channel", "qubit", "round")}
        for (by, name), total in sorted(totals.items(), key=lambda pair: -pair[1]):
            budget[by][name] = total
        return budget


def _places(circuit: stim.Circuit) -> list[tuple[int, int, dict[int, str]]]:
    """For each instruction: the results and detectors before it, and its tick's gates by qubit."""
    places, results, detectors, gates = [], 0, 0, dict[int, str]()
    for line in circuit:
        gates = {} if line.name == "TICK" else gates
        data = stim.gate_data(line.name)
        if (
            data.is_unitary
            or data.is_reset
            or (line.num_measurements and not line.name.startswith("HERALDED"))
        ):
            qubits = qubits_of(line.targets_copy())
            # Noise goes with the gate before it, or else with the next in the same tick.
            if not gates.keys().isdisjoint(qubits):
                gates = gates.copy()
            gates.update(dict.fromkeys(qubits, line.name))
        places.append((results, detectors, gates))
        results, detectors = results + line.num_measurements, detectors + (line.name == "DETECTOR")
    return places
