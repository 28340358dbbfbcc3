"""Copies users' functions so that they can change nothing outside their own calls.

What such a copy does depends only on its arguments and on the results that it measures. One
exploration of it then stands for every call. Libraries are taken to keep no state.
"""

import builtins
import dis
import enum
import functools
import sys
import types
from collections.abc import Callable, Iterator, MutableMapping, MutableSequence, MutableSet
from typing import Any, NoReturn

import numpy as np

from qecwitness.tracing.snapshot import OPAQUE
from qecwitness.workers.loading import is_library

_CONSTANTS = frozenset((int, bool, float, complex, str, bytes, range, types.NoneType))
_CHANGEABLE = (MutableMapping, MutableSequence, MutableSet, types.SimpleNamespace, *OPAQUE)
_WRITES = {"STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR", "IMPORT_NAME"}
_REFLECTION = {"setattr", "delattr", "globals", "vars", "__dict__", "__setattr__", "exec", "eval"}
_NOT_RUN = ("__init__", "__post_init__", "__new__", "__dict__", "__weakref__", "__annotations__")
_CACHED = type(functools.cache(id))
_MUTATORS = (
    "__setitem__ __delitem__ __iadd__ __imul__ __ior__ __iand__ __isub__ __ixor__ append extend "
    "insert remove pop popitem clear sort reverse update setdefault add discard "
    "difference_update intersection_update symmetric_difference_update"
)


class Stateful(BaseException):
    """The code keeps state, or may. It passes through the code's own `except Exception`."""


class NotPlain(Exception):
    """A value can be neither compared nor shared, such as a closure or a generator."""


