"""The wording that the terminal and the HTML report share."""

import itertools
import shlex
from collections import Counter
from typing import Any

from qecwitness.model.failures import Failure
from qecwitness.model.faults import Atom
from qecwitness.search.results import Finding, Results, Run

_MOST_ATOMS_SHOWN = 40  # so that it fits on a screen


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def title(run: Run) -> str:
    return run.target if run.subject in ("", run.target) else f"{run.target} with {run.subject}"


def headline(run: Run) -> str:
    if run.unsupported or run.error:
        return "unsupported" if run.unsupported else "refused"
    found = count(len(run.findings), "finding") if run.findings else "nothing found"
    found += f" ({len(run.known):,} known)" * bool(run.known)
    effort = f"{count(run.replays, 'replay')}, {run.seconds:.1f} s, seed {run.seed}"
    return f"{run.status}, {found} in {effort}"


def overall(results: Results) -> str:
    """Such as "failed, 2 findings in 5 runs (2 failed, 3 passed)"."""
    found = count(sum(len(run.findings) for run in results.runs), "finding")
    statuses = Counter(run.status for run in results.runs)
    split = ", ".join(f"{number:,} {status}" for status, number in statuses.items())
    runs = count(len(results.runs), "run") + f" ({split})" * (len(statuses) > 1)
    return f"{results.status}, {found} in {runs}"


def atom_text(atom: dict[str, Any]) -> str:
    if "column" in atom:
        return f"column {atom['column']} (rows {' '.join(map(str, atom['detectors'])) or 'none'})"
    if "detectors" in atom:
        return str(Atom.from_json(atom))
    if "gate" in atom:
        is_waiting = atom["gate"] in ("input", "idle")
        what = f"{atom['error']} {'as' if is_waiting else 'after'}".replace("flip after", "flipped")
        return f"{what} {atom['gate']}, call {atom['call']}, step {atom['step']}"
    rest = {key: value for key, value in atom.items() if key not in ("pauli", "qubit")}
    error = [f"{atom['pauli']}{atom['qubit']}" if "pauli" in atom else "wrong record bit"]
    return ", ".join([*error, *(f"{key} {value}" for key, value in rest.items())])


def fault_lines(failure: Failure) -> list[str]:
    """Each atom, with its place in the circuit."""
    pairs = itertools.zip_longest(map(atom_text, failure.fault), failure.where, fillvalue="")
    lines = [f"{atom}: {place}" if place else atom for atom, place in pairs]
    if len(lines) > _MOST_ATOMS_SHOWN:
        lines[_MOST_ATOMS_SHOWN:] = [f"and {len(lines) - _MOST_ATOMS_SHOWN:,} more"]
    return lines or ["none"]


def failure_rows(failure: Failure) -> list[tuple[str, str]]:
    rows = [("fault", "\n".join(fault_lines(failure)))]
    for step in failure.path:
        rows.append((step.name, step.actual))
        if step.diverges or (step.reference != step.actual and step.name != "logical result"):
            rows.append(("  reference", step.reference))
    if failure.stage != "gadget":  # which is all one stage
        rows.append(("first divergence", f"{failure.stage} stage"))
    return rows + follow_up_rows(failure)


def follow_up_rows(failure: Failure) -> list[tuple[str, str]]:
    rows = [(label.lower(), text) for label, text in failure.details.items()]
    if isinstance(failure, Finding):
        if failure.probability is not None and failure.fault:
            rows.append(("probability", f"{failure.probability:.2g} per shot, for this fault"))
        if failure.others:
            rows.append(("also", count(failure.others, "other input") + " showed this"))
        if failure.witness:
            rows.append(("replay", f"qecwitness replay {shlex.quote(failure.witness)}"))
        if failure.script:
            rows.append(("stand-alone", f"python {shlex.quote(failure.script)}"))
    return rows


def distance_text(run: Run) -> str:
    if run.distance is None:
        return "no logical error exists" if run.distance_exact else "unknown"
    return str(run.distance) if run.distance_exact else f"at most {run.distance}"


def summary_rows(run: Run) -> list[tuple[str, str]]:
    if reason := run.unsupported or run.error:
        return [("reason", reason)]
    exhaustive = f"every fault up to weight {run.exhaustive_weight}"
    if run.exhaustive_weight < 1:
        exhaustive = "only the empty fault" if run.exhaustive_weight == 0 else "nothing"
    if run.exhaustive_weight < run.promise:
        exhaustive += "; the rest of the promise was only sampled"
    lowest = run.lowest_failing_weight
    promise = f"faults up to weight {run.promise}"
    if run.promised_erasures > run.promise:
        promise += f", and e erasures with s other faults where e + 2s <= {run.promised_erasures}"
    return [
        *([("missing", run.missing)] if run.missing else []),
        *([("distance", distance_text(run))] if run.distance or run.coverage else []),
        ("promise", promise),
        ("exhaustive", exhaustive),
        ("lowest failure", "none seen" if lowest is None else f"weight {lowest}"),
        *baseline_rows(run),
        *(("coverage", f"{layer}: {a:,} of {b:,}") for layer, (a, b) in run.coverage.items()),
        *(("counted", f"{label}: {number:,}") for label, number in run.counts.items()),
        *(("note", note) for note in run.notes),
    ]


def baseline_rows(run: Run) -> list[tuple[str, str]]:
    known = [("known", f"{finding.kind}: {finding.message}") for finding in run.known]
    return known + [("fixed", f"{path} now passes, and can be deleted.") for path in run.fixed]


TABLE_HEADERS = [
    "target",
    "subject",
    "distance",
    "exhaustive to",
    "lowest failure",
    "replays",
    "result",
]


def table_row(run: Run) -> list[str]:
    if run.unsupported or run.error:
        return [run.target, run.subject, "", "", "", "", headline(run)]
    lowest = run.lowest_failing_weight
    return [
        run.target,
        "" if run.subject == run.target else run.subject,
        distance_text(run),
        str(run.exhaustive_weight) if run.exhaustive_weight >= 0 else "",
        "" if lowest is None else str(lowest),
        f"{run.replays:,}",
        ", ".join(finding.kind for finding in run.findings) or str(run.status),
    ]
