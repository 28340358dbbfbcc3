"""Copies of operands in a few plain types: numbers, text, tuples, frozen sets and arrays."""

import array
import dataclasses
import enum
import functools
import re
from collections import deque
from collections.abc import KeysView, ValuesView
from typing import Any

import numpy as np

NUMBERS = frozenset((int, bool, float))
ANY = "\uffff"
"""Stands for any one item, in a pattern that is text or a tuple."""

_LARGEST_TABLE = 256  # A larger one is a decoder's own, and slow to copy on each look-up.
_LONGEST = 20_000
_DEEPEST = 3  # A list may hold itself.


def frozen(value: Any, depth: int = _DEEPEST) -> Any:
    """None if it has no plain form. Bytes become text, with a character for each."""
    if type(value) in NUMBERS or value is None:
        return value
    if isinstance(value, np.generic):
        return value.item() if value.dtype.kind in "biuf" else None
    if isinstance(value, enum.Enum):
        return frozen(value.value, depth)
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf" or value.size > _LONGEST:
            return None
        return np.array(value) if value.ndim else value.item()
    if isinstance(value, str):
        return value if len(value) <= _LONGEST else None
    if isinstance(value, bytes | bytearray | memoryview):
        return frozen(bytes(value).decode("latin-1"))
    if not depth:
        return None
    if isinstance(value, list | tuple | deque | array.array | range):
        return _items(tuple, value, depth) if not _is_longer(value, _LONGEST) else None
    if isinstance(value, set | frozenset | dict | KeysView | ValuesView):
        return _items(frozenset, value, depth) if len(value) <= _LARGEST_TABLE else None
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = dataclasses.fields(value)
        return _items(tuple, [getattr(value, field.name, None) for field in fields], depth)
    return None


def _is_longer(sequence: Any, size: int) -> bool:
    """A range may be too long for `len`."""
    return bool(sequence[size:]) if isinstance(sequence, range) else len(sequence) > size


def _items(kind: type, values: Any, depth: int) -> Any:
    if NUMBERS.issuperset(map(type, values)):
        return kind(values)
    items = (frozen(item, depth - 1) for item in values)
    return kind(tuple(i.ravel().tolist()) if isinstance(i, np.ndarray) else i for i in items)


def example_of(pattern: Any) -> str | None:
    """A short text that a regular expression matches."""
    return _example(pattern) if isinstance(pattern, re.Pattern | str | bytes) else None


@functools.lru_cache(256)
def _example(pattern: Any) -> str | None:
    try:
        parser = re._parser  # type: ignore[attr-defined]  # There is no public one.
        return _spelled(parser.parse(getattr(pattern, "pattern", pattern)))
    except Exception:
        return None


def _spelled(parts: Any) -> str:
    text = ""
    for operation, argument in parts:
        match operation.name:
            case "LITERAL":
                text += chr(argument)
            case "RANGE":
                text += chr(argument[0])
            case "ANY" | "NOT_LITERAL" | "NEGATE" | "CATEGORY":
                text += ANY
            case "IN":
                text += _spelled(argument[:1])
            case "BRANCH":
                text += _spelled(argument[1][0])
            case "SUBPATTERN":
                text += _spelled(argument[-1])
            case "ASSERT":
                text += _spelled(argument[1])
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                text += (_spelled(argument[2]) * min(argument[0], _LONGEST))[:_LONGEST]
    return text
