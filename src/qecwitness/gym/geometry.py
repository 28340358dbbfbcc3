"""Names and places for a level's qubits, checks and detectors: what a prompt or a drawing shows."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import stim
from msgspec import Struct

from qecwitness.gym.readout import Readout
from qecwitness.gym.surface import Plaquette
from qecwitness.model.gf2 import ones


class Check(Struct, frozen=True):
    """A stabilizer. The readout sees those that are `read_out`, which come first."""

    name: str
    basis: str
    qubits: list[int]
    read_out: bool


class Detector(Struct, frozen=True):
    """A change of one check in one round, counted from 1; None is the final readout."""

    check: str
    round: int | None


class Geometry(Struct, frozen=True):
    """`positions` and `bases` have an entry per data qubit; positions are empty if unknown."""

    positions: list[list[float]]
    bases: str
    checks: list[Check]
    observables: list[list[int]]
    detectors: list[Detector]


def describe(circuit: stim.Circuit, readout: Readout, plaquettes: Sequence[Plaquette]) -> Geometry:
    """`plaquettes` gives the supports of the checks that the readout cannot see, if known."""
    checks: list[Check] = []
    counts: Counter[str] = Counter()

    def add(basis: str, qubits: list[int], *, read_out: bool) -> str:
        checks.append(Check(f"{basis}{counts[basis]}", basis, qubits, read_out))
        counts[basis] += 1
        return checks[-1].name

    owners = defaultdict(list)
    for parity in readout.checks:
        qubits = list(ones(parity.qubits))
        bases = {readout.bases[qubit] for qubit in qubits}
        name = add(bases.pop() if len(bases) == 1 else "S", qubits, read_out=True)
        for detector in ones(parity.detectors):
            owners[detector].append(name)
    of_ancilla = {
        plaquette.ancilla: add(plaquette.basis, list(plaquette.qubits), read_out=False)
        for plaquette in plaquettes
        if plaquette.basis not in readout.bases
    }

    detectors, data = [], set(readout.qubits)
    for index, (qubit, time) in enumerate(readout.sources):
        other = f"detector {index}" if qubit is None else of_ancilla.get(qubit, f"ancilla {qubit}")
        detectors.append(
            Detector("+".join(owners[index]) or other, None if qubit in data else time)
        )
    coordinates = circuit.get_final_qubit_coordinates()
    positions = [coordinates.get(qubit, [])[:2] for qubit in readout.qubits]
    return Geometry(
        positions if all(len(position) == 2 for position in positions) else [],
        readout.bases,
        checks,
        [list(ones(observable.qubits)) for observable in readout.observables],
        detectors,
    )
