"""Containers whose content depends on the fault, and the tables that they are looked up in.

A container is always the real object, so compiled code can take it. A list or tuple may hold
proxies. Whatever cannot has a *shadow* on the side:

- an array: an object array of the same shape;
- text or bytes: a list with an item for each character;
- a container of the fired checks, or the like: a `Picked`.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from qecwitness.model import gf2
from qecwitness.tracing.arithmetic import GATES
from qecwitness.tracing.scalars import (
    NUMBERS,
    Choice,
    Number,
    Proxy,
    as_bit,
    choice,
    combine,
    from_bit,
    is_live,
    number,
    plain,
    truth_bit,
)
from qecwitness.tracing.terms import FALSE, TRUE, Bit, Now, Sum, Unmodelled

MISSING: Any = object()
SETS = (set, frozenset)

_MOST_ROWS = 30_000  # Each row takes a gate, and one table may use half of a trace's.
_MOST_UNKEYED_ROWS = 256  # Without a key, each row takes gates for every one of its parts.
_DEEPEST = 3  # Reaches the qubit in a list of decisions, each a list of pairs.


class Empty(tuple[()]):
    """An empty tuple that can have a shadow. Python keeps just one of the plain kind."""


class Picked:
    """Every item that a container could hold, each with the bit that says whether it does."""

    def __init__(self, bits: list[Bit], items: list[Any], present: list[Any]) -> None:
        self.bits, self.items, self.present = bits, items, present

    def add(self, bit: Bit, item: Any, present: bool) -> None:
        self.bits.append(bit)
        self.items.append(item)
        self.present += [item] * present
        for cached in ("places", "key"):
            vars(self).pop(cached, None)

    @cached_property
    def places(self) -> dict[Any, list[int]]:
        places: dict[Any, list[int]] = {}
        try:
            for place, item in enumerate(self.items):
                places.setdefault(item, []).append(place)
        except TypeError:
            raise Unmodelled from None
        return places

    @cached_property
    def key(self) -> int:
        return Now.trace.key(tuple(self.bits))

    def holds(self, item: Any) -> Bit:
        return Now.trace.any_of(self.bits[place] for place in self.places.get(item, ()))

    def size(self) -> Any:
        return number(len(self.present), Sum.of((bit, 1) for bit in self.bits))


def attach(container: Any, shadow: Any) -> Any:
    if type(container) is tuple and not container:
        container = Empty()
    if isinstance(container, str | bytes) and len(container) < 2:  # These are shared objects too.
        return container
    Now.trace.shadows[id(container)] = container, shadow
    return container


def shadow_of(container: Any) -> Any:
    entry = Now.trace.shadows.get(id(container))
    if entry is None:
        return None
    if isinstance(shadow := entry[1], Picked) and not isinstance(container, tuple | frozenset):
        now = container.tolist() if isinstance(container, np.ndarray) else container
        if now != (set(shadow.present) if isinstance(container, set) else shadow.present):
            del Now.trace.shadows[id(container)]
            Now.trace.lose("a change to a list of fired checks")
            return None
    return shadow


def picked_of(container: Any) -> Picked | None:
    shadow = shadow_of(container)
    return shadow if isinstance(shadow, Picked) else None


def as_picked(container: Any) -> Picked:
    """Also takes a plain collection."""
    if (picked := picked_of(container)) is not None:
        return picked
    if not isinstance(container, (list, tuple, range, np.ndarray, *SETS)) or is_symbolic(container):
        raise Unmodelled
    return Picked([TRUE] * len(container), list(container), list(container))


def pick(container: Any, bits: Sequence[Bit], items: Sequence[Any]) -> Any:
    """Gives a real container the shadow that says which of `items` it holds."""
    if all(bit <= TRUE for bit in bits):
        return container
    present = container.tolist() if isinstance(container, np.ndarray) else list(container)
    picked = Picked(list(bits), list(items), present)
    if isinstance(container, SETS) and len(picked.places) < len(items):
        picked = Picked(list(map(picked.holds, picked.places)), list(picked.places), present)
    return attach(container, picked)


def is_symbolic(value: Any, depth: int = _DEEPEST) -> bool:
    if isinstance(value, Proxy) or id(value) in Now.trace.shadows:
        return True
    nested = depth and isinstance(value, list | tuple)
    return bool(nested) and any(is_symbolic(item, depth - 1) for item in value)


def unwrapped(value: Any, depth: int = _DEEPEST) -> Any:
    """The real value, with nothing noted. A list or tuple that holds proxies is copied."""
    if isinstance(value, list | tuple) and depth and is_symbolic(value, depth):
        items = [unwrapped(item, depth - 1) for item in value]
        if any(map(operator.is_not, items, value)):
            return getattr(type(value), "_make", type(value))(items)
    return plain(value)


def surrender(value: Any, why: str) -> Any:
    """The real value, for code that is not traced. A list stays the same object."""
    if isinstance(value, Proxy):
        return value.pin(why)
    if not is_symbolic(value):
        return value
    Now.trace.lose(why)
    if isinstance(value, list):
        value[:] = unwrapped(value)
        return value
    return unwrapped(value)


def element(value: Any, shadow: Any) -> Any:
    """A real scalar or part of an array, with what the array's shadow has for it."""
    if isinstance(value, np.ndarray):
        return attach(value, shadow)
    if isinstance(shadow, Number) and is_live(shadow):
        if shadow.value == value:
            return Number(value, shadow.form)
        Now.trace.lose("an array element that was changed unseen")
    return value


