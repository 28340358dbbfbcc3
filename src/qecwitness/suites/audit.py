"""Checks a circuit or model by itself: its distance, and detectors that are dead or missing."""

import math
from typing import Any

import numpy as np
import stim
from msgspec import Struct

from qecwitness.errors import InputError
from qecwitness.model.faults import Atom
from qecwitness.model.locations import locate
from qecwitness.model.target import Target, TargetLike, load_target
from qecwitness.reference.distance import find_distance

DEFAULT_SECONDS = 8.0

# Stim's search for missing detectors is cubic or so: this many measurements take about 0.3 s.
_MOST_MEASUREMENTS = 2000
_SHORTENED_REPEAT = 2
_MOST_LISTED = 100


class Audit(Struct, kw_only=True):
    """What `distance --json` prints.

    Attributes:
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
    distance: int | None
    exact: bool
    lower_bound: int | None
    fault: list[dict[str, Any]]
    where: list[str]
    undetectable: list[dict[str, Any]]
    silent_detectors: list[int]
    missing_detectors: list[list[int]] | None
    notes: list[str]

    def is_below(self, expected: int) -> bool:
        return self.distance is not None and self.distance < expected

    def against(self, expected: int) -> list[str]:
        """A sentence, unless the distance is proved to be at least `expected`."""
        if self.is_below(expected):
            return [f"The distance is below the expected {expected}."]
        if self.lower_bound is not None and self.lower_bound < expected:
            return [
                f"Nothing lighter than the expected {expected} was found, but that is no proof."
            ]
        return []


def distance(
    target: TargetLike, *, seconds: float = DEFAULT_SECONDS, seed: int = 0, thorough: bool = False
) -> Audit:
    """The fewest faults that flip an observable unseen, or bounds on that after `seconds`.

    With `thorough`, missing detectors are looked for however large the circuit is.
    """
    if not 0 < seconds < math.inf or seed < 0:
        raise InputError(f"{seconds=} must be above 0, and {seed=} at least 0.")
    loaded = load_target(target)
    model = loaded.model
    found = find_distance(model, steps=math.inf, seconds=seconds, seed=seed)
    atoms = [model.atom(atom) for atom in found.logical or ()]
    unseen = [model.atom(a) for a in np.flatnonzero(model.degrees == 0)[:_MOST_LISTED].tolist()]
    flipped = np.bincount(model.detectors.indices, minlength=model.num_detectors) > 0
    flipped[[detector for atom in model.certain for detector in atom.detectors]] = True
    missing, notes = _missing_detectors(loaded.circuit, thorough)
    return Audit(
        target=loaded.name,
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
        notes=notes,
    )


def _places(target: Target, atoms: list[Atom]) -> list[str]:
    if target.circuit is None:
        return [""] * len(atoms)
    return [str(place or "") for place in locate(target.circuit, atoms)]


def _missing_detectors(
    circuit: stim.Circuit | None, thorough: bool
) -> tuple[list[list[int]] | None, list[str]]:
    if circuit is None:
        return None, []
    notes = []
    if circuit.num_measurements > _MOST_MEASUREMENTS and not thorough:
        circuit = _shortened(circuit)
        notes = [f"Missing detectors were sought with each REPEAT cut to {_SHORTENED_REPEAT}."]
        if circuit.num_measurements > _MOST_MEASUREMENTS or not _is_sound(circuit):
            return None, [
                "Missing detectors were not sought in so large a circuit; use --thorough."
            ]
    end = circuit.num_measurements
    missing = [[end + t.value for t in line.targets_copy()] for line in circuit.missing_detectors()]
    return [sorted(parity) for parity in missing], notes


def _shortened(circuit: stim.Circuit) -> stim.Circuit:
    result = stim.Circuit()
    for item in circuit:
        if isinstance(item, stim.CircuitRepeatBlock):
            result += _shortened(item.body_copy()) * min(item.repeat_count, _SHORTENED_REPEAT)
        else:
            result.append(item)
    return result


def _is_sound(circuit: stim.Circuit) -> bool:
    """Cutting a loop can leave detectors that look too far back, or at a random result."""
    try:
        circuit.without_noise().detector_error_model()
    except (ValueError, IndexError):
        return False
    return True
