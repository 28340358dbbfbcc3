"""What instrumented code runs in place of Python's own operations. See `rewriting`."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from qecwitness.tracing import arrays
from qecwitness.tracing.builtin_models import truth
from qecwitness.tracing.calls import hint, modelled
from qecwitness.tracing.containers import (
    SETS,
    Picked,
    as_picked,
    attach,
    contains,
    each,
    element,
    equal,
    is_symbolic,
    look_up,
    pick,
    set_operation,
    shadow_of,
    subset,
    surrender,
    unwrapped,
)
from qecwitness.tracing.operators import OPERATORS
from qecwitness.tracing.scalars import (
    Choice,
    Proxy,
    combine,
    from_bit,
    is_live,
    plain,
    real,
    truth_bit,
)
from qecwitness.tracing.terms import TRUE, Now, Unmodelled

_SHORTEST_HINTED = 8  # An index into anything shorter names a field, or is found by blind search.


def binary(name: str, left: Any, right: Any) -> Any:
    shadows, function = Now.trace.shadows, OPERATORS[name]
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray) or sp.issparse(left):
        if not is_symbolic((left, right)):
            return function(left, right)
        result = function(unwrapped(left), unwrapped(right))
        return modelled(result, "an array operation", _array_result, name, result, left, right)
    if isinstance(left, Proxy) or isinstance(right, Proxy):
        if isinstance(left, Choice) or isinstance(right, Choice):
            left, right = (
                x if isinstance(x, Proxy) else surrender(x, "a table entry") for x in (left, right)
            )
        return combine(name, left, right)
    result = function(left, right)
    if id(left) in shadows or id(right) in shadows:
        return modelled(result, f"the operator {name!r}", _joined, name, result, left, right)
    return result


def _array_result(name: str, result: Any, left: Any, right: Any) -> Any:
    return arrays.settle(result, arrays.binary(name, left, right))


def _joined(name: str, result: Any, left: Any, right: Any) -> Any:
    if isinstance(result, SETS):
        return set_operation(name, result, left, right)
    if name != "add":
        raise Unmodelled
    if isinstance(result, str | bytes):
        return attach(result, [*each(left), *each(right)])
    one, other = as_picked(left), as_picked(right)
    return pick(result, one.bits + other.bits, one.items + other.items)


def in_place(name: str, left: Any, right: Any) -> Any:
    function = getattr(operator, f"__i{name}__")
    if isinstance(left, np.ndarray):
        if not is_symbolic((left, right)):
            return function(left, right)
        shadow = modelled(None, "an array operation", arrays.binary, name, left, right)
        function(left, unwrapped(right))
        if shadow is not None:
            arrays.mirror_store(left, ..., arrays.settle(left.copy(), shadow))
        return left
    if isinstance(left, Choice) and hasattr(left.value, f"__i{name}__"):
        left = left.pin()
    if isinstance(left, Proxy) or not hasattr(left, f"__i{name}__"):
        return binary(name, left, right)
    return function(left, each(right) if isinstance(left, list) else surrender(right, "an update"))


def unary(name: str, value: Any) -> Any:
    function = getattr(operator, name)
    if isinstance(value, np.ndarray) and shadow_of(value) is not None:
        result = function(value)
        return modelled(result, name, lambda: arrays.settle(result, arrays.unary(function, value)))
    return function(value)


def negate(value: Any) -> Any:
    value = truth(value)
    return from_bit(not value.value, truth_bit(value) ^ 1) if is_live(value) else not plain(value)


def member(left: Any, right: Any) -> Any:
    """`left in right`."""
    if not is_symbolic((left, right)):
        hint(left, right)
        return left in right
    if isinstance(right, Iterator):
        return left in right
    try:
        return contains(right, left)
    except Unmodelled:
        return surrender(left, "a search") in surrender(right, "a search")


def compare(name: str, left: Any, right: Any) -> Any:
    if not is_symbolic((left, right)):
        hint(left, right)
        return OPERATORS[name](left, right)
    if any(isinstance(side, Proxy | np.ndarray) for side in (left, right)):
        return binary(name, left, right)
    result = OPERATORS[name](unwrapped(left), unwrapped(right))
    return modelled(result, "a comparison", _compare_containers, name, result, left, right)


def identical(left: Any, right: Any) -> Any:
    if isinstance(right, Proxy):
        left, right = right, left
    if isinstance(left, Choice):
        return left.map(lambda option: option is plain(right))
    if isinstance(plain(left), bool) and isinstance(plain(right), bool):
        return combine("eq", left, right)
    return plain(left) is plain(right)


def _compare_containers(name: str, result: bool, left: Any, right: Any) -> Any:
    if name in ("eq", "ne"):
        return from_bit(result, equal(left, right) ^ (name == "ne"))
    if not isinstance(left, SETS):
        raise Unmodelled
    small, large = (left, right) if name in ("le", "lt") else (right, left)
    proper = subset(large, small) ^ 1 if name in ("lt", "gt") else TRUE
    return from_bit(result, Now.trace.all_of([subset(small, large), proper]))


def item(container: Any, key: Any) -> Any:
    """`container[key]`."""
    if Now.trace.quiet and hasattr(container, "__missing__"):
        raise Unmodelled  # Reading it might add an entry.
    if isinstance(container, Proxy):
        return container[key]  # type: ignore[index]
    shadow = shadow_of(container)
    if is_symbolic(key):
        try:
            if isinstance(container, np.ndarray) and isinstance(key, np.ndarray):
                return arrays.masked(container, key)
            is_table = isinstance(container, list | tuple | str | np.ndarray) and is_live(key)
            if shadow is None and (is_table or isinstance(container, Mapping)):
                return look_up(container, key)
        except Unmodelled:
            pass
        key = surrender(key, "an index")
    if isinstance(shadow, Picked):
        Now.trace.lose("a position among the fired checks")
    elif isinstance(shadow, list):
        return attach(container[key], shadow[key]) if isinstance(key, slice) else shadow[key]
    elif shadow is not None:
        return element(container[key], shadow[key])
    result = container[key]
    if (
        isinstance(container, np.ndarray | list | tuple)
        and len(container) >= _SHORTEST_HINTED
        and not is_symbolic(result, 1)
    ):
        hint(range(len(container))[key] if isinstance(key, slice) else key)
    return result


class _Store:
    def __init__(self, container: Any) -> None:
        self._container = container

    def __setitem__(self, key: Any, value: Any) -> None:
        container = self._container
        if not isinstance(container, np.ndarray):
            stored = surrender(value, "bytearray") if isinstance(container, bytearray) else value
            container[surrender(key, "a stored key")] = stored
            return
        if arrays.is_mask_of(container, key) and np.ndim(unwrapped(value)) == 0:
            arrays.store_where(container, key, value)
            return
        key = surrender(key, "an index")
        container[key] = unwrapped(value)
        if is_symbolic((container, value)):
            modelled(None, "a store", arrays.mirror_store, container, key, value)


def target(container: Any) -> Any:
    """What to assign an item of, in place of `container`."""
    return _Store(real(container))


def update(name: str, container: Any, key: Any, value: Any) -> None:
    """`container[key] += value`, for any operator."""
    key = surrender(key, "an index")
    target(container)[key] = in_place(name, item(container, key), value)


def attribute(value: Any, name: str) -> Any:
    shadow = shadow_of(value) if isinstance(value, np.ndarray) else None
    if isinstance(shadow, Picked) and name == "size":
        return shadow.size()
    if isinstance(shadow, np.ndarray) and name == "T":
        return attach(value.T, shadow.T)
    return getattr(value, name)


def subject(value: Any) -> Any:
    """For `match`, which looks at types."""
    return value.pin() if isinstance(value, Choice) else value
