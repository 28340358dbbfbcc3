"""The distinct problems of many runs, and what their witnesses add to a report."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from qecwitness.decoders.witness import DecoderCase, read_case
from qecwitness.search.results import Finding, Run
from qecwitness.search.witness import Witness, load_witness


class SharedProblem(NamedTuple):
    """The runs that show one problem, and the finding of each."""

    runs: list[Run]
    findings: list[Finding]

    @property
    def finding(self) -> Finding:
        """The one that a report shows."""
        return self.findings[0]


def problems_of(runs: list[Run]) -> list[SharedProblem]:
    """One exception is one problem on any number of targets. Wrong answers have no such mark."""
    problems: dict[Hashable, SharedProblem] = {}
    for run in runs:
        for finding in run.findings:
            key = (run.subject, finding.problem, finding.message) if finding.cause else id(finding)
            problem = problems.setdefault(key, SharedProblem([], []))
            problem.runs.append(run)
            problem.findings.append(finding)
    return list(problems.values())


def witness_of(finding: Finding) -> Witness | None:
    """None for stored results whose witness file is gone."""
    if finding.source:
        return finding.source.witness
    path = Path(finding.witness or "")
    return load_witness(path) if path.is_file() else None


def decoder_case(finding: Finding, witness: Witness | None) -> DecoderCase | None:
    if witness is None or witness.subject != "decoder":
        return None
    return read_case(witness, Path(finding.witness or "The finding"))


def models_of(case: DecoderCase | None, most_lines: int) -> list[tuple[str, str]]:
    """The labelled models that a decoder was given, if they are short and no circuit made them."""
    if case is None or case.circuit or case.is_matrix:
        return []
    labels = ["model loaded before", "model", "model loaded after"]
    models = [
        (labels[(number >= case.tested_model) + (number > case.tested_model)], text)
        for number, text in enumerate(case.models)
    ]
    models += [("equivalent model", case.rewrite.model)] if case.rewrite else []
    return [(label, _tidy(text)) for label, text in models if text.count("\n") < most_lines]


def _tidy(model: str) -> str:
    """Stim writes 0.1 as 0.1000000000000000056. The short form is the very same number."""
    return re.sub(r"(?<=\()\d\.\d{17,}(e-\d+)?(?=\))", lambda p: repr(float(p[0])), model.strip())
