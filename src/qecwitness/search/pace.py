"""How long a subject's calls take, which sets their size and when one counts as stalled."""

import math

_CALL_SECONDS = 0.1  # long enough to hide a call's overhead, short enough to stop on time


class Pace:
    """A stall is only a suspicion: a hang is confirmed against the full deadline."""

    def __init__(self, deadline: float) -> None:
        self.patience = deadline / 3
        self.fastest_call, self._slowest_shot = math.inf, 0.0
        self.usual_shot = self._last_shot = 0.0  # the quicker of the last two calls' times per shot
        self._deadline, self._has_stalled = deadline, False
        self._per_shot: dict[str, float] = {}
        self._largest: dict[str, int] = {}
        self._outgrown: set[str] = set()

    def size(self, strategy: str, seconds_left: float) -> int:
        if strategy not in self._per_shot:
            return 1
        seconds = min(max(_CALL_SECONDS, self.fastest_call), seconds_left)
        if self._largest[strategy] == 1 and 2 * self._slowest_shot < seconds_left:
            return 2  # one shot does not tell a call's overhead from the time for each shot
        most = self._largest[strategy] * (1 if strategy in self._outgrown else 8)
        return max(1, int(min(seconds / self._per_shot[strategy], most)))

    def outgrew(self, strategy: str, shots: int) -> bool:
        """Whether a call that ran out of memory was the largest yet. Calls then stop growing."""
        if larger := shots > self._largest.get(strategy, 1):
            self._outgrown.add(strategy)
        return larger

    def stall_seconds(self, strategy: str, shots: int) -> float:
        per_shot = self._per_shot.get(strategy, max(self._per_shot.values(), default=0))
        overhead = self.fastest_call if self.fastest_call < math.inf else 0
        return self.patience + 3 * self._slowest_shot + 10 * (overhead + shots * per_shot)

    def first_wait(self, strategy: str) -> float:
        """Before anything is known, slow and hung look alike, so the whole deadline applies."""
        return self._deadline * (strategy not in self._per_shot and not self._has_stalled)

    def answered(self, strategy: str, shots: int, seconds: float) -> None:
        self.fastest_call = min(self.fastest_call, seconds)
        marginal = max(seconds - self.fastest_call, seconds / 20) / max(shots - 1, 1)
        self._slowest_shot = max(seconds if shots == 1 else 0, self._slowest_shot * 0.9)
        self.usual_shot, self._last_shot = min(seconds / shots, self._last_shot), seconds / shots
        self._per_shot[strategy] = max(marginal, self._per_shot.get(strategy, 0) / 8, 1e-9)
        self._largest[strategy] = max(shots, self._largest.get(strategy, 1))

    def stalled(self) -> None:
        """After one long wait, further ones would only use up the budget."""
        if not self._has_stalled:
            self.patience, self._has_stalled = self._deadline / 12, True

    def is_slow(self, seconds: float) -> bool:
        """Whether a shot took well over what the quickest did."""
        return seconds > max(0.005, 5 * self.fastest_call)
