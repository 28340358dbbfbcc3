"""Sends an object from the Python API to a worker. No file is ever read this way."""

import inspect
import io
import marshal
import pickle
import secrets
import types
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple

import cloudpickle

from qecwitness.errors import InputError
from qecwitness.workers.loading import is_users

HELD: dict[bytes, object] = {}
"""The objects that workers have to inherit, by what stands for them in place of a pickle."""


def own_modules(parts: Iterable[object]) -> set[Any]:
    """The caller's own modules that define these functions or objects."""
    modules = {inspect.getmodule(getattr(part, "func", part)) for part in parts}
    return {module for module in modules if is_users(getattr(module, "__file__", None) or "")}


def pickled(subject: object, parts: Iterable[object], what: str) -> bytes:
    """The modules of `parts` go by value: a test file often cannot be imported by name."""
    with ExitStack() as stack:
        for module in own_modules(parts):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(buffer := io.BytesIO()).dump(subject)
            return buffer.getvalue()
        except Exception as error:
            return _Held(subject, f"{what} cannot be sent to another process ({error})")


class _Held(bytes):
    """Stands for an object that cannot be pickled. A fork of this process finds it in `HELD`."""

    def __new__(cls, subject: object, why: str) -> "_Held":
        token = pickle.dumps(_Reference(secrets.token_hex(8), why))
        HELD[token] = subject
        return super().__new__(cls, token)

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (self[:],)

    def __del__(self) -> None:
        HELD.pop(self, None)


class _Reference(NamedTuple):
    key: str
    why: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self.key, self.why)


def _find(key: str, why: str) -> object:
    for token, subject in list(HELD.items()):
        if key.encode() in token:
            return subject
    raise InputError(f"{why}. Name it as 'file.py:name' instead.")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the file name of each function, which cloudpickle drops and tracing needs."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)
