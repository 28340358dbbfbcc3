"""Symbolic forms of built-in functions. Each takes the real result, then the call's arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from qecwitness.tracing.arithmetic import extreme
from qecwitness.tracing.containers import (
    as_picked,
    attach,
    each,
    occurrences,
    pick,
    picked_of,
    set_operation,
    subset,
)
from qecwitness.tracing.scalars import (
    Choice,
    Number,
    as_bit,
    choice,
    combine,
    form_of,
    from_bit,
    number,
    total,
    truth_bit,
    whole,
)
from qecwitness.tracing.terms import FALSE, Bit, Now, Sum, Unmodelled


def truth(value: Any) -> Any:
    """Something with the truth value of `value`, and its symbol if it has one."""
    if id(value) not in Now.trace.shadows:
        return value
    if (picked := picked_of(value)) and not isinstance(value, np.ndarray):
        return from_bit(bool(value), Now.trace.any_of(picked.bits))
    return value


def _to_int(result: int, value: Any, base: int = 10) -> Any:
    if isinstance(value, Number):
        return number(result, form_of(value))
    digits = [
        form_of(
            item.map(lambda text: int(text, base)) if isinstance(item, Choice) else int(item, base)
        )
        for item in each(value)
    ]
    return _positional(result, digits[::-1], base)


def _from_bytes(result: int, data: Any, byteorder: str = "big") -> Any:
    digits = [form_of(item) for item in each(data)]
    return _positional(result, digits if byteorder == "little" else digits[::-1], 256)


def _positional(result: int, digits: list[Sum], base: int) -> Any:
    terms = ((b, w * base**place) for place, form in enumerate(digits) for b, w in form.terms())
    return number(result, Sum.of(terms))


def _to_text(result: str, value: Any, spec: str = "") -> Any:
    bit = as_bit(value)
    if bit is None:
        raise Unmodelled
    texts = [format(type(value.value)(digit), spec) for digit in (1, 0)]
    return choice(result, [bit, bit ^ 1], texts)


def _join(result: str, separator: str, items: Any) -> Any:
    letters: list[Any] = []
    for item in each(items):
        if isinstance(item, Choice) and any(len(option) != 1 for option in item.options):
            raise Unmodelled
        letters += [*separator, *([item] if isinstance(item, Choice) else each(item))]
    return attach(result, letters[len(separator) :])


def _sum(result: Any, values: Any, start: Any = 0) -> Any:
    if picked := picked_of(values):
        terms = zip(picked.bits, map(whole, picked.items), strict=True)
        return number(result, Sum.of(terms) + form_of(start))
    return number(result, total([start, *each(values)]))


def _truths(values: Any) -> list[Bit]:
    if picked_of(values):
        raise Unmodelled
    return [truth_bit(truth(value)) for value in each(values)]


def _count(result: int, values: Any, wanted: Any) -> Any:
    if picked_of(values) or (isinstance(wanted, str | bytes) and len(wanted) != 1):
        raise Unmodelled
    wanted = wanted[0] if isinstance(wanted, bytes) else wanted
    return number(result, total([combine("eq", value, wanted) for value in each(values)]))


def _extreme(result: Any, *values: Any, largest: bool) -> Any:
    if picked_of(values[0]):
        raise Unmodelled
    forms = list(map(form_of, each(values[0]) if len(values) == 1 else values))
    return number(result, extreme(forms, largest=largest))


def _find(result: int, text: Any, wanted: Any) -> int:
    """A branch at each place up to the one that it found."""
    if not isinstance(text, str | bytes) or type(wanted) is not type(text):
        raise Unmodelled
    for at, bit in enumerate(occurrences(text, wanted)[: result + 1 or None]):
        Now.trace.guard(bit, at == result)
    return result


def _at_end(place: int, result: bool, text: Any, wanted: Any) -> Any:
    if type(wanted) is not type(text):
        raise Unmodelled
    return from_bit(result, (occurrences(text, wanted) or [FALSE])[place])


def _collect(result: Any, values: Any) -> Any:
    picked = as_picked(values)
    return pick(result, picked.bits, picked.items)


def _sorted(result: Any, values: Any) -> Any:
    picked = as_picked(values)
    order = sorted(range(len(picked.items)), key=picked.items.__getitem__)
    return pick(result, [picked.bits[i] for i in order], [picked.items[i] for i in order])


def _disjoint(result: bool, left: Any, right: Any) -> Any:
    one, other = as_picked(left), as_picked(right)
    shared = (Now.trace.all_of([one.holds(item), other.holds(item)]) for item in one.places)
    return from_bit(result, Now.trace.any_of(shared) ^ 1)


MODELS: dict[str, Callable[..., Any]] = {
    "int": _to_int,
    "float": lambda result, value: number(result, form_of(value)),
    "from_bytes": _from_bytes,
    "bool": lambda result, value: from_bit(result, truth_bit(truth(value))),
    "str": _to_text,
    "format": _to_text,
    "join": _join,
    "bytes": lambda result, values: attach(result, list(each(values))),
    "sum": _sum,
    "any": lambda result, values: from_bit(result, Now.trace.any_of(_truths(values))),
    "all": lambda result, values: from_bit(result, Now.trace.all_of(_truths(values))),
    "max": partial(_extreme, largest=True),
    "min": partial(_extreme, largest=False),
    "find": _find,
    "startswith": partial(_at_end, 0),
    "endswith": partial(_at_end, -1),
    "abs": lambda _, value: abs(value),
    "divmod": lambda _, a, b: (combine("floordiv", a, b), combine("mod", a, b)),
    "count": _count,
    **dict.fromkeys(("list", "tuple", "set", "frozenset", "copy"), _collect),
    "sorted": _sorted,
    "issubset": lambda result, small, large: from_bit(result, subset(small, large)),
    "issuperset": lambda result, large, small: from_bit(result, subset(small, large)),
    "isdisjoint": _disjoint,
    "intersection": partial(set_operation, "and"),
    "union": partial(set_operation, "or"),
    "difference": partial(set_operation, "sub"),
    "symmetric_difference": partial(set_operation, "xor"),
}
