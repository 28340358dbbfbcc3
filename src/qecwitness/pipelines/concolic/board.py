"""What the probes of one search have shown: the sites that they reached, and how near they came."""

from collections import defaultdict
from collections.abc import Generator

from qecwitness.model.faults import Fault
from qecwitness.tracing.operands.log import Log
from qecwitness.tracing.operands.nearness import Goal, scores

Probes = Generator[Fault | None, Log, None]
"""A task. It yields a fault to be sent its log, or None to give up its turn during long sums."""

_FEWEST_ALIKE = 24  # A score that was the same on this many faults does not depend on them.


class Board:
    """Attributes:
    rated: for each goal, its score on every fault that was rated and that reached its site.
    reaching: for each site with operands, those faults.
    new_goals, new_sites: what no task has been given yet.
    """

    def __init__(self) -> None:
        self.rated: dict[Goal, dict[Fault, float]] = {}
        self.reaching: dict[int, list[Fault]] = {}
        self.new_goals: list[Goal] = []
        self.new_sites: list[int] = []
        self.best: dict[Goal, float] = {}
        self._most: dict[Goal, float] = defaultdict(float)
        self._ways: set[tuple[int, int]] = set()

    def notice(self, fault: Fault, log: Log) -> None:
        """Rating takes as long as a run, so most runs are rated only if they went a new way."""
        ways = {(site, way) for site, all_ in log.outcomes.items() for way in (0, 1) if way in all_}
        new_site = any(pairs and site not in self.reaching for site, pairs in log.pairs.items())
        if new_site or not ways <= self._ways:
            self._ways |= ways
            self.rate(fault, log)

    def rate(self, fault: Fault, log: Log) -> None:
        for site in sorted({*log.pairs, *log.outcomes}):
            if log.pairs.get(site):
                self.new_sites += [site] * (site not in self.reaching)
                self.reaching.setdefault(site, []).append(fault)
            for aim, score in scores(log, site).items():
                goal = Goal(site, aim)
                self.new_goals += [goal] * (goal not in self.rated)
                self.rated.setdefault(goal, {})[fault] = score.value
                self.best[goal] = max(score.value, self.best.get(goal, score.value))
                self._most[goal] = max(score.most, self._most[goal])

    def is_met(self, goal: Goal) -> bool:
        return self.best[goal] >= self._most[goal]

    def is_fixed(self, goal: Goal) -> bool:
        rated = self.rated[goal]
        return len(rated) >= _FEWEST_ALIKE and len(set(rated.values())) == 1