def each(container: Any) -> Any:
    """Something to iterate over in place of `container`, which yields proxies if there are any."""
    shadow = shadow_of(container)
    if isinstance(shadow, Picked):
        Now.trace.lose("a loop whose length depends on the fault")
    elif isinstance(shadow, list):
        return shadow
    elif shadow is not None and container.ndim:
        return map(element, container, shadow)
    return container


class Key(NamedTuple):
    """A value that some bits fix. `pattern` gives the bits at which it equals a plain value."""

    bits: Sequence[Bit]
    pattern: Callable[[Any], int | None]


def key_of(value: Any) -> Key:
    shadow = shadow_of(value)
    if isinstance(shadow, Picked):
        return _picked_key(value, shadow)
    if isinstance(value, Number) and is_live(value):
        return _word_key(value.form)
    if isinstance(value, Choice) and is_live(value):
        guards, options = value.guards, value.options
        if len(guards) != 2 or guards[0] != guards[1] ^ 1 or not isinstance(value.value, str):
            raise Unmodelled
        return Key(guards[:1], {options[0]: 1, options[1]: 0}.get)
    if isinstance(shadow, list) or (isinstance(value, list | tuple) and is_symbolic(value)):
        return _sequence_key(value, shadow or value)
    return Key((), lambda other: 0 if np.array_equal(other, plain(value)) else None)


def _picked_key(container: Any, picked: Picked) -> Key:
    if len(picked.places) < len(picked.items):
        raise Unmodelled
    kind = next(k for k in (SETS, list, tuple, np.ndarray) if isinstance(container, k))

    def pattern(other: Any) -> int | None:
        if not isinstance(other, kind) or any(item not in picked.places for item in other):
            return None
        places = [picked.places[item][0] for item in other]
        in_order = kind is SETS or all(map(operator.lt, places, places[1:]))
        return gf2.mask_of(places) if in_order else None

    return Key(picked.bits, pattern)


def _word_key(form: Sum) -> Key:
    if (word := form.as_word()) is None:
        raise Unmodelled
    owners = {digit: place for place, (_, digits) in enumerate(word) for digit in gf2.ones(digits)}

    def pattern(other: Any) -> int | None:
        if not isinstance(other, NUMBERS) or other < 0 or other != int(other):
            return None
        places = {owners.get(digit, 0) for digit in gf2.ones(int(other))}
        return gf2.mask_of(places) if sum(word[p][1] for p in places) == other else None

    return Key([bit for bit, _ in word], pattern)


def _sequence_key(container: Any, items: Sequence[Any]) -> Key:
    kind = next(k for k in (list, tuple, str, bytes) if isinstance(container, k))
    bits = [bit for bit in map(as_bit, items) if bit is not None]

    def flat(other: Any) -> int | None:
        fits = isinstance(other, kind) and len(other) == len(bits)
        if not fits or other.count(0) + other.count(1) < len(bits):
            return None
        return gf2.mask_of_flags(other)

    if len(bits) == len(items) and kind is not str:
        return Key(bits, flat)
    parts = [key_of(item) for item in items]

    def pattern(other: Any) -> int | None:
        if not isinstance(other, kind) or len(other) != len(parts):
            return None
        Now.trace.check_time()
        mask = shift = 0
        for part, item in zip(parts, other, strict=True):
            if (own := part.pattern(item)) is None:
                return None
            mask, shift = mask | own << shift, shift + len(part.bits)
        return mask

    return Key([bit for part in parts for bit in part.bits], pattern)


