"""The wording of findings, which the terminal and the HTML report share."""

import itertools
import shlex
from collections import Counter
from typing import Any

from qecwitness.model.failures import Failure, PathStep
from qecwitness.model.faults import Atom
from qecwitness.rates.results import Rate
from qecwitness.search.results import Finding, Run

_MOST_ATOMS_SHOWN = 40  # so that it fits on a screen


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tallied(noun: str, outcomes: list[str]) -> str:
    """Such as "5 runs (2 failed, 3 passed)"."""
    each = Counter(outcomes)
    split = ", ".join(f"{number:,} {outcome}" for outcome, number in sorted(each.items()))
    return count(len(outcomes), noun) + f" ({split})" * (len(each) > 1)


def filled_columns(rows: list[dict[str, str]]) -> tuple[list[str], list[list[str]]]:
    """A table's headers and cells, without the columns that are empty in every row."""
    headers = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    return headers, [[row[name] for name in headers] for row in rows]


def names(tested: Run | Rate) -> str:
    """A pipeline or gadget is its own target, and is named once."""
    return " with ".join(dict.fromkeys(filter(None, [tested.target, tested.subject])))


def title(tested: Run | Rate) -> str:
    name = names(tested)
    if isinstance(tested, Run):
        return name
    if tested.noise:
        return f"{name} at noise {tested.noise:g}"
    return name + f" at {tested.scale:g} times the noise" * (tested.scale != 1)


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


def placed_atoms(failure: Failure) -> list[tuple[str, str]]:
    """Each atom, with its place in the circuit or source if it has one."""
    pairs = [*itertools.zip_longest(map(atom_text, failure.fault), failure.where, fillvalue="")]
    if len(pairs) > _MOST_ATOMS_SHOWN:
        pairs[_MOST_ATOMS_SHOWN:] = [(f"and {len(pairs) - _MOST_ATOMS_SHOWN:,} more", "")]
    return pairs or [("none", "")]


def shows_reference(step: PathStep) -> bool:
    """Nobody needs telling that the logical state should have been kept."""
    return step.diverges or (step.reference != step.actual and step.name != "logical result")


def failure_rows(failure: Failure) -> list[tuple[str, str]]:
    rows = [("fault", "\n".join(": ".join(filter(None, pair)) for pair in placed_atoms(failure)))]
    for step in failure.path:
        rows.append((step.name, step.actual))
        if shows_reference(step):
            rows.append(("  reference", step.reference))
    return rows + follow_up_rows(failure)


def follow_up_rows(failure: Failure) -> list[tuple[str, str]]:
    rows = [(label.lower(), text) for label, text in failure.details.items()]
    if failure.stage != "gadget":  # which is all one stage
        rows.insert(0, ("first divergence", f"{failure.stage} stage"))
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
