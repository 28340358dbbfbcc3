"""Linear maps on bit vectors, which remember their values. Equal maps are one object."""

from collections.abc import Iterable
from functools import cache

from qecwitness.model import gf2


class Linear(dict[int, int]):
    """`self[vector]` is the XOR of the columns at the vector's ones."""

    __slots__ = ("columns",)
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    columns: tuple[int, ...]

    def __missing__(self, vector: int) -> int:
        value, rest, columns = 0, vector, self.columns
        while rest:
            place = rest.bit_length() - 1
            value ^= columns[place]
            rest ^= 1 << place
        self[vector] = value
        return value


@cache
def linear(columns: tuple[int, ...]) -> Linear:
    made = Linear()
    made.columns = columns
    return made


@cache
def identity(size: int) -> Linear:
    return linear(tuple(1 << place for place in range(size)))


@cache
def compose(first: Linear, second: Linear) -> Linear:
    return linear(tuple(second[column] for column in first.columns))


@cache
def jointly(maps: frozenset[Linear], size: int) -> Linear:
    """A map that tells apart just those vectors that some of these maps do."""
    span = gf2.Echelon()
    for each in maps:
        for row in _transposed(each.columns):
            span.add(row)
    rows = [1 << p | span.without_pivots(row ^ 1 << p) for p, row in sorted(span.rows.items())]
    return linear(_transposed(rows, size))


def _transposed(vectors: Iterable[int], size: int = 0) -> tuple[int, ...]:
    flipped = [0] * size
    for index, vector in enumerate(vectors):
        flipped += [0] * (vector.bit_length() - len(flipped))
        for place in gf2.ones(vector):
            flipped[place] |= 1 << index
    return tuple(flipped)
