"""Lays out rates against noise, on logarithmic axes."""

import math
from collections import defaultdict
from typing import NamedTuple

from qecwitness.rates.results import Rate
from qecwitness.report.phrases import names

_WIDTH, _HEIGHT, _LEFT, _MARGIN = 400, 290, 48, 22  # a phone shows this at nearly full size
_MOST_TICKS = 8  # more labels would overlap
_TICK_ROOM = 60  # for a label such as 0.00125


class Curve(NamedTuple):
    """Each point is x, y, and the y of both ends of its interval."""

    label: str
    colour: str
    points: list[tuple[float, ...]]


class Plot(NamedTuple):
    curves: list[Curve]
    x_ticks: list[tuple[str, float]]
    y_ticks: list[tuple[str, float]]
    width: int = _WIDTH
    height: int = _HEIGHT
    left: int = _LEFT


def plot_rates(rates: list[Rate]) -> Plot | None:
    """None unless there are at least two points."""
    series = defaultdict(list)
    for rate in rates:
        if rate.rate and rate.interval:
            series[names(rate)].append((rate.scale, rate.rate, *rate.interval))
    points = [point for some in series.values() for point in some]
    if len(points) < 2:
        return None
    scales = sorted({point[0] for point in points})
    low = math.floor(math.log10(min(max(point[2], point[1] / 100) for point in points)))
    high = max(low + 1, math.ceil(math.log10(max(point[3] for point in points))))

    def x(scale: float) -> float:
        part = math.log(scale / scales[0]) / math.log(scales[-1] / scales[0]) if scales[1:] else 0.5
        return round(_LEFT + _MARGIN + part * (_WIDTH - _LEFT - 2.4 * _MARGIN), 1)

    def y(rate: float) -> float:
        part = min(1, (high - math.log10(rate)) / (high - low))
        return round(_MARGIN / 2 + part * (_HEIGHT - 2 * _MARGIN), 1)

    curves = [
        # Steps of the golden angle keep any number of hues apart.
        Curve(
            label,
            f"hsl({(215 + 137 * n) % 360} 65% 50%)",
            [(x(s), *map(y, rest)) for s, *rest in sorted(some)],
        )
        for n, (label, some) in enumerate(series.items())
    ]
    powers = range(high, low - 1, -math.ceil((high - low) / _MOST_TICKS))
    shown = scales[:1]
    for scale in scales:
        shown += [scale] * (x(scale) - x(shown[-1]) >= _TICK_ROOM)
    return Plot(curves, [(f"{s:g}", x(s)) for s in shown], [(f"1e{p}", y(10.0**p)) for p in powers])
