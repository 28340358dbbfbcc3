"""Answers that name the observables to flip, on a level with no lattice to draw a frame on."""

import re
from collections.abc import Callable

from qecwitness.gym.bits import from_ints, to_ints
from qecwitness.gym.frames import MAX_ANSWER_CHARS, parse_answer
from qecwitness.gym.prose import NO_CORRECTION, PAIR
from qecwitness.gym.rewards import Reading
from qecwitness.model.faults import Packed
from qecwitness.model.gf2 import ones

_PAIRS = re.compile(PAIR, re.ASCII | re.IGNORECASE)
_OBSERVABLE = re.compile(r"(?<![^\W_])(?:(L)|l)(\d{1,9}+)(?![^\W_])", re.ASCII)
_ONLY_SPACE_BETWEEN = re.compile(r"(?<=\d) ++(?=L\d)", re.ASCII)


class ObservableFlips:
    """The counterpart of `Effects` with no checks: an effect is a bit for each observable."""

    num_checks = 0
    frame: Callable[[int], tuple[int, int]] | None = None

    def __init__(self, num_observables: int) -> None:
        self._count = num_observables
        self.words = [f"L{index}" for index in range(num_observables)]

    def text(self, effect: int) -> str:
        return ", ".join(self.words[index] for index in ones(effect)) or NO_CORRECTION

    def read(self, text: str) -> Reading:
        """Reads `L0, L2` as the frame `0:X, 2:X`, so that both are found in prose alike."""
        if len(text) <= MAX_ANSWER_CHARS:
            text = _ONLY_SPACE_BETWEEN.sub(", ", _PAIRS.sub("frame", text))
            text = _OBSERVABLE.sub(lambda name: f"{name[2]}:{'X' if name[1] else 'x'}", text)
        frame, compliance = parse_answer(text, self._count)
        return Reading(0, 0, frame.x if frame else 0, compliance)

    def of_shots(self, events: Packed, flips: Packed) -> list[int]:
        return to_ints(flips)

    def flips(self, events: Packed, effects: list[int]) -> Packed:
        return from_ints(effects, self._count)

    def net_syndromes(self, events: Packed) -> Packed:
        """No detectors are known to belong together, so each stands for itself."""
        return events
