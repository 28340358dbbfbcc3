"""The result of testing one subject on one target."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from qecwitness.errors import InconclusiveError, InputError, UnsupportedModelError
from qecwitness.model.failures import EXIT_STATUSES, Failure, Status, notebook_html
from qecwitness.search.witness import Witness, failure_fields, save_witness


class Origin(NamedTuple):
    """What a finding of this process is replayed from. `code` is None if the witness names it."""

    witness: Witness
    code: object


class Finding(Failure, kw_only=True, dict=True):
    """One distinct problem, by its smallest witness.

    Attributes:
        witness: the path of the witness file, if one was written.
        script: the path of its stand-alone script, for a decoder that can be imported.
        others: how many other inputs showed the same problem.
        probability: that all atoms of the fault happen in a shot, if the target has noise.
    """

    witness: str | None = None
    script: str | None = None
    others: int = 0
    probability: float | None = None

    @property
    def source(self) -> Origin | None:
        return vars(self).get("origin")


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
        lowest_failing_weight: the lightest fault that is a witness, or that got a wrong answer,
            avoidable or not.
        by_weight: for each weight, `[faults replayed, wrong answers]`.
        coverage: for each layer, `[obligations covered, obligations reachable]`.
        counts: other tallies, such as wrong answers that are no finding, and undecided ones.
        notes: sentences on what the run could not do or decide.
        known: the findings that the baseline accepts. They are not among `findings`.
        fixed: the baseline's witnesses that now pass.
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
    known: list[Finding] = []
    fixed: list[str] = []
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

    def __repr__(self) -> str:
        kinds = ", ".join(finding.kind for finding in self.findings)
        shown = kinds or f"exhaustive to weight {self.exhaustive_weight}"
        tested = " on ".join(dict.fromkeys([self.subject, self.target]))
        return f"<Run {self.status}: {tested}, {shown}>"

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def probability_of(self, failure: Failure) -> float | None:
        """As its finding of that problem has it, which only the subject could work out."""
        return next((f.probability for f in self.findings if f.problem == failure.problem), None)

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

    def __repr__(self) -> str:
        findings = sum(len(run.findings) for run in self.runs)
        return f"<Results {self.status}: {len(self.runs)} runs, {findings} findings>"

    def _repr_html_(self) -> str:
        return notebook_html(self)

    @property
    def status(self) -> Status:
        """A suite of which the decoder declined every model is refused."""
        seen = {run.status for run in self.runs}
        return next((status for status in EXIT_STATUSES if status in seen), "refused")

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES[self.status]


def to_findings(
    witnesses: Iterable[tuple[Witness, int]],
    out: str | os.PathLike[str] | None,
    script_of: Callable[[Witness], str | None],
    probability_of: Callable[[Witness], float | None] = lambda witness: None,
    code: object = None,
) -> list[Finding]:
    """The likeliest first. Takes each witness with its `others`, and writes it to any `out`."""
    findings = []
    for witness, others in witnesses:
        findings.append(finding := Finding(**failure_fields(witness), others=others))
        finding.probability, vars(finding)["origin"] = (
            probability_of(witness),
            Origin(witness, code),
        )
        if out is not None:
            script = script_of(witness)
            path = save_witness(witness, Path(out), script)
            finding.witness, finding.script = str(path), script and str(path.with_suffix(".py"))
    return sorted(findings, key=lambda finding: -(finding.probability or 0))
