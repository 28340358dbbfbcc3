"""Checks a circuit or model by itself: its distance, and detectors that are dead or missing."""

import math
from typing import Any

import numpy as np
from msgspec import Struct

from qecwitness.circuits.missing_detectors import missing_detectors
from qecwitness.circuits.noiseless_gates import noiseless_gates
from qecwitness.model.circuits import compacted
from qecwitness.model.failures import Status
from qecwitness.model.faults import Atom, Fault
from qecwitness.model.locations import locate
from qecwitness.model.target import Target, TargetLike, load_target
from qecwitness.options import DistanceOptions
from qecwitness.reference.distance import Distance, find_distance

_MOST_LISTED = 100  # each is placed in the circuit, which is slow


class Audit(Struct, kw_only=True):
    """What `distance --json` prints.

    Attributes:
        status: against the expected distance, if one was given.
        distance: the weight of `fault`, the lightest logical error found; None if none was.
        exact: whether no lighter one exists. With no `fault`, that none exists at all.
        lower_bound: what is proved; None when no logical error exists.
        where: each atom's place in the circuit.
        undetectable: atoms that flip an observable and no detector (the first 100).
        silent_detectors: detectors that no error flips.
        missing_detectors: deterministic parities that no detector covers, as lists of
            measurement indices; None if that was not checked.
    """

    format: int = 1
    target: str
    status: Status | None
    distance: int | None
    exact: bool
    lower_bound: int | None
    fault: list[dict[str, Any]]
    where: list[str]
    undetectable: list[dict[str, Any]]
    silent_detectors: list[int]
    missing_detectors: list[list[int]] | None
    notes: list[str]


def distance(target: TargetLike, **given: Any) -> Audit:
    """The fewest faults that flip an observable unseen, or bounds. See `DistanceOptions`."""
    options = DistanceOptions(**given)
    loaded = load_target(target, **options.loading)
    model, circuit = loaded.model, loaded.circuit
    found = find_distance(
        loaded.unheralded, steps=math.inf, seconds=options.seconds, seed=options.seed
    )
    atoms = _atoms(loaded, found.logical or ())
    unseen = _atoms(loaded, np.flatnonzero(loaded.unheralded.degrees == 0)[:_MOST_LISTED].tolist())
    flipped = np.bincount(model.detectors.indices, minlength=model.num_detectors) > 0
    flipped[[detector for atom in model.certain for detector in atom.detectors]] = True
    missing, notes = (
        missing_detectors(compacted(circuit)[0], options.thorough) if circuit else (None, [])
    )
    gates = noiseless_gates(circuit) if circuit and not options.allow_noiseless_gates else []
    if gates:
        notes.append(
            f"Two-qubit gates with no noise ({', '.join(gates[:3])}{', ...' * bool(gates[3:])}) "
            "may hide hook errors. Add noise to them, or give --allow-noiseless-gates."
        )
    status, sentences = (
        (None, []) if options.expect is None else _against(options.expect, found, bool(gates))
    )
    return Audit(
        target=loaded.name,
        status=status,
        distance=len(atoms) or None,
        exact=found.exact,
        lower_bound=None if math.isinf(found.lower_bound) else int(found.lower_bound),
        fault=[atom.as_json() for atom in atoms],
        where=_places(loaded, atoms),
        undetectable=[
            atom.as_json() | ({"where": place} if place else {})
            for atom, place in zip(unseen, _places(loaded, unseen), strict=True)
        ],
        silent_detectors=np.flatnonzero(~flipped).tolist(),
        missing_detectors=missing,
        notes=notes + sentences,
    )


def _against(expected: int, found: Distance, hooks_hidden: bool) -> tuple[Status, list[str]]:
    if found.upper_bound < expected:
        return "failed", [f"The distance is below the expected {expected}."]
    if found.lower_bound < expected:
        return "inconclusive", [
            f"Nothing lighter than the expected {expected} was found, but that is no proof. "
            "Raise --seconds."
        ]
    return "inconclusive" if hooks_hidden else "passed", []


def _atoms(target: Target, fault: Fault) -> list[Atom]:
    """Of an erasure, the outcome that flips more."""
    pairs = [target.differences.pairs[a].tolist() if target.differences else [a] for a in fault]
    outcomes = ([target.model.atom(atom) for atom in pair if atom >= 0] for pair in pairs)
    return [max(some, key=lambda atom: sum(map(len, atom))) for some in outcomes]


def _places(target: Target, atoms: list[Atom]) -> list[str]:
    if target.circuit is None:
        return [""] * len(atoms)
    return [str(place or "") for place in locate(target.circuit, atoms)]
