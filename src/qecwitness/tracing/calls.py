"""What a call does with symbolic arguments.

The user's own functions take proxies as they are, and so do built-ins that only pass items along.
Common built-ins and NumPy have a model. Everything else gets real values, which is noted as a loss.
"""

import builtins
import collections
import copy
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any

import numpy as np
import scipy.sparse as sp

from qecwitness.tracing import arrays
from qecwitness.tracing.builtin_models import MODELS
from qecwitness.tracing.containers import (
    SETS,
    each,
    is_symbolic,
    look_up,
    picked_of,
    surrender,
    unwrapped,
)
from qecwitness.tracing.scalars import Choice, Number
from qecwitness.tracing.terms import TRUE, Now, Unmodelled, site
from qecwitness.workers.loading import is_users

_UNTOUCHED = (super, locals, globals, vars, dir, eval, exec, id, getattr, setattr, next, slice)
_PASSING = (zip, enumerate, iter, dict, collections.deque, functools.reduce, functools.partial)
_HARMLESS = (int, bool, str, operator.xor, operator.and_, operator.or_, operator.eq, operator.ne)
_DRAINING = frozenset(("sum", "join", "bytes", "max", "min", "sorted", "from_bytes"))
_PURE = frozenset(
    ("int", "bool", "str", "list", "tuple", "set", "frozenset", "sorted", "sum", "abs")
)
_FAILED_MODEL = (Unmodelled, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class TakesProxies:
    """An object of ours whose methods take symbolic arguments as they are."""

    def apply_chosen(self, method: Choice, arguments: Sequence[Any]) -> bool:
        """Calls one of its methods, picked from a table, without a fork; or else returns False."""
        raise NotImplementedError


def callee(function: Any) -> Any:
    """What traced code calls in place of `function`."""
    kind = type(function)
    if kind is types.FunctionType and is_users(function.__code__.co_filename):
        return function
    if kind is Choice:
        return functools.partial(_call_choice, function)
    if kind is functools._lru_cache_wrapper:  # A cache would keep proxies, and hide the branches.
        return callee(function.__wrapped__)
    if any(function is untouched for untouched in _UNTOUCHED) or _is_own(function):
        return function
    return functools.partial(_call, function)


def hint(*values: Any) -> None:
    """Notes plain values that the code looks for. They may name checks or qubits."""
    if not Now.trace.quiet:
        Now.trace.hints[site()] = values


def modelled(value: Any, why: str, model: Callable[..., Any], *arguments: Any) -> Any:
    """What `model` makes of it, or else the real `value` alone."""
    try:
        return model(*arguments)
    except _FAILED_MODEL:
        Now.trace.lose(why)
        return value


def _is_own(function: Any) -> bool:
    if isinstance(function, types.MethodType):
        inner = getattr(function.__func__, "__code__", None)
        return isinstance(function.__self__, TakesProxies) or (
            inner is not None and is_users(inner.co_filename)
        )
    if isinstance(function, functools.partial):
        return callee(function.func) is function.func
    owner = function if isinstance(function, type) else type(function)
    module = sys.modules.get(owner.__module__)
    return module is None or is_users(getattr(module, "__file__", None) or "")


def _call_choice(function: Choice, *arguments: Any, **options: Any) -> Any:
    owner = getattr(function.value, "__self__", None)
    if (
        isinstance(owner, TakesProxies)
        and all(getattr(option, "__self__", None) is owner for option in function.options)
        and owner.apply_chosen(function, arguments)
    ):
        return None
    return callee(function.pin())(*arguments, **options)


def _call(function: Any, /, *arguments: Any, **options: Any) -> Any:
    Now.trace.check_time()
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if function is map and arguments:
        mapped = map(callee(arguments[0]), *map(each, arguments[1:]), **options)
        # Done at once where that has no effect, so that `any` and `all` can see every item.
        harmless = arguments[0] in _HARMLESS and all(isinstance(a, Sized) for a in arguments[1:])
        return iter(list(mapped)) if harmless else mapped
    module = getattr(function, "__module__", None) or type(function).__module__
    if any(function is passing for passing in _PASSING) or module in ("itertools", "_operator"):
        return function(*map(each, arguments), **options)
    if isinstance(owner, list | dict | collections.deque) and name != "count":
        return _container_method(function, owner, name, arguments, options)
    is_builtin = getattr(builtins, name, None) is function or isinstance(owner, str | type)
    drains = name in _DRAINING if is_builtin else name == "fromiter"
    if function in (any, all) and arguments and isinstance(arguments[0], type(iter([]))):
        arguments = (list(copy.copy(arguments[0])),)
    if (
        drains
        and arguments
        and isinstance(arguments[0], Iterator)
        and len(arguments) + len(options) < 3
    ):
        arguments = (list(arguments[0]), *arguments[1:])
    bound = not isinstance(owner, types.ModuleType | type | np.ufunc | types.NoneType)
    given = [owner, *arguments] if bound else list(arguments)
    if function is len:
        return _length(*arguments)
    if not any(map(is_symbolic, given)) and not is_symbolic(list(options.values())):
        if isinstance(owner, SETS) or name in ("array_equal", "isin"):
            hint(*given)
        return function(*arguments, **options)
    if function in (isinstance, type, print, repr, hasattr, callable):
        return function(*map(unwrapped, arguments), **options)
    if is_builtin and len(given) == 1 and isinstance(given[0], Choice) and name in _PURE:
        return given[0].map(functools.partial(function, **options))
    if function in (list, tuple, reversed) and not picked_of(arguments[0]):
        items = each(arguments[0])
        return function(list(items) if isinstance(items, Iterator) else items)

    why = f"{name or type(function).__name__}()"
    if name == "isin":
        hint(*map(unwrapped, given))
    is_numpy = (
        module.startswith("numpy") or isinstance(owner, np.ndarray | np.ufunc) or sp.issparse(owner)
    )
    has_models = is_builtin or isinstance(owner, (list, tuple, bytes, *SETS))
    model = MODELS.get(name) if has_models else None
    if model is None and not is_numpy:
        if bound and is_symbolic(owner):
            Now.trace.lose(why)
        real = {key: surrender(value, why) for key, value in options.items()}
        return function(*(surrender(argument, why) for argument in arguments), **real)
    if bound and isinstance(owner, list | tuple):
        function = getattr(unwrapped(owner), name)
    result = function(*map(unwrapped, arguments), **{k: unwrapped(v) for k, v in options.items()})
    if model is not None:
        return modelled(result, why, functools.partial(model, result, *given, **options))
    if (
        isinstance(result, np.generic)
        and isinstance(function, type)
        and isinstance(given[0], Number)
    ):
        return arrays.settle(result, given[0])  # `np.uint8(bit)` and the like.
    if name.endswith("_like") or name in ("size", "shape", "ndim"):
        return result
    return modelled(result, why, arrays.call, function, name, result, given, options)


def _container_method(
    function: Any, owner: Any, name: str, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    if isinstance(owner, dict) and arguments and is_symbolic(arguments[0]):
        if name == "get":
            try:
                return look_up(owner, arguments[0], (*arguments, None)[1])
            except Unmodelled:
                pass
        return function(surrender(arguments[0], "a table too large to model"), *arguments[1:])
    if name == "append" and (picked := picked_of(owner)) and not is_symbolic(arguments[0]):
        picked.add(TRUE, arguments[0], True)
    return function(*(map(each, arguments) if name == "extend" else arguments), **options)


def _length(container: Any) -> Any:
    if isinstance(container, Choice):
        return container.map(len)
    picked = picked_of(container)
    return picked.size() if picked else len(container)
