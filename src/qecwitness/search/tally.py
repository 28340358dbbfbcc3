"""Adds up the outcomes of a search, and keeps the lightest witness of each problem."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from qecwitness.model.failures import Problem
from qecwitness.search.baseline import Baseline
from qecwitness.search.coverage import Coverage
from qecwitness.search.isolation import Isolation
from qecwitness.search.results import Run
from qecwitness.search.review import UNDECIDED, UPHELD
from qecwitness.search.subject import Subject
from qecwitness.search.units import Outcome, Suspect
from qecwitness.search.witness import Witness

_MOST_KEYS = 1_000_000  # of distinct faults in one count, which then take 60 MB
_MOST_FAILED_ISOLATIONS = 6  # after which a problem that never recurs stops costing time


@dataclass
class Sightings:
    """One problem: its lightest witness so far, and the inputs that showed it.

    `minimal` is said of that witness, and `unfinished` is a shrink that can go on.
    """

    witness: Witness | None = None
    minimal: bool = False
    unfinished: Suspect | None = None
    inputs: set[int] = field(default_factory=set)
    failed_isolations: int = 0
    lightest: float = math.inf


class Tally:
    def __init__(self, subject: Subject, baseline: Baseline) -> None:
        self.replays, self.baseline = 0, baseline
        self.problems: dict[Problem, Sightings] = defaultdict(Sightings)
        self.coverage = Coverage(subject.model, subject.promise, corrections=subject.corrects)
        self._answers_differed = False
        self.extras: set[Hashable] = set()
        self._counts: Counter[str] = Counter()
        self._by_weight: tuple[Counter[int], Counter[int]] = Counter(), Counter()
        self._rulings: dict[str, set[int]] = defaultdict(set)

    @property
    def witnesses(self) -> list[tuple[Witness, int]]:
        """Each new problem's witness, with the count of other inputs that showed it."""
        return self._witnesses(known=False)

    @property
    def known(self) -> list[tuple[Witness, int]]:
        return self._witnesses(known=True)

    @property
    def is_quiet(self) -> bool:
        """Whether nothing hints at a problem: no suspect, and no fault with two answers."""
        return not (self.problems or self._answers_differed)

    def _witnesses(self, *, known: bool) -> list[tuple[Witness, int]]:
        return [
            (seen.witness, max(0, len(seen.inputs) - 1))
            for seen in self.problems.values()
            if seen.witness and self.baseline.covers(seen.witness) == known
        ]

    def add(self, outcome: Outcome) -> None:
        self.replays += outcome.replays + outcome.surveyed
        self._counts += outcome.counts
        self._answers_differed |= bool(len(outcome.differing))
        self.extras.add(outcome.extra)
        self.coverage.met[outcome.covered] = True
        for total, counts in zip(self._by_weight, outcome.by_weight, strict=True):
            total.update(counts)
        for label, keys in outcome.rulings.items():
            if len(self._rulings[label]) < _MOST_KEYS:
                self._rulings[label] |= keys

    def is_worth_isolating(self, suspect: Suspect, out_of_time: bool) -> bool:
        """Notes the suspect. Each problem gets two tries, however late it is."""
        seen = self.problems[suspect.problem]
        if len(seen.inputs) < _MOST_KEYS:
            seen.inputs |= suspect.inputs
        lighter, seen.lightest = suspect.weight < seen.lightest, min(seen.lightest, suspect.weight)
        if seen.witness:
            return lighter and suspect.weight < len(seen.witness.fault) and not out_of_time
        retry = lighter or seen.failed_isolations < _MOST_FAILED_ISOLATIONS
        return retry and not (out_of_time and seen.failed_isolations > 1)

    def record(self, suspected: Problem | None, isolation: Isolation) -> Witness | None:
        """Gives the witness if it is news."""
        self.replays += isolation.replays
        if (witness := isolation.witness) is None:
            if suspected := suspected or isolation.unconfirmed:
                self.problems[suspected].failed_isolations += 1
            return None
        # Isolation can show that a suspect is another problem than it seemed.
        same = (
            key
            for key, seen in self.problems.items()
            if seen.witness and seen.witness.problem == witness.problem
        )
        seen = self.problems[next(same, suspected or witness.problem)]
        seen.unfinished = isolation.unfinished
        if seen.witness and seen.minimal:
            if not (isolation.minimal and len(witness.fault) < len(seen.witness.fault)):
                return None
        elif seen.witness and len(witness.fault) > len(seen.witness.fault):
            return None
        seen.witness, seen.minimal = witness, isolation.minimal
        return None if self.baseline.covers(witness) else witness

    def unfinished(self) -> list[Suspect]:
        return [seen.unfinished for seen in self.problems.values() if seen.unfinished]

    def unexplained(self) -> dict[Problem, Sightings]:
        """The problems that were seen, and did not recur."""
        return {p: seen for p, seen in self.problems.items() if not seen.witness}

    def fill_in(self, run: Run) -> None:
        replayed, wrong = self._by_weight
        shrunk = [len(finding.fault) for finding in (*run.findings, *run.known)]
        run.lowest_failing_weight = min([*wrong, *shrunk], default=None)
        run.by_weight = {weight: (replayed[weight], wrong[weight]) for weight in sorted(replayed)}
        run.coverage = self.coverage.summary()
        decided = {label: keys for label, keys in self._rulings.items() if label != UNDECIDED}
        sizes = {label: len(keys) for label, keys in sorted(decided.items()) if label != UPHELD}
        sizes[UNDECIDED] = len(self._rulings[UNDECIDED].difference(*decided.values()))
        run.counts = dict(self._counts + Counter(sizes))
        run.notes = [
            f"Undecided: a suspected {problem.kind} at the {problem.stage} stage did not recur "
            "when it was replayed afresh."
            for problem in self.unexplained()
        ]
