"""Between frames and their effects at the readout.

An *effect* is one integer: a bit for each check's net parity, then a bit for each observable.
Frames with equal effects are the same correction.
"""

from functools import lru_cache

import numpy as np
import pymatching

from qecwitness.gym.bits import ParityMap, from_ints, pack, to_ints, unpack
from qecwitness.gym.frames import Frame, parse_answer
from qecwitness.gym.readout import Readout, total
from qecwitness.gym.rewards import CACHE_SIZE, Reading
from qecwitness.model.faults import Packed
from qecwitness.model.gf2 import Echelon, mask_of


class Effects:
    """`words` are those of a reference answer: for each qubit, the Pauli that its readout sees."""

    def __init__(self, readout: Readout) -> None:
        parities = readout.checks + readout.observables
        self.num_checks = len(readout.checks)
        self.words = [f"{q}:{'Z' if b == 'X' else 'X'}" for q, b in enumerate(readout.bases)]
        self._num_observables = len(readout.observables)
        self.net_syndromes = ParityMap([c.detectors for c in readout.checks], len(readout.sources))
        self._offsets = ParityMap([o.detectors for o in readout.observables], len(readout.sources))
        self._flipped_by_x = mask_of(q for q, basis in enumerate(readout.bases) if basis != "X")
        self._flipped_by_z = mask_of(q for q, basis in enumerate(readout.bases) if basis != "Z")

        qubits = len(readout.qubits)
        matrix = unpack(from_ints([parity.qubits for parity in parities], qubits), qubits)
        self._of_qubit = to_ints(pack(matrix.T))
        self._num_qubits, self._span = qubits, Echelon(first_pivot=qubits)
        for qubit, effect in enumerate(self._of_qubit):
            self._span.add(effect << qubits | 1 << qubit)
        # With an observable along a boundary, matching gives the lightest frame in either class.
        # Failing that it sees the checks alone, and failing that it is of no help.
        self._matched_bits = next(
            rows
            for rows in (len(parities), self.num_checks, 0)
            if matrix[:rows].sum(axis=0).max() <= 2
        )
        ties_to_low_qubits = 1 + np.arange(qubits) / qubits**2
        self._matcher = pymatching.Matching(matrix[: self._matched_bits], ties_to_low_qubits)
        self.frame = lru_cache(CACHE_SIZE)(self._frame)
        self.text = lru_cache(CACHE_SIZE)(lambda effect: str(self.frame(effect)))

    @property
    def every_class_has_a_frame(self) -> bool:
        classes = (1 << self.num_checks + index for index in range(self._num_observables))
        return not any(self._some_qubits(effect) >> self._num_qubits for effect in classes)

    def read(self, text: str) -> Reading:
        frame, compliance = parse_answer(text, self._num_qubits)
        if frame is None:
            return Reading(0, 0, 0, compliance)
        return Reading(*frame, self.of_frame(frame), compliance)

    def of_frame(self, frame: Frame) -> int:
        return total(self._of_qubit, frame.x & self._flipped_by_x ^ frame.z & self._flipped_by_z)

    def of_shots(self, events: Packed, flips: Packed) -> list[int]:
        """The effect that explains each shot's events and makes its observables flip so."""
        nets, classes = to_ints(self.net_syndromes(events)), to_ints(flips ^ self._offsets(events))
        shift = self.num_checks
        return [net | bits << shift for net, bits in zip(nets, classes, strict=True)]

    def flips(self, events: Packed, effects: list[int]) -> Packed:
        """The observable flips that these effects stand for: the inverse of `of_shots`."""
        classes = from_ints(
            [effect >> self.num_checks for effect in effects], self._num_observables
        )
        return classes ^ self._offsets(events)

    def _some_qubits(self, effect: int) -> int:
        """Qubits whose flips have this effect. If there are none, higher bits are set too."""
        return self._span.reduce(effect << self._num_qubits)

    def _frame(self, effect: int) -> Frame:
        """The one reference frame with this effect."""
        qubits = 0
        if self._matched_bits:
            wanted = unpack(from_ints([effect], effect.bit_length() + 1), self._matched_bits)[0]
            qubits = mask_of(np.flatnonzero(self._matcher.decode(wanted)).tolist())
        qubits ^= self._some_qubits(effect ^ total(self._of_qubit, qubits))
        return Frame(qubits & self._flipped_by_x, qubits & ~self._flipped_by_x)
