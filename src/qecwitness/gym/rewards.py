"""The five rewards. This is their only definition: serving, evaluation and training all use it."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

if TYPE_CHECKING:
    from qecwitness.gym.effects import Effects
    from qecwitness.gym.flips import ObservableFlips

WEIGHTS = {
    "logical_correction": 0.40,
    "syndrome_consistency": 0.20,
    "hamming_overlap": 0.20,
    "format_compliance": 0.10,
    "pymatching_beat": 0.10,
}
CACHE_SIZE = 1 << 14  # every effect of a distance 5 memory, with room to spare
_LONGEST_REMEMBERED_TEXT = 128  # prose does not repeat, and would fill the memory


class Score(Struct, frozen=True, gc=False):
    """The weighted `reward`, its five channels, and what may be told once the answer is in.

    A channel is None on a level that lacks what it needs: a lattice, or PyMatching's answer.

    Attributes:
        logical_correction: 1 if the frame flips the observables as the noise did.
        syndrome_consistency: the share of checks on which the frame has the net parity.
        hamming_overlap: the Jaccard index of its (qubit, Pauli) pairs and the reference frame's.
        format_compliance: 1, 0.5 for a frame recovered from other text, or 0 for no frame.
        pymatching_beat: 1 if the frame is logically right and PyMatching is wrong.
        reference: PyMatching's answer.
        truth: an answer that undoes the noise of this very shot.
    """

    reward: float
    logical_correction: float
    syndrome_consistency: float | None
    hamming_overlap: float | None
    format_compliance: float
    pymatching_beat: float | None
    pymatching_correct: bool | None
    reference: str | None
    truth: str = ""

    @property
    def channels(self) -> dict[str, float]:
        """Those that the level has."""
        return {name: value for name in WEIGHTS if (value := getattr(self, name)) is not None}


class Reading(NamedTuple):
    x: int
    z: int
    effect: int
    compliance: float


class Scorer:
    """`weights` are those of the channels that apply, rescaled to add up to 1."""

    def __init__(self, effects: "Effects | ObservableFlips", has_matching: bool) -> None:
        self._effects, self._has_matching = effects, has_matching
        applies = {
            "syndrome_consistency": effects.num_checks > 0,
            "hamming_overlap": effects.frame is not None,
            "pymatching_beat": has_matching,
        }
        kept = {name: weight for name, weight in WEIGHTS.items() if applies.get(name, True)}
        whole = round(sum(kept.values()), 12)
        self.weights = {name: weight / whole for name, weight in kept.items()}
        # Answers and outcomes repeat a great deal, the more so on small levels.
        self._remembered_reading = lru_cache(CACHE_SIZE)(effects.read)
        self._remembered_score = lru_cache(CACHE_SIZE)(self._score)

    def read(self, text: str) -> Reading:
        short = len(text) <= _LONGEST_REMEMBERED_TEXT
        return self._remembered_reading(text) if short else self._effects.read(text)

    def score(self, text: str, actual: int, matched: int) -> Score:
        """Judges an answer, given the effects of the real error and of PyMatching's frame."""
        if len(text) <= _LONGEST_REMEMBERED_TEXT:
            return self._remembered_score(text, actual, matched)
        return self._score(text, actual, matched)

    def _score(self, text: str, actual: int, matched: int) -> Score:
        effects, checks = self._effects, self._effects.num_checks
        x, z, effect, compliance = self.read(text)
        logical = consistency = overlap = beat = 0.0
        if compliance:
            wrong = effect ^ actual
            logical = float(not wrong >> checks)
            beat = logical * (matched != actual)
            if effects.frame is not None:
                consistency = 1 - (wrong & (1 << checks) - 1).bit_count() / checks
                reference_x, reference_z = effects.frame(matched)
                shared = ((x | z) & ~(x ^ reference_x | z ^ reference_z)).bit_count()
                either = (x | z).bit_count() + (reference_x | reference_z).bit_count() - shared
                overlap = shared / either if either else 1.0
        values = dict(zip(WEIGHTS, (logical, consistency, overlap, compliance, beat), strict=True))
        channels: dict[str, Any] = {n: values[n] if n in self.weights else None for n in WEIGHTS}
        return Score(
            # Rounding makes a perfect answer 0.9 and not 0.9000000000000001.
            round(sum(weight * values[name] for name, weight in self.weights.items()), 12),
            **channels,
            pymatching_correct=matched == actual if self._has_matching else None,
            reference=effects.text(matched) if self._has_matching else None,
            truth=effects.text(actual),
        )
