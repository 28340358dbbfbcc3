"""What the probes of one search have shown: the sites that they reached, and how near they came."""

from collections import defaultdict
from collections.abc import Generator

from qecwitness.model.faults import Fault
from qecwitness.tracing.operands.log import Log
from qecwitness.tracing.operands.nearness import Goal, scores

Probes = Generator[Fault | None, Log, None]
"""A task. It yields a fault to be sent its log, or None to give up its turn during long sums."""


class Board:
    """All tasks share it.

    Attributes:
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
        self._varying: set[Goal] = set()
        self._given: set[Goal] = set()
        self._ways: set[tuple[int, int]] = set()

    def notice(self, fault: Fault, log: Log) -> bool:
        """Whether the run went a new way. Only then is it rated, which takes as long as a run."""
        ways = {(site, way) for site, all_ in log.outcomes.items() for way in (0, 1) if way in all_}
        new_site = any(pairs and site not in self.reaching for site, pairs in log.pairs.items())
        if is_new := new_site or not ways <= self._ways:
            self._ways |= ways
            self.rate(fault, log)
        return is_new

    def rate(self, fault: Fault, log: Log) -> None:
        for site in sorted({*log.pairs, *log.outcomes, *log.peaks}):
            if log.pairs.get(site):
                self.new_sites += [site] * (site not in self.reaching)
                self.reaching.setdefault(site, []).append(fault)
            for aim, score in scores(log, site).items():
                goal = Goal(site, aim)
                self.rated.setdefault(goal, {})[fault] = score.value
                if score.value != self.best.setdefault(goal, score.value):
                    self._varying.add(goal)
                self.best[goal] = max(score.value, self.best[goal])
                self._most[goal] = max(score.most, self._most[goal])
                if goal not in self._given and self.is_open(goal):
                    self._given.add(goal)
                    self.new_goals.append(goal)

    def is_open(self, goal: Goal) -> bool:
        """Whether it is worth a climb now."""
        if self.best[goal] >= self._most[goal]:
            return False
        if goal.aim == "equal":  # Until both sides were met, a climb to the other leads through it.
            return all(self.best[Goal(goal.site, aim)] >= 0 for aim in ("above", "below"))
        # The same score with no fault as with all others comes from code that ignores the fault.
        return goal in self._varying or () not in self.rated[goal]

    def give_back(self, goal: Goal) -> None:
        """It will be news again if it opens."""
        self._given.discard(goal)
