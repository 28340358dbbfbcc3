"""The five rewards. This is their only definition: serving, evaluation and training all use it."""

from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from qecwitness.gym.effects import CACHE_SIZE, Effects
from qecwitness.gym.frames import parse_answer

WEIGHTS = {
    "logical_correction": 0.40,
    "syndrome_consistency": 0.20,
    "hamming_overlap": 0.20,
    "format_compliance": 0.10,
    "pymatching_beat": 0.10,
}
_LONGEST_REMEMBERED_TEXT = 128  # prose does not repeat, and would fill the memory


class Score(Struct, frozen=True, gc=False):
    """The weighted `reward`, its five channels, and what may be told once the answer is in.

    Attributes:
        logical_correction: 1 if the frame flips the observables as the noise did.
        syndrome_consistency: the share of checks on which the frame has the net parity.
        hamming_overlap: the Jaccard index of its (qubit, Pauli) pairs and the reference frame's.
        format_compliance: 1, 0.5 for a frame recovered from other text, or 0 for no frame.
        pymatching_beat: 1 if the frame is logically right and PyMatching is wrong.
        reference: PyMatching's answer.
    """

    reward: float
    logical_correction: float
    syndrome_consistency: float
    hamming_overlap: float
    format_compliance: float
    pymatching_beat: float
    pymatching_correct: bool
    reference: str

    @property
    def channels(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in WEIGHTS}


class Reading(NamedTuple):
    x: int
    z: int
    effect: int
    compliance: float


class Scorer:
    def __init__(self, effects: Effects, num_qubits: int) -> None:
        self._effects, self._num_qubits = effects, num_qubits
        # Answers and outcomes repeat a great deal, the more so on small levels.
        self._remembered_reading = lru_cache(CACHE_SIZE)(self._read)
        self._remembered_score = lru_cache(CACHE_SIZE)(self._score)

    def read(self, text: str) -> Reading:
        short = len(text) <= _LONGEST_REMEMBERED_TEXT
        return self._remembered_reading(text) if short else self._read(text)

    def score(self, text: str, actual: int, matched: int) -> Score:
        """Judges an answer, given the effects of the real error and of PyMatching's frame."""
        if len(text) <= _LONGEST_REMEMBERED_TEXT:
            return self._remembered_score(text, actual, matched)
        return self._score(text, actual, matched)

    def _read(self, text: str) -> Reading:
        frame, compliance = parse_answer(text, self._num_qubits)
        if frame is None:
            return Reading(0, 0, 0, compliance)
        return Reading(*frame, self._effects.of_frame(frame), compliance)

    def _score(self, text: str, actual: int, matched: int) -> Score:
        effects = self._effects
        x, z, effect, compliance = self.read(text)
        logical = consistency = overlap = beat = 0.0
        if compliance:
            wrong = effect ^ actual
            logical = float(not wrong >> effects.num_checks)
            consistency = 1 - (wrong & effects.check_bits).bit_count() / effects.num_checks
            reference_x, reference_z = effects.frame(matched)
            shared = ((x | z) & ~(x ^ reference_x | z ^ reference_z)).bit_count()
            either = (x | z).bit_count() + (reference_x | reference_z).bit_count() - shared
            overlap = shared / either if either else 1.0
            beat = logical * (matched != actual)
        channels = logical, consistency, overlap, compliance, beat
        # Rounding makes a perfect answer 0.9 and not 0.9000000000000001.
        reward = round(sum(map(float.__mul__, WEIGHTS.values(), channels)), 12)
        return Score(reward, *channels, matched == actual, effects.text(matched))
