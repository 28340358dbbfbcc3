"""The options and the result of testing one subject on one target."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from qecwitness.decoders.script import script_beside
from qecwitness.errors import InconclusiveError, InputError, UnsupportedModelError, require_positive
from qecwitness.model.traces import EXIT_STATUSES, Failure, Status
from qecwitness.search.driver import OVERTIME_SECONDS
from qecwitness.search.witness import Witness, failure_fields, save_witness

DEFAULT_SECONDS = 10.0


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to search.

    Attributes:
        seconds: the time budget. The default is 10, or no limit when `replays` is given.
        replays: the most inputs that the search proposes. Shrinking a finding adds to them.
        overtime: go past those two, for about a minute, if that finishes the single faults. It is
            the default where neither is given.
        max_weight: the promise: the weight up to which every fault must be corrected.
        workers: how many copies of the subject run at once. The default is one per core.
        strict: also report wrong answers that the best matching shares.
        postselect_detectors_with_non_zero_4th_coord: discard shots that light one, as sinter does.
        first: stop at the first finding.
        deadline: the seconds that one input may take before it counts as a hang.
        memory_gb: the memory past which the subject's process is killed, as a crash.
        out: the folder for witness files; None keeps them in memory only.
        queries: the folder for a pipeline's solver queries, as SMT-LIB.
    """

    seconds: float | None = None
    replays: int | None = None
    overtime: bool = False
    max_weight: int | None = None
    workers: int | None = None
    seed: int = 0
    strict: bool = False
    postselect_detectors_with_non_zero_4th_coord: bool = False
    first: bool = False
    deadline: float = 4.0
    memory_gb: float | None = None
    out: str | os.PathLike[str] | None = None
    queries: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name in ("seconds", "replays", "workers", "deadline", "memory_gb"):
            require_positive(name, getattr(self, name))
        for name in ("max_weight", "seed"):
            value = getattr(self, name)
            if value is not None and value < 0:
                raise InputError(f"{name}={value} is negative. Give 0 or more.")

    @property
    def time_limit(self) -> float:
        return self.seconds or (math.inf if self.replays else DEFAULT_SECONDS)

    @property
    def may_overrun(self) -> bool:
        return self.overtime or not (self.seconds or self.replays)

    @property
    def load_seconds(self) -> float:
        return OVERTIME_SECONDS if self.may_overrun else self.seconds or OVERTIME_SECONDS


class Finding(Failure, kw_only=True):
    """One distinct problem, by its smallest witness.

    Attributes:
        witness: the path of the witness file, if one was written.
        script: the path of its stand-alone script, for a decoder that can be imported.
        others: how many other inputs showed the same problem.
    """

    witness: str | None = None
    script: str | None = None
    others: int = 0


class Run(Struct, kw_only=True):
    """What one search showed.

    Attributes:
        status: "passed" needs no finding, and every single fault replayed and decided.
        missing: why an inconclusive run is no pass, and the budget that would do.
        replays: every input given to the subject, shrinking included.
        exhaustive_weight: every fault up to this weight was replayed and decided; -1 if none.
        promise: the weight up to which the subject had to be right.
        promised_erasures: how many erasures it had to correct; one other fault counts as two.
        distance: the fewest atoms found to flip an observable unseen; None if none was found.
        distance_exact: whether `distance` is proved to be the least.
        lowest_failing_weight: the lightest fault that got a wrong answer, avoidable or not.
        by_weight: for each weight, `[faults replayed, wrong answers]`.
        coverage: for each layer, `[obligations covered, obligations reachable]`.
        counts: other tallies, such as wrong answers that are no finding, and undecided ones.
        notes: sentences on what the run could not do or decide.
        unsupported: in a suite of many runs, why the decoder declined this target.
        error: in a suite of many runs, what was wrong with this one's input.
    """

    target: str
    subject: str
    status: Status | None = None
    missing: str | None = None
    replays: int
    exhaustive_weight: int
    findings: list[Finding]
    promise: int
    promised_erasures: int = 0
    seed: int
    seconds: float
    distance: int | None = None
    distance_exact: bool = False
    lowest_failing_weight: int | None = None
    by_weight: dict[int, tuple[int, int]] = {}
    coverage: dict[str, tuple[int, int]] = {}
    counts: dict[str, int] = {}
    notes: list[str] = []
    unsupported: str | None = None
    error: str | None = None

    def __post_init__(self) -> None:
        """Results that were stored without a status get the one that their fields imply."""
        if self.status is None:
            shown = self.exhaustive_weight >= min(1, self.promise)
            self.status = "failed" if self.findings else "passed" if shown else "inconclusive"
            if self.error or self.unsupported:
                self.status = "refused"
        if self.status != "inconclusive":
            self.missing = None

    @classmethod
    def untested(cls, target: str, subject: str, why: InputError | InconclusiveError) -> "Run":
        declined = isinstance(why, UnsupportedModelError)
        return cls(
            target=target,
            subject=subject,
            replays=0,
            exhaustive_weight=-1,
            findings=[],
            promise=0,
            seed=0,
            seconds=0,
            missing=str(why),
            unsupported=str(why) if declined else None,
            error=str(why) if isinstance(why, InputError) and not declined else None,
        )


class Results(Struct, kw_only=True):
    """What `test --json` prints, and a campaign stores."""

    format: int = 1
    runs: list[Run]

    @property
    def status(self) -> Status:
        """A suite of which the decoder declined every model is refused."""
        seen = {run.status for run in self.runs}
        return next((status for status in EXIT_STATUSES if status in seen), "refused")

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES[self.status]


def to_finding(witness: Witness, others: int, out: str | os.PathLike[str] | None) -> Finding:
    """Writes the witness, if there is a folder for it."""
    finding = Finding(**failure_fields(witness), others=others)
    if out is not None:
        script = script_beside(witness)
        path = save_witness(witness, Path(out), script)
        finding.witness, finding.script = str(path), script and str(path.with_suffix(".py"))
    return finding
