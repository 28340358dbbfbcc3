"""Lays a fault out as shapes: on the lattice where there are coordinates, else as a local graph."""

import itertools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import stim

from qecwitness.decoders.witness import atoms_of
from qecwitness.model.failures import Failure

WIDTH, MARGIN = 560.0, 46.0  # half of the page
_MOST_DOTS = 3000  # more could not be told apart
_MOST_NODES = 24  # more labels would overlap

_Point = tuple[float, float]


class Mark(NamedTuple):
    """A circle. `role` is its CSS class: site, qubit, lit, cancelled or error."""

    role: str
    x: float
    y: float
    radius: float
    label: str = ""


@dataclass
class Drawing:
    caption: str
    height: float
    labels_beside: bool = False
    marks: list[Mark] = field(default_factory=list)
    lines: list[tuple[_Point, _Point]] = field(default_factory=list)


def on_lattice(
    dem: stim.DetectorErrorModel, circuit: stim.Circuit | None, failure: Failure
) -> Drawing | None:
    """Looks along the time axis. None if some detector of the fault has no position."""
    coordinates, atoms = dem.get_detector_coordinates(), atoms_of(failure)
    touched = sorted({detector for atom in atoms for detector in atom.detectors})
    if not touched or any(len(coordinates[detector]) < 2 for detector in touched):
        return None
    sites = {(c[0], c[1]) for c in coordinates.values() if len(c) >= 2}
    planar = circuit is not None and all(len(coordinates[d]) >= 3 for d in touched)
    known = circuit.get_final_qubit_coordinates() if circuit and planar else {}
    qubits = {qubit: (c[0], c[1]) for qubit, c in known.items() if len(c) >= 2}
    focus = np.array([coordinates[detector][:2] for detector in touched])
    if not np.isfinite([*sites, *qubits.values()]).all():
        return None
    dots = sorted(sites | set(qubits.values()), key=lambda p: np.abs(focus - p).max(axis=1).min())
    dots = dots[:_MOST_DOTS]

    low, span = np.min(dots, axis=0), np.ptp(dots, axis=0)
    scale = min((WIDTH - 2 * MARGIN) / max(span.max(), 1e-9), 70 / _spacing(dots))
    left = (WIDTH - scale * span[0]) / 2
    radius = float(np.clip(0.2 * scale * _spacing(dots), 1.5, 9))

    def place(point: _Point | list[float]) -> _Point:
        return left + scale * (point[0] - low[0]), MARGIN + scale * (point[1] - low[1])

    drawing = Drawing(
        "Detectors by their first two coordinates.", 2 * MARGIN + float(scale * span[1]), radius < 6
    )
    drawing.marks += [Mark("site" if p in sites else "qubit", *place(p), radius) for p in dots]
    for atom in atoms:
        drawing.lines += itertools.pairwise(place(coordinates[d]) for d in atom.detectors)
    stacked = defaultdict(list)
    for detector in touched:
        stacked[place(coordinates[detector])].append(detector)
    for point, detectors in stacked.items():
        fired = [f"D{detector}" for detector in detectors if detector in failure.syndrome]
        role = "lit" if fired else "cancelled"
        drawing.marks.append(Mark(role, *point, max(1.4 * radius, 5), " ".join(fired)))
    for location in failure.where:
        for letter, qubit in re.findall(r"([XYZ])(\d{1,9})\b", location.partition(" at ")[0]):
            if int(qubit) in qubits:
                point = place(qubits[int(qubit)])
                drawing.marks.append(Mark("error", *point, max(radius, 4), f"{letter}{qubit}"))
    return drawing


def as_graph(touches: dict[str, list[str]], lit: list[str]) -> Drawing:
    """The fault's atoms in a row, above the checks that they touch."""
    touches = dict(itertools.islice(touches.items(), _MOST_NODES))
    checks = list(Counter([*itertools.chain(*touches.values()), *lit]))[:_MOST_NODES]
    drawing = Drawing("The fault's atoms, above the checks that they flip.", 170)
    above, below = _row(list(touches), 50), _row(checks, 125)
    for atom, names in touches.items():
        drawing.lines += [(above[atom], below[name]) for name in names if name in below]
        drawing.marks.append(Mark("error", *above[atom], 7, atom))
    for name, point in below.items():
        drawing.marks.append(Mark("lit" if name in lit else "cancelled", *point, 8, name))
    return drawing


def _row(names: list[str], y: float) -> dict[str, _Point]:
    step = min(110, (WIDTH - MARGIN) / max(len(names), 1))
    return {n: (WIDTH / 2 + step * (i - (len(names) - 1) / 2), y) for i, n in enumerate(names)}


def _spacing(dots: list[_Point]) -> float:
    """The distance from the first dot to the nearest other."""
    gaps = np.hypot(*(np.array(dots[1:]).reshape(-1, 2) - dots[0]).T)
    return float(gaps.min()) if len(gaps) else 1.0
