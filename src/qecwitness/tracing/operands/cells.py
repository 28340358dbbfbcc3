"""Operands as cells of bits, and the cells that would make one operand match the other.

Packing, shifts, byte orders, checksums and text are all linear in these bits, whoever computed
them. So is the correction of a good decoder, in the atoms of a light fault.
"""

import itertools
import string
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Literal, TypeVar

import numpy as np

from qecwitness.tracing.operands.log import Pair
from qecwitness.tracing.operands.values import ANY, NUMBERS

T = TypeVar("T")
Cells = dict[Hashable, int]
"""Some bits for each place. An operand's own cells leave out the zeros."""

View = Literal["items", "members", "hex", "base64", "decimal", "float32"]
"""A place is a position, or with "members" an item that is there or not. The rest are encodings."""

_WORD = (1 << 64) - 1
_MOST_DECIMALS = 640  # Python may refuse to convert more.
_BASE64 = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_DIGITS: dict[View, dict[str, int]] = {
    "hex": {digit: int(digit, 16) for digit in string.hexdigits},
    "base64": {digit: value for value, digit in enumerate(_BASE64)},
}
_PUNCTUATION = " \n:,_-=x" + ANY


def views(pair: Pair) -> list[View]:
    texts = [side for side in pair if type(side) is str]
    letters = "".join(texts)
    if len(texts) == 2 and all(map(_is_decimal, texts)) and letters.strip("01"):
        return ["hex", "decimal"]
    for view, digits in _DIGITS.items():
        if texts and not letters.strip("".join(digits) + _PUNCTUATION):
            return [view]
    if any(isinstance(side, np.ndarray) and side.dtype.str[1:] == "f4" for side in pair):
        return ["items", "float32"]
    return ["items"] if texts or NUMBERS.issuperset(map(type, pair)) else ["items", "members"]


def cells(value: Any, view: View) -> tuple[Cells, int]:
    """With their number, where that is fixed. Cells of different numbers do not line up."""
    if view == "members":
        return dict.fromkeys(_members(value), 1), 0
    items = _flat(_read(value, view))
    places = itertools.compress(range(len(items)), items)
    return {at: bits for at in places if (bits := _bits(items[at], view))}, len(items)


def matches(value: Any, other: Any, view: View, known: list[Hashable]) -> Iterator[Cells]:
    """Ways in which `value` could equal, hold or be held by `other`, whatever the code asks.

    Args:
        known: the places of `value` that can change.
    """
    value, other = _read(value, view), _read(other, view)
    options = [item for item in _members(other) if isinstance(item, tuple | str | frozenset)]
    if isinstance(other, np.ndarray) and other.ndim == 2:
        options = list(other)
    if view == "members":
        for wanted in (other, *options):
            members = dict.fromkeys(_members(wanted), 1)
            if len(members) > 1:
                yield dict.fromkeys(known, 0) | members
                yield members
        singles = [other] if isinstance(other, Hashable) else []
        yield from ({item: 1} for item in (*singles, *_members(other)))
        return
    size = len(_flat(value))
    width = value.shape[-1] if isinstance(value, np.ndarray) and value.ndim > 1 else 0
    if type(other) in NUMBERS and size > 1:
        for start, length in [(0, size), *((at, width) for at in range(0, size, width or size))]:
            yield dict.fromkeys(range(start, start + length), _bits(other, view))
    options += (item for item in _members(other) if type(item) in NUMBERS and item not in (0, 1))
    yield from in_turn(_placed(_flat(each)[:size], view, size, width) for each in (other, *options))


def in_turn(sources: Iterable[Iterator[T]]) -> Iterator[T]:
    """The first of each, then the second of each, and so on."""
    return (item for row in itertools.zip_longest(*sources) for item in row if item is not None)


def _placed(items: Any, view: View, size: int, width: int) -> Iterator[Cells]:
    """A pattern at each offset, or on each row if it is as wide as one."""
    pattern = {at: _bits(item, view) for at, item in enumerate(items) if item != ANY}
    starts = range(0, size - len(items) + 1, width if width == len(items) > 0 else 1)
    for start in (*starts[-1:], *starts[:-1]) if pattern else ():  # Code tests either end.
        yield {start + at: bits for at, bits in pattern.items()}


def _is_decimal(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) < _MOST_DECIMALS


def _read(value: Any, view: View) -> Any:
    return int(value) if view == "decimal" and type(value) is str and _is_decimal(value) else value


def _members(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return list(dict.fromkeys(value.ravel().tolist()))
    if isinstance(value, frozenset):  # The order of a set of texts differs from run to run.
        return sorted(value, key=None if NUMBERS.issuperset(map(type, value)) else repr)
    return list(dict.fromkeys(value)) if isinstance(value, tuple) else []


def _flat(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ravel().tolist()
    if isinstance(value, tuple) and not NUMBERS.issuperset(map(type, value)):
        return [part for item in value for part in _flat(item)]
    if isinstance(value, frozenset):
        return ()
    return value if isinstance(value, tuple | str) else (value,)


def _bits(item: Any, view: View) -> int:
    if isinstance(item, str):
        return _DIGITS[view].get(item, ord(item) << 6) if view in _DIGITS else ord(item)
    if view == "float32":
        with np.errstate(over="ignore"):
            return int(np.float32(item).view(np.uint32))
    if isinstance(item, float):  # Any two values are linear in one bit, as soft decisions are.
        item = int(item) if item.is_integer() else int(np.float64(item).view(np.uint64))
    number = int(item or 0)
    return number & _WORD if number < 0 else number
