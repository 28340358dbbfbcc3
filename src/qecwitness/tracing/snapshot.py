"""The Python state that functions keep from call to call: whether it changed, and putting it back.

It is what they can reach through closures, defaults and containers, and through the globals and
attributes that their code names. Code of libraries is not followed.
"""

import contextlib
import copy
import dis
import functools
import gc
import math
import queue
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from qecwitness.model.codes import Code
from qecwitness.workers.loading import is_library

LARGEST_STATE = 1000  # A larger container is a table, and slow to copy and compare.
_CONSTANTS = frozenset((int, bool, float, str, bytes, types.NoneType, Code))
_CONTAINERS = (list, dict, set, deque, bytearray)
_SIZED = (tuple, *_CONTAINERS)
_CHANGEABLE = (*_CONTAINERS, np.ndarray, types.CellType)
_HOLDERS = (
    *(tuple, frozenset, types.CellType, types.MappingProxyType, functools.partial),
    *(types.MethodType, types.BuiltinMethodType, types.MethodWrapperType),
    *(property, staticmethod, classmethod),
)
# These change with use, and what they hold can be neither read nor written.
OPAQUE = (Iterator, queue.Queue, random.Random, np.random.Generator, np.random.RandomState)
# These name every attribute of an object, but merely using the object runs none of them.
_NOT_RUN = ("__init__", "__post_init__", "__repr__", "__eq__")
_FEW_ITEMS = 100  # Comparing this many takes less time than the quickest replay.