def matches(value: Any, constants: Iterable[Any]) -> list[Bit]:
    """For each plain constant, the bit that says `value` equals it."""
    constants, trace = list(constants), Now.trace
    if len(constants) > _MOST_ROWS:
        raise Unmodelled
    try:
        key = key_of(value)
    except Unmodelled:
        if len(constants) > _MOST_UNKEYED_ROWS:
            raise
        return [_equal_by_parts(value, constant) for constant in constants]
    patterns = map(key.pattern, constants)
    if len(key.bits) == 1:
        return [FALSE if pattern is None else key.bits[0] ^ pattern ^ 1 for pattern in patterns]
    picked = picked_of(value)
    number_ = picked.key if picked else trace.key(tuple(key.bits))
    return [FALSE if pattern is None else trace.row(number_, pattern) for pattern in patterns]


def equal(left: Any, right: Any) -> Bit:
    if not is_symbolic(left):
        left, right = right, left
    if isinstance(left, Proxy) or is_symbolic(right):
        return _equal_by_parts(left, right)
    return matches(left, [right])[0]


def _equal_by_parts(left: Any, right: Any) -> Bit:
    if picked_of(left) or picked_of(right):
        if not isinstance(left, SETS) or not isinstance(right, SETS):
            raise Unmodelled
        return Now.trace.all_of([subset(left, right), subset(right, left)])
    if isinstance(left, Proxy) or isinstance(right, Proxy) or not is_symbolic((left, right)):
        return truth_bit(combine("eq", left, right))
    if type(left) is not type(right) or len(left) != len(right):
        return FALSE
    return Now.trace.all_of(map(_equal_by_parts, each(left), each(right)))


def subset(small: Any, large: Any) -> Bit:
    trace, inner, outer = Now.trace, as_picked(small), as_picked(large)
    return trace.all_of(
        trace.any_of([bit ^ 1, outer.holds(item)])
        for bit, item in zip(inner.bits, inner.items, strict=True)
    )


def set_operation(name: str, result: Any, left: Any, right: Any) -> Any:
    gate, one, other = GATES[name], as_picked(left), as_picked(right)
    items = list(one.places | other.places)
    return pick(result, [gate(one.holds(item), other.holds(item)) for item in items], items)


def occurrences(text: str | bytes, part: str | bytes) -> list[Bit]:
    """For each place in the text, the bit that says `part` starts there."""
    letters, size = list(each(text)), len(part)
    windows = (letters[at : at + size] for at in range(len(letters) - size + 1))
    return [Now.trace.all_of(map(_equal_by_parts, window, each(part))) for window in windows]


def contains(container: Any, item: Any) -> Any:
    """`item in container`, where one of them is symbolic."""
    trace, wanted = Now.trace, unwrapped(item)
    if isinstance(container, Choice):
        wanted = surrender(item, "a search of a table entry")
        return container.map(lambda option: wanted in option)
    if isinstance(item, Choice) and not is_symbolic(container):
        return item.map(lambda option: option in container)
    value = wanted in unwrapped(container)
    if picked := picked_of(container):
        return from_bit(value, picked.holds(surrender(item, "a search of a symbolic set")))
    if isinstance(container, str | bytes) and isinstance(wanted, str | bytes):
        return from_bit(value, trace.any_of(occurrences(container, item)))
    if is_symbolic(container):
        return from_bit(value, trace.any_of(equal(member, item) for member in each(container)))
    if not isinstance(container, (Mapping, list, tuple, range, type({}.keys()), *SETS)):
        raise Unmodelled
    return from_bit(
        value, reduce(operator.xor, set(matches(item, map(unwrapped, container))), FALSE)
    )


def look_up(table: Any, key: Any, default: Any = MISSING) -> Any:
    """`table[key]` or `table.get(key, default)`, as a relation between all keys and entries."""

    def fetch(wanted: Any) -> Any:
        return table[wanted] if default is MISSING else table.get(wanted, default)

    if isinstance(key, Choice) and not hasattr(table, "__missing__"):
        return key.map(fetch)
    wanted = unwrapped(key)
    if len(table) > _MOST_ROWS:
        raise Unmodelled
    rows = list(table.items() if isinstance(table, Mapping) else enumerate(table))
    bits = matches(key, (unwrapped(row_key) for row_key, _ in rows))
    guards = [bit for bit in bits if bit]
    options = [entry for bit, (_, entry) in zip(bits, rows, strict=True) if bit]
    missing = reduce(operator.xor, guards, TRUE)
    if default is MISSING:
        Now.trace.guard(missing, Now.trace.value(missing), raises=True)
        if Now.trace.value(missing):
            return fetch(wanted)
    else:
        guards.append(missing)
        options.append(default)
    return choice(fetch(wanted), guards, options)
