"""How near a run came to taking each comparison and test another way."""

import itertools
import math
import operator
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from qecwitness.tracing.operands.log import Log, Pair
from qecwitness.tracing.operands.values import ANY, NUMBERS

_LARGEST_COUNT = 255  # A larger number may be a packed word, whose bits matter and not its size.


class Goal(NamedTuple):
    """Something to bring about at a site: its `aim` is a key of `scores`."""

    site: int
    aim: str


class Closeness(NamedTuple):
    """Higher is nearer. There is nothing to gain past `most`."""

    value: float
    most: float = 0


def scores(log: Log, site: int) -> dict[str, Closeness]:
    found: dict[str, Closeness] = {}
    if outcomes := log.outcomes.get(site):
        # A streak grows as a loop matches a pattern item by item, or as a run of ones gets longer.
        for aim, other in (("true", b"\0"), ("false", b"\1")):
            found[aim] = Closeness(max(map(len, outcomes.split(other))), len(outcomes))
    if site in log.peaks:
        found["peak"] = Closeness(log.peaks[site], math.inf)
    pairs = log.pairs.get(site, [])
    numbers = [pair for pair in pairs if type(pair[0]) in NUMBERS and type(pair[1]) in NUMBERS]
    # Odd operands, such as a number too large for a float, have no score.
    with suppress(ArithmeticError, TypeError, ValueError), np.errstate(all="ignore"):
        found |= ((aim, Closeness(value)) for aim, value in _of_numbers(numbers))
        for pair in pairs if len(numbers) < len(pairs) else ():
            for aim, value in _of_containers(*pair):
                found[aim] = max(Closeness(value), found.get(aim, Closeness(value)))
    return {aim: score for aim, score in found.items() if score.value == score.value}  # no NaN


def _of_numbers(pairs: list[Pair]) -> Iterator[tuple[str, float]]:
    distinct = {number for pair in set(pairs) for number in pair}
    if distinct <= {0, 1}:  # The streaks say all that there is to say about bits.
        return
    gaps = [left - right for left, right in pairs]
    yield from _of_gaps(max(gaps), min(gaps), min(map(abs, gaps)))
    if max(distinct) > _LARGEST_COUNT and float not in map(type, distinct):
        yield "alike", -min((int(left) ^ int(right)).bit_count() for left, right in pairs)


def _of_gaps(highest: float, lowest: float, least: float) -> Iterator[tuple[str, float]]:
    yield "above", 0 if highest > 0 else highest - 1
    yield "below", 0 if lowest < 0 else -lowest - 1
    yield "equal", -least


def _of_containers(left: Any, right: Any) -> Iterator[tuple[str, float]]:
    kinds = {type(left), type(right)}
    if kinds == {tuple}:
        same = sum(1 for _ in itertools.takewhile(bool, map(operator.eq, left, right)))
        yield "start", same - max(len(left), len(right))
    if kinds == {str}:
        needle, haystack = sorted((left, right), key=len)
        if len(needle) == len(haystack):
            yield "alike", -_mismatches(left, right)
        else:
            yield "alike", _longest_start(needle.partition(ANY)[0], haystack) - len(needle)
    elif np.ndarray in kinds and kinds <= {np.ndarray, tuple, *NUMBERS}:
        gaps = np.subtract(left, right, dtype=float)
        yield from _of_gaps(gaps.max(), gaps.min(), np.abs(gaps).min())
        yield "all above", np.minimum(gaps, 0).sum()
        yield "alike", -int(np.count_nonzero(gaps, axis=-1).min())
    elif kinds == {tuple} and len(left) == len(right):
        yield "alike", -_mismatches(left, right)
    elif kinds <= {tuple, frozenset}:
        yield "within", -len(set(left).difference(right))
        yield "around", -len(set(right).difference(left))
    elif kinds & NUMBERS and kinds & {tuple, frozenset}:
        number, items = (left, right) if type(left) in NUMBERS else (right, left)
        if items and NUMBERS.issuperset(map(type, items)):
            yield "among", -min(abs(item - number) for item in items)


def _mismatches(left: Any, right: Any) -> int:
    return sum(a != b and ANY not in (a, b) for a, b in zip(left, right, strict=True))


def _longest_start(needle: str, haystack: str) -> int:
    size = 0
    while size < len(needle) and needle[: size + 1] in haystack:
        size += 1
    return size