class Sealer:
    """`wrap` is put around the copy of each function, and `refuse` is called on any change."""

    def __init__(
        self, root: Any, wrap: Callable[[Any], Any], refuse: Callable[..., NoReturn]
    ) -> None:
        self._wrap, self._copies, self._sealed = wrap, dict[int, tuple[Any, Any]](), set[int]()
        self._frozen = {kind: _frozen(kind, refuse) for kind in (list, dict, set)}
        self._refuse = refuse
        module = getattr(getattr(root, "func", root), "__module__", None) or "builtins"
        # The function's own package is sealed even if it is installed.
        self._package = {module.partition(".")[0]} - {*sys.stdlib_module_names, "qecwitness"}

    def seal(self, value: Any) -> Any:
        """Raises `Stateful` if it cannot."""
        if type(value) in _CONSTANTS:
            return value
        if id(value) not in self._copies:
            self._register(value, self._copy(value))
        return self._copies[id(value)][1]

    def key(self, value: Any, *, fresh: bool = False) -> Any:
        """Equal for values that no code can tell apart. With `fresh`, they may be changeable."""
        kind = type(value)
        if kind is int:
            return value
        if kind in _CONSTANTS or isinstance(value, np.generic | enum.Enum):
            return kind, value
        if id(value) in self._sealed and kind is not tuple:
            return id(value), None
        if isinstance(value, tuple | frozenset) or (fresh and kind in (list, set, bytearray)):
            return kind, *[self.key(item, fresh=fresh) for item in value]
        if fresh and kind is dict:
            return kind, self.key(list(value.items()), fresh=True)
        if fresh and kind is np.ndarray and value.flags.writeable and not value.dtype.hasobject:
            return kind, value.dtype, value.shape, value.tobytes()
        raise NotPlain

    def _register(self, value: Any, copy: Any) -> Any:
        self._copies[id(value)] = value, copy
        self._sealed.add(id(copy))
        return copy

    def _copy(self, value: Any) -> Any:
        kind, seal = type(value), self.seal
        if kind in self._frozen:
            frozen = self._register(value, self._frozen[kind]())  # it may hold itself
            items = [*map(seal, value)]
            kind.__init__(
                frozen,
                zip(items, map(seal, value.values()), strict=True) if kind is dict else items,
            )
            return frozen
        if isinstance(value, tuple | frozenset):
            return getattr(seal(kind), "_make", kind)(map(seal, value))
        if kind is np.ndarray and not value.dtype.hasobject:
            (view := value.view()).flags.writeable = False
            return view
        if kind is functools.partial:
            return kind(seal(value.func), *seal(value.args), **seal(value.keywords))
        if kind in (staticmethod, classmethod, property):
            return kind(seal(value.fget if kind is property else value.__func__))
        if kind is types.MethodType:
            return kind(seal(value.__func__), seal(value.__self__))
        if (
            kind in (types.BuiltinMethodType, types.MethodWrapperType)
            and value.__self__ is not None
        ):
            return getattr(seal(value.__self__), value.__name__)
        if kind is types.FunctionType and self._is_own(
            value.__module__, value.__code__.co_filename
        ):
            return self._function(value)
        if kind is types.ModuleType and self._is_own(value.__name__, vars(value).get("__file__")):
            return type("Module", (), {"__getattr__": lambda _, name: self._part(value, name)})()
        if isinstance(value, type):
            parts = self._class_parts(value).values()
            if any(isinstance(part, _CHANGEABLE) or self._has_code(part) for part in parts):
                raise Stateful  # its instances would run code that is not sealed
            return value
        if isinstance(value, (*_CHANGEABLE, np.ndarray)) or (
            hasattr(value, "__wrapped__") and kind is not _CACHED and self._has_code(value)
        ):
            raise Stateful
        if isinstance(value, enum.Enum):
            return seal(kind) and value
        return self._instance(value) if self._class_parts(kind, True) else value

    def _function(self, function: types.FunctionType) -> Any:
        code, names = function.__code__, set[str]()
        for step in _instructions(code):
            rebinds = (
                step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in code.co_freevars
            )
            if step.opname in _WRITES or rebinds:
                raise Stateful
            if step.opcode in dis.hasname:
                names.add(step.argval)
        if names & _REFLECTION or vars(function).keys() - {"__wrapped__"}:
            raise Stateful
        cells = tuple(types.CellType() for _ in code.co_freevars)
        space = {"__builtins__": builtins, "__name__": function.__module__}
        copy = types.FunctionType(code, space, function.__name__, None, cells)
        wrapped = self._register(function, self._wrap(copy))  # it may call itself
        copy.__defaults__ = self.seal(function.__defaults__)
        copy.__kwdefaults__ = self.seal(function.__kwdefaults__)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            if original != types.CellType():
                cell.cell_contents = self.seal(original.cell_contents)
        space |= {
            name: self.seal(function.__globals__[name])
            for name in names & function.__globals__.keys()
        }
        return wrapped

    def _instance(self, value: Any) -> Any:
        kind = type(value)
        if hasattr(kind, "__slots__") or any(self._is_foreign(base) for base in kind.__mro__[:-1]):
            raise Stateful
        parts = {n: self.seal(part) for n, part in self._class_parts(kind).items()}
        copy = self._register(value, object.__new__(type(kind.__name__, (kind,), parts)))
        vars(copy).update(self.seal(dict(vars(value))))
        return copy

    def _part(self, module: types.ModuleType, name: str) -> Any:
        try:
            return self.seal(getattr(module, name))
        except Stateful:
            self._refuse()

    def _class_parts(self, kind: type, every: bool = False) -> dict[str, Any]:
        """What the user wrote in a class and its bases. Python and libraries add much else."""
        return {
            name: part
            for base in reversed(kind.__mro__)
            if not self._is_foreign(base)
            for name, part in vars(base).items()
            if every
            or not name.startswith("_")
            or not name.endswith("_")
            or (name not in _NOT_RUN and self._has_code(part))
            if every or not (issubclass(kind, enum.Enum | tuple) and name.startswith("_"))
        }

    def _has_code(self, part: Any) -> bool:
        for holder in ("fget", "func", "__wrapped__"):
            part = getattr(part, holder, part)
        file = getattr(getattr(part, "__code__", None), "co_filename", "<string>")
        return file != "<string>" and self._is_own(part.__module__, file)

    def _is_foreign(self, kind: type) -> bool:
        if kind.__module__ not in sys.modules:  # it was sent by value
            return False
        file = getattr(sys.modules[kind.__module__], "__file__", None)
        return not self._is_own(kind.__module__, file)

    def _is_own(self, module: str | None, file: str | None) -> bool:
        if (module or "").partition(".")[0] in self._package:
            return True
        return not is_library(file) if file else module == "__main__"


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _frozen(kind: type, refuse: Callable[..., NoReturn]) -> type:
    """A copy of one is of the plain type."""
    methods: dict[str, Any] = {name: refuse for name in _MUTATORS.split() if hasattr(kind, name)}
    methods["__reduce_ex__"] = lambda self, _: (kind, (kind(self),))
    return type(kind.__name__, (kind,), methods)