class Snapshot:
    """The state of some functions as it is now.

    Args:
        largest: a container with more items than this is taken for a constant.

    Attributes:
        complete: False if they reach something that it cannot hold, such as a generator.
    """

    def __init__(
        self, functions: Iterable[Callable[..., Any] | None], largest: float = math.inf
    ) -> None:
        self._largest = largest
        roots = [function for function in functions if function is not None]
        # The functions' own package is followed even if it is installed.
        modules = (getattr(root, "__module__", None) or "builtins" for root in roots)
        self._packages = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names
        self.complete = True
        self._names = {"__wrapped__"}
        self._codes: set[types.CodeType] = set()
        self._seen: dict[int, Any] = {}
        self._changeable: list[Any] = []
        self._owners: dict[int, Any] = {}
        self._contents: list[tuple[Any, Any]] = []
        self._attributes: list[tuple[Any, dict[str, Any]]] = []
        self._walk(roots)
        self._take(self._changeable, list(self._owners.values()))

    def retaken(self) -> Self:
        """The same places as they are now: all that `restore` would overwrite."""
        other = copy.copy(self)
        other._take([value for value, _ in self._contents], [o for o, _ in self._attributes])
        return other

    def changed(self) -> bool:
        for value, kept in self._contents:
            if _differs(value, kept):
                return True
        try:
            for owner, kept in self._attributes:
                if self._named(owner) != kept:
                    return True
        except Exception:  # Only a new object is compared by value, and an array then raises.
            return True
        return False

    def restore(self) -> None:
        for value, kept in self._contents:
            if _differs(value, kept):  # A frozen subclass of a container would refuse a refill.
                _refill(value, kept)
        for owner, kept in self._attributes:
            now = self._named(owner)
            for name in now.keys() - kept.keys():
                if not isinstance(now[name], types.ModuleType):  # No second import would set it.
                    _assign(owner, name, ())
            for name, value in kept.items():
                if name not in now or now[name] is not value:
                    _assign(owner, name, (value,))

    def keep_shared(self, functions: Iterable[Callable[..., Any] | None]) -> None:
        """Forgets what these other functions cannot reach, if that is worth a walk of theirs."""
        if len(self._seen) + sum(len(kept) for _, kept in self._contents) > _FEW_ITEMS:
            other = Snapshot(functions)
            self._contents = [entry for entry in self._contents if id(entry[0]) in other._seen]
            self._attributes = [
                entry for entry in self._attributes if id(entry[0]) in other._owners
            ]

    def tests_identity(self) -> bool:
        """Whether the code has `is True`, `case False` or the like, which no stand-in notices."""
        return any(
            step.opname == "IS_OP" and any(isinstance(load.argval, bool) for load in operands)
            for steps in (list(dis.get_instructions(code)) for code in self._codes)
            for *operands, step in zip(steps, steps[1:], steps[2:], strict=False)
        )

    def _take(self, values: list[Any], owners: list[Any]) -> None:
        self._contents = [(value, _content(value)) for value in values]
        self._attributes = [(owner, self._named(owner)) for owner in owners]

    def _walk(self, waiting: list[Any]) -> None:
        while waiting:
            while waiting:
                value = waiting.pop()
                if type(value) not in _CONSTANTS and id(value) not in self._seen:
                    self._seen[id(value)] = value
                    waiting += self._parts(value)
            # New code may name attributes of objects that were met before it.
            found = [value for o in self._owners.values() for value in self._named(o).values()]
            found += map(sys.modules.get, self._names)  # An import inside a function.
            waiting = [v for v in found if type(v) not in _CONSTANTS and id(v) not in self._seen]

    def _parts(self, value: Any) -> Iterable[Any]:
        size = len(value) if isinstance(value, _SIZED) else 0
        if (value.size if isinstance(value, np.ndarray) else size) > self._largest:
            return ()
        if isinstance(value, _CHANGEABLE):
            self._changeable.append(value)
        if type(value) in (tuple, list):
            return [*value]
        if isinstance(value, types.ModuleType):
            if self._is_own(value.__name__, vars(value).get("__file__")):
                self._owners[id(vars(value))] = vars(value)
            return ()
        if isinstance(value, type):
            return self._methods(value, constructed=True)
        parts = self._methods(type(value), constructed=False)
        self.complete &= not isinstance(value, OPAQUE)
        if type(value).__dictoffset__:
            self._owners[id(vars(value))] = vars(value)
        if hasattr(type(value), "__slots__"):
            self._owners[id(value)] = value
        if isinstance(value, types.FunctionType):
            parts += [value.__closure__, value.__defaults__, value.__kwdefaults__]
            if self._is_own(value.__module__ or "", value.__code__.co_filename):
                self._owners[id(value.__globals__)] = value.__globals__
                self._read_names(value.__code__)
        elif isinstance(value, functools.cached_property):
            parts.append(value.func)
        elif isinstance(value, _CONTAINERS + _HOLDERS):
            # Its class and its attributes are followed only by name.
            apart = id(type(value)), id(getattr(value, "__dict__", None))
            parts += (part for part in gc.get_referents(value) if id(part) not in apart)
        elif isinstance(value, np.ndarray) and value.dtype.hasobject:
            self.complete = False
        return parts

    def _methods(self, kind: type, *, constructed: bool) -> list[Any]:
        """Those that Python calls without their being named."""
        methods = []
        for base in kind.__mro__:
            file = getattr(sys.modules.get(base.__module__), "__file__", None)
            if self._is_own(base.__module__, file):
                self._owners[id(base)] = base
                methods += [
                    method
                    for name, method in vars(base).items()
                    if name.startswith("__")
                    and isinstance(method, types.FunctionType)
                    and (constructed or name not in _NOT_RUN)
                ]
        return methods

    def _is_own(self, module: str, file: str | None) -> bool:
        if module.partition(".")[0] in self._packages:
            return True
        return not is_library(file) if file else module not in sys.builtin_module_names

    def _read_names(self, code: types.CodeType) -> None:
        self._codes.add(code)
        self._names.update(code.co_names)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self._read_names(constant)
            elif isinstance(constant, str):  # It may be meant for getattr.
                self._names.add(constant)

    def _named(self, owner: Any) -> dict[str, Any]:
        """An owner is the dictionary of a module or an object, a class, or an object with slots."""
        if type(owner) is dict or isinstance(owner, type):
            space = owner if type(owner) is dict else vars(owner)
            return {name: space[name] for name in space.keys() & self._names} if space else {}
        slots = (name for name in self._names if _is_slot(owner, name) and hasattr(owner, name))
        return {name: getattr(owner, name) for name in slots}


def _is_slot(owner: Any, name: str) -> bool:
    return isinstance(getattr(type(owner), name, None), types.MemberDescriptorType)


def _assign(owner: Any, name: str, value: tuple[Any, ...]) -> None:
    """Deletes the name if there is no value. It passes over the user's own `__setattr__`."""
    if type(owner) is dict:
        (dict.__setitem__ if value else dict.__delitem__)(owner, name, *value)
    else:
        base: Any = type if isinstance(owner, type) else object
        (base.__setattr__ if value else base.__delattr__)(owner, name, *value)


def _content(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, types.CellType):
        return gc.get_referents(value)  # One item, or none if the cell is empty.
    return (dict if isinstance(value, dict) else set if isinstance(value, set) else list)(value)


def _differs(value: Any, content: Any) -> bool:
    try:
        return bool(_content(value) != content)
    except BaseException:  # A new item that will not be compared, such as a symbolic result.
        return True


def _refill(value: Any, content: Any) -> None:
    if isinstance(value, np.ndarray):
        with contextlib.suppress(ValueError):  # It is read-only, or it holds objects.
            value[...] = np.frombuffer(content, value.dtype).reshape(value.shape)
    elif isinstance(value, types.CellType):
        if content:
            value.cell_contents = content[0]
    else:
        value.clear()
        (value.update if isinstance(value, dict | set) else value.extend)(content)
