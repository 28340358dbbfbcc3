"""Divides a circuit into rounds, which Stim does not mark."""

import bisect
from collections.abc import Iterator

import stim

from qecwitness.model.circuits import qubits_of, unrolled
from qecwitness.model.heralds import HERALDED_GATES


class Rounds:
    """The fewest rounds in which no check is measured twice, however the checks are grouped."""

    def __init__(self, circuit: stim.Circuit) -> None:
        self._circuit = circuit
        # By result: what was measured, the first result of its instruction, the detectors before.
        self._results: dict[int, tuple[tuple[int, ...], int, int]] = {}
        self._detectors: list[list[int]] = []
        self._declared: list[int] = []  # for each detector, the results before it
        count, read = 0, dict[int, tuple[stim.CircuitInstruction, list[tuple[int, ...]]]]()
        for line in unrolled(circuit):
            if id(line) not in read:  # a loop repeats its instructions, which are slow to read
                read[id(line)] = line, _operands(line)
            operands = read[id(line)][1]
            if line.name == "DETECTOR":
                results = (count + back for back in operands[0])
                self._detectors.append(sorted(r for r in results if r in self._results))
                self._declared.append(count)
            elif operands:
                for result, qubits in enumerate(operands, count):
                    self._results[result] = qubits, count, len(self._detectors)
            count += line.num_measurements
        self._order, self._starts = list(self._results), [0]
        pairs = list(self._compared()) or list(self._measured_again())
        for later, earlier in sorted(pairs):
            if self._starts[-1] <= earlier:
                first = self._results[later][1]
                self._starts.append(first if first > earlier else later)

    def of_result(self, result: int) -> int:
        """Rounds count from 1."""
        return bisect.bisect_right(self._starts, result)

    def at(self, results: int, detectors: int) -> int:
        """The round after so many results and detectors: that of the next of either."""
        place = bisect.bisect_left(self._order, results)
        following = (
            self._order[place] if place < len(self._order) else self._circuit.num_measurements
        )
        for detector in range(detectors, bisect.bisect_right(self._declared, following)):
            if self._detectors[detector]:
                return self.of_result(self._order[place - 1])
        return self.of_result(following)

    def _compared(self) -> Iterator[tuple[int, int]]:
        """Results of one check in different rounds, as detectors show them, the later first."""
        latest: dict[tuple[float, ...], int] = {}
        for detector, at in self._circuit.get_detector_coordinates().items():
            if not (results := self._detectors[detector]):
                continue
            last, _, group = self._results[results[-1]]
            # A detector often joins several results of one round, but never two of one qubit.
            fresh = [result for result in results if self._results[result][2] == group]
            if older := results[: -len(fresh)]:
                yield fresh[0], older[-1]
            yield from ((fresh[-1], r) for r in fresh[:-1] if self._results[r][0] == last)
            # Time is the third coordinate, or the second of two.
            time = min(2, len(at) - 1)
            place = (*at[:time], *at[time + 1 :], *last)
            if time > 0 and latest.get(place, results[-1]) < results[-1]:
                yield results[-1], latest[place]
            latest[place] = results[-1]

    def _measured_again(self) -> Iterator[tuple[int, int]]:
        latest: dict[tuple[int, ...], int] = {}
        for result, (qubits, _, _) in self._results.items():
            if qubits in latest:
                yield result, latest[qubits]
            latest[qubits] = result


def _operands(line: stim.CircuitInstruction) -> list[tuple[int, ...]]:
    """A detector's look-backs, or for each real measurement its qubits and Paulis."""
    if line.name == "DETECTOR":
        return [tuple(target.value for target in line.targets_copy())]
    if not line.num_measurements or line.name in (*HERALDED_GATES, "MPAD"):
        return []
    return [
        (*qubits_of(group), *(ord(target.pauli_type) for target in group))
        for group in line.target_groups()
    ]
