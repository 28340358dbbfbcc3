"""One client's way through the named levels."""

from msgspec import Struct

from qecwitness.errors import InputError

# A blind policy averages 0.55, which over this window is seven standard deviations below 0.80.
THRESHOLDS = {"L1_warmup": 0.80, "L2_target": 0.70, "L3_stretch": 0.30}
WINDOW = 200

_ORDER = list(THRESHOLDS)
_WHOLE_WINDOW = (1 << WINDOW) - 1


class CurriculumProgress(Struct, frozen=True):
    """`mean_logical_correction` is over the `episodes` now in the window, at most 200."""

    level: str
    threshold: float
    episodes: int
    mean_logical_correction: float


class Curriculum:
    """Promotes when the mean `logical_correction` of 200 episodes reaches the level's threshold.

    The window is the 200 episodes *handed out* up to the latest one answered. An episode counts
    as 0 until it is answered, so skipping hard ones does not help, while episodes fetched ahead
    of time do no harm.
    """

    def __init__(self, level: str = _ORDER[0]) -> None:
        if level not in THRESHOLDS:
            raise InputError(f"{level!r} is not in the curriculum. Use one of {', '.join(_ORDER)}.")
        self.level = level
        self._issued = 0
        self._first, self._latest = 0, -1  # tickets: this level's first, and the latest answered
        self._right = 0  # bit i: whether the episode i before the latest was answered rightly

    def issue(self, count: int) -> range:
        """Tickets for new episodes at the current level."""
        self._issued += count
        return range(self._issued - count, self._issued)

    def record(self, ticket: int, logical_correction: float) -> None:
        if ticket < self._first:
            return
        if ticket > self._latest:
            self._right = self._right << min(ticket - self._latest, WINDOW) & _WHOLE_WINDOW
            self._latest = ticket
        if logical_correction and self._latest - ticket < WINDOW:
            self._right |= 1 << self._latest - ticket
        full = self._latest - self._first + 1 >= WINDOW
        passed = full and self._right.bit_count() / WINDOW >= THRESHOLDS[self.level]
        if passed and self.level != _ORDER[-1]:
            self.level = _ORDER[_ORDER.index(self.level) + 1]
            self._first, self._latest, self._right = self._issued, self._issued - 1, 0

    @property
    def progress(self) -> CurriculumProgress:
        episodes = min(self._latest - self._first + 1, WINDOW)
        mean = self._right.bit_count() / max(episodes, 1)
        return CurriculumProgress(self.level, THRESHOLDS[self.level], episodes, mean)
