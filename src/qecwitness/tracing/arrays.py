"""NumPy on symbolic values.

Each operation runs on the real arrays, and again on object arrays of proxies, where NumPy's own
loops do the broadcasting and indexing. Only elements on which the two agree keep their symbols.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from qecwitness.tracing.arithmetic import extreme
from qecwitness.tracing.containers import attach, element, pick, picked_of, shadow_of
from qecwitness.tracing.operators import BY_UFUNC, COMPARISONS
from qecwitness.tracing.scalars import (
    Proxy,
    combine,
    form_of,
    from_bit,
    number,
    plain,
    select,
    total,
    truth_bit,
    whole,
)
from qecwitness.tracing.terms import Now, Sum, Unmodelled

Objects = NDArray[np.object_]

_MOST_ELEMENTS = 300_000  # A shadow is worked out in Python, within one traced run's time.
# These move or add up elements, and work on object arrays as they are.
_STRUCTURAL = frozenset(
    """append array_split column_stack concatenate copy cumsum delete diff flatten flip hstack
    insert pad ravel repeat reshape roll split squeeze stack swapaxes take tile transpose
    vstack""".split()  # noqa: SIM905
)
_CONVERSIONS = frozenset(
    (
        "array",
        "asarray",
        "asanyarray",
        "ascontiguousarray",
        "astype",
        "view",
        "fromiter",
        "frombuffer",
        "atleast_1d",
    )
)


def objects(value: Any) -> Objects:
    """Any array, scalar or nested sequence, as proxies and plain integers."""
    shadow = shadow_of(value)
    if isinstance(shadow, np.ndarray):
        return shadow
    if picked_of(value):
        raise Unmodelled
    if isinstance(value, np.ndarray | range):
        if np.size(value) > _MOST_ELEMENTS:
            raise Unmodelled
        array = np.asarray(value)
        return (array.astype(np.uint8) if array.dtype == bool else array).astype(object)
    if shadow is None and not isinstance(value, list | tuple):
        made = np.empty((), object)
        made[()] = _as_integer(value)
        return made
    items = shadow or value
    if any(isinstance(item, list | tuple | np.ndarray) for item in items):
        return np.stack([objects(item) for item in items])
    return np.fromiter(map(_as_integer, items), object, len(items))


def settle(result: Any, shadow: Any) -> Any:
    """Joins the real result of an operation and its symbolic one."""
    if isinstance(result, list | tuple):
        return type(result)(map(settle, result, shadow))
    if np.asarray(result).dtype == bool:
        shadow = _each(_truth, shadow)
    if not isinstance(result, np.ndarray):
        return element(result, shadow[()] if isinstance(shadow, np.ndarray) else shadow)
    if np.shape(shadow) != result.shape or not result.ndim:
        raise Unmodelled
    wrong = np.asarray(_each(plain, shadow) != result, bool)
    if wrong.any():
        Now.trace.lose("arithmetic that overflows")
        shadow = np.where(wrong, objects(result.copy()), shadow)
    return attach(result, shadow)


def binary(name: str, left: Any, right: Any) -> Any:
    if name == "matmul":
        return _product(left, right)
    return _each(partial(_combine, name), objects(left), objects(right))


def unary(function: Callable[[Any], Any], array: Any) -> Any:
    inverts = function in (operator.invert, np.invert) and np.asarray(plain(array)).dtype == bool
    if inverts or function is np.logical_not:
        return binary("eq", 0, array)
    return function(objects(array))


def masked(array: Any, mask: Any) -> Any:
    """`array[mask]`, for a symbolic mask and a plain array."""
    if shadow_of(array) is not None or array.ndim != 1 or mask.dtype != bool:
        raise Unmodelled
    return pick(array[mask], list(map(truth_bit, objects(mask))), array.tolist())


def mirror_store(array: Any, index: Any, value: Any) -> None:
    """Repeats `array[index] = value` on the shadow."""
    shadow = objects(array)
    stored = objects(value)
    stored = np.asarray(_each(_truth, stored) if array.dtype == bool else stored, object)
    shadow[index] = stored if stored.ndim else stored[()]
    attach(array, shadow)


def is_mask_of(array: Any, key: Any) -> bool:
    is_symbolic = isinstance(key, np.ndarray) and isinstance(shadow_of(key), np.ndarray)
    return is_symbolic and key.dtype == bool and key.shape == array.shape


def store_where(array: Any, mask: Any, value: Any) -> None:
    """Does `array[mask] = value`, for a symbolic mask and one value."""
    try:
        shadow = _each(_either, objects(mask), objects(value), objects(array))
    except Unmodelled:
        shadow = None
    array[mask] = plain(value)
    if shadow is None:
        Now.trace.lose("a masked store")
        shadow = array.copy()
    mirror_store(array, ..., settle(array.copy(), shadow))


def call(
    function: Any, name: str, result: Any, arguments: list[Any], options: dict[str, Any]
) -> Any:
    """Adds symbols to the real result of a NumPy function or array method."""
    options = {key: value for key, value in options.items() if key not in ("dtype", "copy")}
    owner = getattr(function, "__self__", None)
    if "out" in options or "where" in options:
        raise Unmodelled
    if isinstance(owner, np.ufunc) and name in ("reduce", "accumulate"):
        method = getattr(np.frompyfunc(_scalar_ufunc(owner.__name__), 2, 1), name)
        return settle(result, method(objects(arguments[0]), *arguments[1:2], **options))
    first, *rest = arguments
    if picked := picked_of(first):
        if name in _CONVERSIONS or name in ("tolist", "copy", "ravel", "flatten"):
            return pick(result, picked.bits, picked.items)
        if name != "array_equal":
            raise Unmodelled
    if name in _CONVERSIONS:
        shadow = objects(first)
        if name in ("view", "frombuffer"):
            shadow = _regrouped(_octets(first) if isinstance(first, np.ndarray) else shadow, result)
        return result if result is first else settle(result, shadow.copy())
    if name in ("dot", "matmul", "inner"):
        return settle(result, _product(first, rest[0]))
    if isinstance(function, np.ufunc):
        if name in ("invert", "logical_not", "negative", "absolute"):
            return settle(result, unary(function, first))
        return settle(result, _each(_scalar_ufunc(name), objects(first), objects(rest[0])))
    if name in _STRUCTURAL:
        several = name.endswith(("stack", "concatenate"))
        data = [objects(part) for part in first] if several else objects(first)
        if name in ("append", "insert"):
            rest[name == "insert"] = objects(rest[name == "insert"])
        if isinstance(owner, np.ndarray):
            return settle(result, getattr(data, name)(*rest, **options))
        return settle(result, function(data, *rest, **options))
    if name in _REDUCTIONS:
        return settle(result, _reduce(_REDUCTIONS[name], objects(first), *rest[:1], **options))
    if name not in _SPECIAL:
        raise Unmodelled
    return _SPECIAL[name](result, first, *rest, **options)


def _as_integer(value: Any) -> Any:
    if isinstance(value, Proxy):
        return number(whole(value.value), form_of(value))
    return int(value) if isinstance(value, bool | np.bool_ | np.integer) else value


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    Now.trace.check_time()
    if np.broadcast(*arrays).size > _MOST_ELEMENTS:
        raise Unmodelled
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def _combine(name: str, left: Any, right: Any) -> Any:
    """Keeps shadows in integers, since NumPy's bools and Python's do not add up alike."""
    result = combine(name, left, right)
    return _as_integer(result) if name in COMPARISONS else result


def _truth(value: Any) -> Any:
    return from_bit(int(bool(plain(value))), truth_bit(value))


def _scalar_ufunc(name: str) -> Callable[[Any, Any], Any]:
    if name.startswith("logical_"):
        return lambda left, right: combine(name[8:], _truth(left), _truth(right))
    if name in ("maximum", "minimum"):
        return lambda *values: _extreme(values, largest=name == "maximum")
    if name not in BY_UFUNC:
        raise Unmodelled
    return partial(_combine, BY_UFUNC[name])


def _sum(values: Any) -> Any:
    return number(sum(map(plain, values)), total(values))


def _any(values: Any) -> Any:
    return from_bit(int(any(map(plain, values))), Now.trace.any_of(map(truth_bit, values)))


def _all(values: Any) -> Any:
    return from_bit(int(all(map(plain, values))), Now.trace.all_of(map(truth_bit, values)))


def _extreme(values: Any, *, largest: bool) -> Any:
    value = (max if largest else min)(map(plain, values))
    return number(value, extreme(list(map(form_of, values)), largest=largest))


_REDUCTIONS: dict[str, Callable[[Any], Any]] = {
    "sum": _sum,
    "count_nonzero": lambda values: _sum(list(map(_truth, values))),
    "any": _any,
    **dict.fromkeys(("all", "prod"), _all),  # `settle` drops a product of other than bits.
    **dict.fromkeys(("max", "amax"), partial(_extreme, largest=True)),
    **dict.fromkeys(("min", "amin"), partial(_extreme, largest=False)),
}


def _reduce(function: Callable[[Any], Any], data: Objects, axis: int | None = None) -> Any:
    if axis is None or data.ndim == 1:
        return function(data.ravel())
    rows = np.moveaxis(data, axis, -1)
    results = map(function, rows.reshape(-1, rows.shape[-1]))
    return np.fromiter(results, object).reshape(rows.shape[:-1])


def _product(left: Any, right: Any) -> Any:
    """A plain matrix or vector times a symbolic vector, in either order."""
    if shadow_of(left) is not None or (isinstance(left, list | tuple) and np.ndim(right) > 1):
        left, right = right.T if hasattr(right, "T") else right, left
    vector = objects(right)
    if vector.ndim != 1 or shadow_of(left) is not None:
        raise Unmodelled
    if not sp.issparse(left) and np.ndim(left) == 1:
        return _sum(_each(partial(combine, "mul"), objects(left), vector))
    matrix = sp.csr_array(left)
    if matrix.nnz > 4 * _MOST_ELEMENTS:  # An entry costs less than an element, as it is no proxy.
        raise Unmodelled
    terms, values = [form_of(item).terms() for item in vector], [plain(item) for item in vector]
    rows = np.empty(matrix.shape[0], object)
    for row in range(len(rows)):
        Now.trace.check_time()
        part = slice(matrix.indptr[row], matrix.indptr[row + 1])
        entries = list(
            zip(matrix.indices[part].tolist(), map(whole, matrix.data[part].tolist()), strict=True)
        )
        form = Sum.of((bit, w * factor) for at, factor in entries for bit, w in terms[at] if w)
        rows[row] = number(sum(values[at] * factor for at, factor in entries), form)
    return rows


def _positions(result: Any, array: Any) -> Any:
    bits = list(map(truth_bit, objects(array).ravel()))
    if np.ndim(objects(array)) != 1 and isinstance(result, tuple):
        raise Unmodelled
    if isinstance(result, tuple):
        return (pick(result[0], bits, range(len(bits))),)
    return pick(result, bits, range(len(bits)))


def _where(result: Any, condition: Any, *branches: Any) -> Any:
    if not branches:
        return _positions(result, condition)
    return settle(result, _each(_either, objects(condition), *map(objects, branches)))


def _either(test: Any, if_true: Any, if_false: Any) -> Any:
    return select(truth_bit(test), plain(if_true if plain(test) else if_false), if_true, if_false)


def _array_equal(result: bool, left: Any, right: Any) -> Any:
    if (picked := picked_of(left)) is not None:
        wanted = set(np.asarray(right).tolist())
        if not wanted <= set(picked.items):
            return result
        pairs = zip(picked.bits, picked.items, strict=True)
        return from_bit(result, Now.trace.all_of(bit ^ (item not in wanted) for bit, item in pairs))
    if objects(left).shape != objects(right).shape:
        return result
    return element(result, _all(np.ravel(binary("eq", left, right))))


def _pack(result: Any, array: Any, axis: int | None = None, bitorder: str = "big") -> Any:
    weights = [1 << (place if bitorder == "little" else 7 - place) for place in range(8)]

    def packed(row: Objects) -> list[Any]:
        bits, groups = list(map(truth_bit, row)), range(0, len(row), 8)
        terms = [list(zip(bits[at : at + 8], weights, strict=False)) for at in groups]
        return [number(sum(w for b, w in t if Now.trace.value(b)), Sum.of(t, 255)) for t in terms]

    return settle(result, _along(packed, objects(array), axis))


def _unpack(
    result: Any, array: Any, axis: int | None = None, count: Any = None, bitorder: str = "big"
) -> Any:
    places = range(8)[:: 1 if bitorder == "little" else -1]

    def unpacked(row: Objects) -> list[Any]:
        return [octet >> place & 1 for octet in row for place in places][:count]

    return settle(result, _along(unpacked, objects(array), axis))


def _along(function: Callable[[Objects], list[Any]], data: Objects, axis: int | None) -> Any:
    def on_row(row: Objects) -> Objects:
        return np.fromiter(function(row), object)

    return on_row(data.ravel()) if axis is None else np.apply_along_axis(on_row, axis, data)


def _shifts(array: Any) -> list[int]:
    """Of each byte of an element, in the order of memory."""
    if array.dtype.kind not in "biu":
        raise Unmodelled
    return list(range(0, 8 * array.itemsize, 8))[:: -1 if array.dtype.str[0] == ">" else 1]


def _octets(array: Any) -> Objects:
    shifts, words = _shifts(array), objects(array).ravel()
    return np.fromiter((word >> shift & 0xFF for word in words for shift in shifts), object)


def _regrouped(octets: Objects, result: Any) -> Objects:
    """Bytes, seen as the elements of `result`."""
    weights = np.array([1 << shift for shift in _shifts(result)], object)
    words: Objects = _reduce(_sum, octets.reshape(-1, result.itemsize) * weights, -1)
    return words.reshape(result.shape)


def _to_list(values: Any, shadow: Any) -> Any:
    if isinstance(values, list):
        return list(map(_to_list, values, shadow))
    return element(values, shadow)


_SPECIAL: dict[str, Callable[..., Any]] = {
    "nonzero": _positions,
    "flatnonzero": _positions,
    "where": _where,
    "array_equal": _array_equal,
    "packbits": _pack,
    "unpackbits": _unpack,
    "tolist": lambda result, array: _to_list(result, objects(array)),
    "tobytes": lambda result, array: attach(result, _octets(array).tolist()),
    "item": lambda result, array, *index: element(result, objects(array).item(*index)),
}
