"""Checks a circuit or model by itself: its distance, the gates to blame for it, and its lint."""

import math
import time
from typing import Any

import numpy as np
from msgspec import Struct

from qecwitness.circuits.causes import find_causes
from qecwitness.circuits.gate_ranking import RankedGate, rank_gates
from qecwitness.circuits.lint import Lint, lint
from qecwitness.circuits.missing_detectors import missing_detectors
from qecwitness.model.circuits import compacted
from qecwitness.model.failures import Status
from qecwitness.model.faults import Atom, Fault
from qecwitness.model.locations import locate
from qecwitness.model.target import Target, TargetLike, load_target
from qecwitness.options import DistanceOptions
from qecwitness.reference.distance import Budget, Distance, find_distance
from qecwitness.reference.folding import FoldedEnumeration
from qecwitness.reference.lightest import Lightest, count_lightest
from qecwitness.reference.sector import find_sector

_MOST_LISTED = 100  # each is placed in the circuit, which is slow
_MOST_RANKED_ATOMS = 100_000  # finding their causes takes about a second
_LEAST_COUNTING_SECONDS, _COUNTING_FACTOR = 2.0, 5  # or so many times what the distance took


class Audit(Struct, kw_only=True):
    """What `distance --json` prints.

    Attributes:
        status: against the expected distance, if one was given, and with `strict` the lint.
        distance: the weight of `fault`, the lightest logical error found; None if none was.
        exact: whether no lighter one exists. With no `fault`, that none exists at all.
        lower_bound: what is proved; None when no logical error exists.
        where: each atom's place in the circuit.
        lightest_logicals: how many logical errors have that weight; None unless it is exact.
        counted_all: False if counting timed out, so that there may be more.
        gates: those that most of them pass through; None if they were not ranked.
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
    lightest_logicals: int | None
    counted_all: bool
    gates: list[RankedGate] | None
    undetectable: list[dict[str, Any]]
    silent_detectors: list[int]
    missing_detectors: list[list[int]] | None
    lint: list[Lint]
    notes: list[str]


def distance(target: TargetLike, **given: Any) -> Audit:
    """The fewest faults that flip an observable unseen, or bounds. See `DistanceOptions`."""
    options = DistanceOptions(**given)
    loaded = load_target(target, **options.loading)
    model, circuit = loaded.model, loaded.circuit
    started, sector = time.monotonic(), find_sector(loaded.unheralded)
    enumeration = FoldedEnumeration(sector.model)
    found = find_distance(
        loaded.unheralded,
        sector=sector,
        enumeration=enumeration,
        steps=math.inf,
        seconds=options.seconds,
        seed=options.seed,
    )
    took = time.monotonic() - started
    atoms = _atoms(loaded, found.logical or ())
    unseen = _atoms(loaded, np.flatnonzero(loaded.unheralded.degrees == 0)[:_MOST_LISTED].tolist())
    flipped = np.bincount(model.detectors.indices, minlength=model.num_detectors) > 0
    flipped[[detector for atom in model.certain for detector in atom.detectors]] = True
    missing, notes = (
        missing_detectors(compacted(circuit)[0], options.thorough) if circuit else (None, [])
    )
    lints, unchecked = lint(loaded, found, options)
    status, sentences = _against(options, found, lints)
    lightest, gates, uncounted = None, None, list[str]()
    if found.exact and found.logical:
        # Unless it is asked for, or something is to be blamed, counting must not be the long part.
        wanted = options.thorough or found.upper_bound < (options.expect or 0)
        seconds = options.seconds - (time.monotonic() - started)
        if not wanted:
            seconds = min(seconds, max(_LEAST_COUNTING_SECONDS, _COUNTING_FACTOR * took))
        lightest = count_lightest(
            loaded.unheralded, sector, len(found.logical), Budget(math.inf, seconds), enumeration
        )
        gates, uncounted = _blame(loaded, lightest, wanted)
    return Audit(
        target=loaded.name,
        status=status,
        distance=len(atoms) or None,
        exact=found.exact,
        lower_bound=None if math.isinf(found.lower_bound) else int(found.lower_bound),
        fault=[loaded.describe(atom) for atom in atoms],
        where=_places(loaded, atoms),
        lightest_logicals=max(lightest.count, 1) if lightest else None,
        counted_all=lightest is not None and lightest.complete,
        gates=gates,
        undetectable=[
            loaded.describe(atom) | ({"where": place} if place else {})
            for atom, place in zip(unseen, _places(loaded, unseen), strict=True)
        ],
        silent_detectors=np.flatnonzero(~flipped).tolist(),
        missing_detectors=missing,
        lint=lints,
        notes=notes + unchecked + uncounted + sentences,
    )


def _against(
    options: DistanceOptions, found: Distance, lints: list[Lint]
) -> tuple[Status | None, list[str]]:
    expected = options.expect
    if expected and found.upper_bound < expected:
        return "failed", [f"The distance is below the expected {expected}."]
    if options.strict and any(each.severity == "warning" for each in lints):
        return "failed", ["With --strict, a warning fails."]
    if expected is None:
        return "passed" if options.strict else None, []
    if found.lower_bound < expected:
        return "inconclusive", [
            f"Nothing lighter than the expected {expected} was found, but that is no proof. "
            "Raise --seconds."
        ]
    if any(each.kind == "noiseless-two-qubit-gate" for each in lints):
        return "inconclusive", [
            "Hook errors could lower the distance, but some two-qubit gates have no noise. Add "
            "noise to them, or give --allow-noiseless-gates."
        ]
    return "passed", []


def _blame(
    target: Target, lightest: Lightest, wanted: bool
) -> tuple[list[RankedGate] | None, list[str]]:
    if not lightest.complete:
        advice = "Raise --seconds." if wanted else "Use --thorough, with more --seconds if need be."
        return None, [f"Counting the lightest logical errors timed out. {advice}"]
    if target.circuit is None:
        return None, []
    if target.model.num_atoms > _MOST_RANKED_ATOMS and not wanted:
        return None, ["Gates were not ranked in so large a circuit; use --thorough."]
    return rank_gates(lightest, find_causes(target, target.circuit, lightest.model)), []


def _atoms(target: Target, fault: Fault) -> list[Atom]:
    """Of an erasure, the outcome that flips more."""
    pairs = [target.differences.pairs[a].tolist() if target.differences else [a] for a in fault]
    outcomes = ([target.model.atom(atom) for atom in pair if atom >= 0] for pair in pairs)
    return [max(some, key=lambda atom: sum(map(len, atom))) for some in outcomes]


def _places(target: Target, atoms: list[Atom]) -> list[str]:
    if target.circuit is None:
        return [""] * len(atoms)
    return [str(place or "") for place in locate(target.circuit, atoms)]
