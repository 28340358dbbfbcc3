"""Places a drawing's labels so that none covers another, or a marked point."""

import math
from collections.abc import Iterator
from typing import NamedTuple

LETTER, LINE = 7.4, 15.0
"""The room for one letter and one line of the page's 12-unit monospace font."""

_GAPS = (2, 14, 30, 50, 75, 105)  # from the mark; past the first, a label gets a leader line
_DIRECTIONS = [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)]


class Mark(NamedTuple):
    """A circle. `role` is its CSS class: site, qubit, lit, cancelled or error."""

    role: str
    x: float
    y: float
    radius: float
    label: str = ""


class Label(NamedTuple):
    """Text with its centre. `leader` is a line to its mark, as x1, y1, x2, y2."""

    role: str
    x: float
    y: float
    text: str
    leader: tuple[float, float, float, float] | None = None


class _Box(NamedTuple):
    x: float
    y: float
    half_width: float
    half_height: float

    def meets(self, other: "_Box") -> bool:
        return (
            abs(self.x - other.x) < self.half_width + other.half_width
            and abs(self.y - other.y) < self.half_height + other.half_height
        )


def place_labels(marks: list[Mark], width: float, height: float) -> list[Label]:
    """Each label takes the nearest free place. One that has none is left out."""
    taken, labels = [_Box(m.x, m.y, m.radius, m.radius) for m in marks], []
    for mark in (mark for mark in marks if mark.label):
        for box, gap in _places(mark):
            inside = box.half_width <= box.x <= width - box.half_width
            if inside and LINE / 2 <= box.y <= height - LINE / 2 and not any(map(box.meets, taken)):
                leader = _leader(mark, box) if gap > _GAPS[0] else None
                labels.append(Label(mark.role, box.x, box.y, mark.label, leader))
                taken.append(box)
                break
    return labels


def _places(mark: Mark) -> Iterator[tuple[_Box, float]]:
    """Errors are labelled above and detectors below, where there is room."""
    half_width, flip = LETTER * len(mark.label) / 2 + 2, -1 if mark.role == "error" else 1
    for gap in _GAPS:
        for across, down in _DIRECTIONS:
            reach = (mark.radius + gap + 3) / math.hypot(across, down)
            x = mark.x + flip * across * (reach + half_width)
            y = mark.y + flip * down * (reach + LINE / 2)
            yield _Box(x, y, half_width, LINE / 2), gap


def _leader(mark: Mark, box: _Box) -> tuple[float, float, float, float]:
    x = min(max(mark.x, box.x - box.half_width), box.x + box.half_width)
    y = min(max(mark.y, box.y - box.half_height), box.y + box.half_height)
    return mark.x, mark.y, x, y
