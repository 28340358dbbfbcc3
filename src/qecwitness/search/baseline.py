"""The problems that a user has accepted, so that a run fails only on what is new.

An accepted witness is replayed on the code as it is now. What it shows then is its problem, with
today's line numbers, and if it shows nothing it is fixed.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from qecwitness.errors import StaleWitnessError
from qecwitness.model.failures import WRONG_ANSWERS, Failure, Problem
from qecwitness.search.subject import Subject
from qecwitness.search.witness import ReplayRequest, witnesses_in
from qecwitness.search.witness_replay import replay_witness


@dataclass
class Baseline:
    """`known` has the fewest atoms at which each problem was accepted."""

    known: dict[Problem, int] = field(default_factory=dict)
    fixed: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, subject: Subject) -> "Baseline":
        """The subject's own time starts afterwards."""
        baseline, options, started = cls(), subject.options, time.time()
        if options.baseline is None:
            return baseline
        alike = {
            path: (witness, likeness)
            for path, witness in witnesses_in(Path(options.baseline)).items()
            if witness.subject == subject.kind and (likeness := subject.likeness(witness, path))
        }
        closest = max((likeness for _, likeness in alike.values()), default=0)
        for path, (witness, likeness) in alike.items():
            if likeness == closest:
                request = ReplayRequest(
                    witness, path, subject.code, options.python, reference=options.reference
                )
                with suppress(StaleWitnessError):
                    baseline._add(path, replay_witness(type(subject), request))
        subject.started += time.time() - started
        return baseline

    def covers(self, failure: Failure) -> bool:
        """All wrong answers are one problem, so only a lighter fault can show that one is new."""
        accepted = self.known.get(failure.problem)
        return accepted is not None and not (
            failure.kind in (*WRONG_ANSWERS, "spread") and len(failure.fault) < accepted
        )

    def _add(self, path: Path, failure: Failure | None) -> None:
        if failure is None:
            self.fixed.append(str(path))
        else:
            weight = len(failure.fault)
            self.known[failure.problem] = min(weight, self.known.get(failure.problem, weight))
