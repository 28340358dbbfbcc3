"""What the final readout of a memory circuit can see: its data qubits, checks and observables.

A check's detectors, XORed over all rounds, leave only final measurements of data qubits. That
XOR is the check's *net parity*. It is the syndrome of the error left on the data, and so of a
right frame. All of it is found from the circuit's own annotations, by elimination over GF(2).
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import stim

from qecwitness.model.gf2 import Echelon, mask_of, ones

_BASES = {"M": "Z", "MR": "Z", "MX": "X", "MRX": "X", "MY": "Y", "MRY": "Y"}


class Parity(NamedTuple):
    """A parity of data qubits at the readout, and the detectors that go with it, as bit masks.

    For a check, the detectors add up to that parity. For an observable, they add up to the
    difference between the observable and that parity, and there are usually none.
    """

    qubits: int
    detectors: int


class LastMeasurement(NamedTuple):
    """A detector's last measurement, of data if it has any: its qubit, and its round there."""

    qubit: int | None
    round: int


@dataclass(frozen=True)
class Readout:
    """Data qubits are numbered from 0, in the order of their indices in the circuit.

    Attributes:
        qubits: each data qubit's index in the circuit.
        bases: the letter of the basis that each is measured in.
        sources: one per detector.
    """

    qubits: tuple[int, ...]
    bases: str
    checks: tuple[Parity, ...]
    observables: tuple[Parity, ...]
    sources: tuple[LastMeasurement, ...]


def find_readout(circuit: stim.Circuit) -> Readout | None:
    """None unless the observables, and some checks, are parities of final single measurements."""
    sources, last, detectors, observables = _records(circuit)
    # An ancilla's last result is either known from detectors alone or part of no final parity.
    known = Echelon()
    for detector in detectors:
        known.add(detector)
    candidates = mask_of(index for index, _ in last.values() if known.reduce(1 << index))
    random_ancillas = 0
    for detector in detectors:
        touched = detector & candidates
        if touched.bit_count() == 1 and sources[touched.bit_length() - 1].round > 1:
            random_ancillas |= touched
    final = candidates & ~random_ancillas

    # Early detectors go in first, so that each check is closed by one detector of the readout.
    count = len(detectors)
    earlier = Echelon(first_pivot=count)
    checks = []
    for index in sorted(range(count), key=lambda i: bool(detectors[i] & final)):
        used = earlier.add((detectors[index] & ~final) << count | 1 << index)
        if used and (records := total(detectors, used)):
            checks.append((records, used))
    logicals = []
    for observable in observables:
        rest, used = divmod(earlier.reduce((observable & ~final) << count), 1 << count)
        logicals.append((observable ^ total(detectors, used), used))
        if rest or not logicals[-1][0]:
            return None
    if not checks:
        return None

    data = sorted(q for q, (i, _) in last.items() if any(r >> i & 1 for r, _ in checks + logicals))
    number = {last[qubit][0]: position for position, qubit in enumerate(data)}

    def source(detector: int) -> LastMeasurement:
        """Data and ancillas may be measured together, in any order."""
        on_data = [index for index in ones(detector) if index in number]
        index = max(on_data, default=detector.bit_length() - 1)
        return sources[index] if detector else LastMeasurement(None, 0)

    def parities(found: list[tuple[int, int]]) -> tuple[Parity, ...]:
        return tuple(Parity(mask_of(number[i] for i in ones(r)), used) for r, used in found)

    return Readout(
        tuple(data),
        "".join(last[qubit][1] for qubit in data),
        parities(checks),
        parities(logicals),
        tuple(map(source, detectors)),
    )


def total(rows: Sequence[int], chosen: int) -> int:
    """The XOR of the rows at the ones of `chosen`."""
    result = 0
    for index in ones(chosen):
        result ^= rows[index]
    return result


def _records(
    circuit: stim.Circuit,
) -> tuple[list[LastMeasurement], dict[int, tuple[int, str]], list[int], list[int]]:
    """Each measurement; each qubit's last one; the measurements of detectors and observables."""
    sources: list[LastMeasurement] = []
    last: dict[int, tuple[int, str]] = {}
    times: Counter[int] = Counter()
    detectors, observables = [], [0] * circuit.num_observables
    for instruction in circuit.flattened():
        if instruction.name in _BASES:
            for target in instruction.targets_copy():
                times[target.value] += 1
                last[target.value] = len(sources), _BASES[instruction.name]
                sources.append(LastMeasurement(target.value, times[target.value]))
        elif instruction.name in ("DETECTOR", "OBSERVABLE_INCLUDE"):
            targets = [t for t in instruction.targets_copy() if t.is_measurement_record_target]
            records = mask_of(len(sources) + target.value for target in targets)
            if instruction.name == "DETECTOR":
                detectors.append(records)
            else:
                observables[int(instruction.gate_args_copy()[0])] ^= records
        else:
            sources += [LastMeasurement(None, 0)] * instruction.num_measurements
    return sources, last, detectors, observables
