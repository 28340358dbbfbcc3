"""Names and places for a level's qubits, checks and detectors: what a prompt or a drawing shows."""

from collections import Counter, defaultdict
from itertools import permutations

import stim
from msgspec import Struct

from qecwitness.gym.readout import Readout
from qecwitness.gym.surface import SurfaceSpec, plaquettes
from qecwitness.model.circuits import qubits_of, rewritten, unrolled
from qecwitness.model.gf2 import ones

ANCILLA = "A"
"""In place of a basis, for a check that is known only by its ancilla."""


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


def describe(circuit: stim.Circuit, readout: Readout, spec: SurfaceSpec | None) -> Geometry:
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
    data = set(readout.qubits)
    if spec:
        unseen = [(p.ancilla, p.basis, list(p.qubits)) for p in plaquettes(spec.distance)]
        unseen = [check for check in unseen if check[1] not in readout.bases]
    else:
        ownerless = [source.qubit for i, source in enumerate(readout.sources) if not owners[i]]
        ancillas = [q for q in dict.fromkeys(ownerless) if q is not None and q not in data]
        met = _partners(circuit, readout)
        unseen = [(ancilla, ANCILLA, sorted(met[ancilla])) for ancilla in ancillas]
    of_ancilla = {q: add(basis, qubits, read_out=False) for q, basis, qubits in unseen}

    detectors = []
    for index, (qubit, time) in enumerate(readout.sources):
        check = "+".join(owners[index]) or of_ancilla.get(-1 if qubit is None else qubit)
        detectors.append(Detector(check or f"detector {index}", None if qubit in data else time))
    coordinates = circuit.get_final_qubit_coordinates()
    positions = [coordinates.get(qubit, [])[:2] for qubit in readout.qubits]
    return Geometry(
        positions if all(len(position) == 2 for position in positions) else [],
        readout.bases,
        checks,
        [list(ones(observable.qubits)) for observable in readout.observables],
        detectors,
    )


def _partners(circuit: stim.Circuit, readout: Readout) -> dict[int, set[int]]:
    """For each qubit of the circuit, the data qubits that it shares a gate with."""
    number = {qubit: position for position, qubit in enumerate(readout.qubits)}
    partners = defaultdict(set)
    for line in unrolled(rewritten(circuit, most_repeats=1)):
        gate = stim.gate_data(line.name)
        if gate.is_unitary and gate.is_two_qubit_gate:
            for pair in map(qubits_of, line.target_groups()):
                for qubit, other in permutations(pair, 2):
                    if other in number:
                        partners[qubit].add(number[other])
    return partners
