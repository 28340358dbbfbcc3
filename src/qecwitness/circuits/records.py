"""Which measurement results a circuit's detectors, observables and feedback read."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
import stim
from numpy.typing import NDArray

from qecwitness.model.circuits import unrolled
from qecwitness.model.sparse import parity_matrix


class Records(NamedTuple):
    """A result that is named twice cancels.

    Attributes:
        detectors: 0/1 matrix of shape (detectors, measurements).
        observables: the same, of shape (observables, measurements).
        unused: the results that neither of them reads, nor any gate. MPAD's are left out.
    """

    detectors: sp.csr_array
    observables: sp.csr_array
    unused: NDArray[np.intp]

    @classmethod
    def of(cls, circuit: stim.Circuit) -> Self:
        rows: list[int] = []
        results: list[int] = []
        used, count, detector = np.zeros(circuit.num_measurements, bool), 0, 0
        first_observable = circuit.num_detectors
        read: dict[int, tuple[stim.CircuitInstruction, str, int, list[int]]] = {}
        for line in unrolled(circuit):
            if id(line) not in read:  # a loop repeats its instructions, which are slow to read
                read[id(line)] = line, line.name, line.num_measurements, _look_backs(line)
            _, name, measured, backs = read[id(line)]
            if name == "DETECTOR":
                rows += [detector] * len(backs)
                results += [count + back for back in backs]
                detector += 1
            elif name == "OBSERVABLE_INCLUDE":
                rows += [first_observable + int(line.gate_args_copy()[0])] * len(backs)
                results += [count + back for back in backs]
            elif name == "MPAD":
                used[count : count + measured] = True
            elif backs:
                used[[count + back for back in backs]] = True
            count += measured
        shape = (first_observable + circuit.num_observables, count)
        parities = parity_matrix(np.array(rows, np.int64), np.array(results, np.int64), shape)
        used[parities.indices] = True
        return cls(parities[:first_observable], parities[first_observable:], np.flatnonzero(~used))


def _look_backs(line: stim.CircuitInstruction) -> list[int]:
    if not stim.gate_data(line.name).takes_measurement_record_targets:
        return []
    return [target.value for target in line.targets_copy() if target.is_measurement_record_target]
