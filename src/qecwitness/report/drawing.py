"""Lays a fault out as shapes: on the lattice where there are coordinates, else as a local graph."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import stim

from qecwitness.decoders.witness import atoms_of
from qecwitness.model.failures import Failure
from qecwitness.report.labels import LETTER, Label, Mark, place_labels

WIDTH, _MARGIN = 380.0, 34.0  # a phone shows this at nearly full size
_MOST_DOTS = 3000  # more could not be told apart
_WIDEST_WHOLE = 12  # spacings; of a wider lattice, only the fault's surroundings are drawn
_SURROUNDINGS = 4  # spacings
_MOST_LABELS = 40  # more would hide the lattice
_MOST_ROWS, _ROW, _COLUMN = 16, 28.0, 150.0  # of a graph, whose labels have a column on each side

_Point = tuple[float, float]


@dataclass
class Drawing:
    caption: str
    height: float
    marks: list[Mark] = field(default_factory=list)
    lines: list[tuple[_Point, _Point]] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    width: float = WIDTH

    @property
    def roles(self) -> set[str]:
        return {mark.role for mark in self.marks}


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
    everything = np.array(sorted(sites | set(qubits.values())))
    if not np.isfinite(everything).all():
        return None
    errors = {
        f"{letter}{qubit}": qubits[int(qubit)]
        for location in failure.where
        for letter, qubit in re.findall(r"([XYZ])(\d{1,9})\b", location.partition(" at ")[0])
        if int(qubit) in qubits
    }
    focus = np.array([*(coordinates[detector][:2] for detector in touched), *errors.values()])
    spacing = _spacing(everything, focus[0])
    dots = _around(everything, focus, spacing)

    corners = np.concatenate([dots, focus])
    low, span = corners.min(axis=0), np.ptp(corners, axis=0)
    scale = min((WIDTH - 2 * _MARGIN) / max(span.max(), 1e-9), 64 / spacing)
    left, radius = (WIDTH - scale * span[0]) / 2, float(np.clip(0.17 * scale * spacing, 1, 7))

    def place(point: _Point | list[float]) -> _Point:
        return left + scale * (point[0] - low[0]), _MARGIN + scale * (point[1] - low[1])

    part = "The lattice" if len(dots) == len(everything) else "The lattice around the fault"
    drawing = Drawing(
        f"{part}, by the first two coordinates.", 2 * _MARGIN + float(scale * span[1])
    )
    drawing.marks += [
        Mark("site" if (x, y) in sites else "qubit", *place((x, y)), radius) for x, y in dots
    ]
    for atom in atoms:
        drawing.lines += itertools.pairwise(place(coordinates[d]) for d in atom.detectors)
    fired, struck = defaultdict[_Point, list[str]](list), defaultdict(list)
    lit = set(failure.syndrome)
    for detector in touched:
        fired[place(coordinates[detector])] += [f"D{detector}"] * (detector in lit)
    for name, point in errors.items():
        struck[place(point)].append(name)
    marked = [
        Mark("lit" if names else "cancelled", *point, max(1.4 * radius, 4.5), _joined(names))
        for point, names in fired.items()
    ]
    marked += [Mark("error", *p, max(0.9 * radius, 3), _joined(n)) for p, n in struck.items()]
    drawing.marks += marked
    if len(marked) <= _MOST_LABELS:
        drawing.labels = place_labels(marked, WIDTH, drawing.height)
    if len(drawing.labels) < sum(bool(mark.label) for mark in marked):
        drawing.caption += " Labels that do not fit are left out."
    return drawing


def as_graph(touches: dict[str, list[str]], lit: list[str]) -> Drawing:
    """The fault's errors in a column, beside the checks that they flip."""
    every_check = list(dict.fromkeys([*itertools.chain(*touches.values()), *lit]))
    atoms, checks = list(touches)[:_MOST_ROWS], every_check[:_MOST_ROWS]
    height = _ROW * (max(len(atoms), len(checks)) + 1)
    drawing = Drawing("The fault's errors, and the checks that each one flips.", height)
    if len(touches) > _MOST_ROWS or len(every_check) > _MOST_ROWS:
        drawing.caption += f" Only the first {_MOST_ROWS} of each are drawn."
    left, right = _column(atoms, _COLUMN, height), _column(checks, WIDTH - _COLUMN, height)
    for atom in atoms:
        drawing.lines += [(left[atom], right[name]) for name in touches[atom] if name in right]
    nodes = [("error", -1, name, point) for name, point in left.items()]
    nodes += [("lit" if name in lit else "cancelled", 1, name, p) for name, p in right.items()]
    letters = int((_COLUMN - 14) / LETTER)
    for role, side, name, (x, y) in nodes:
        text = name if len(name) <= letters else f"{name[: letters - 1]}\N{HORIZONTAL ELLIPSIS}"
        drawing.marks.append(Mark(role, x, y, 7, name))
        drawing.labels.append(Label(role, x + side * (13 + LETTER * len(text) / 2), y, text))
    return drawing


def _column(names: list[str], x: float, height: float) -> dict[str, _Point]:
    return {n: (x, height / 2 + _ROW * (i - (len(names) - 1) / 2)) for i, n in enumerate(names)}


def _joined(names: list[str]) -> str:
    """One place can hold a detector or an error of each round."""
    return " ".join(names) if len(names) <= 2 else f"{names[0]} +{len(names) - 1}"


def _spacing(dots: np.ndarray, point: np.ndarray) -> float:
    """The distance from one of the dots to the nearest other."""
    gaps = np.hypot(*(dots - point).T)
    return float(gaps[gaps > 0].min()) if gaps.any() else 1.0


def _around(dots: np.ndarray, focus: np.ndarray, spacing: float) -> np.ndarray:
    """All of a small lattice, or the dots near the box that holds the focus."""
    if np.ptp(dots, axis=0).max() > _WIDEST_WHOLE * spacing:
        outside = np.maximum(focus.min(axis=0) - dots, dots - focus.max(axis=0)).max(axis=1)
        dots = dots[outside <= _SURROUNDINGS * spacing]
    return dots[:: -(-len(dots) // _MOST_DOTS)]
