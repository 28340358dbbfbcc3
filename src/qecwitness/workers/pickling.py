"""Sends an object from the Python API to a worker. No file is ever read this way."""

import inspect
import io
import marshal
import types
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import cloudpickle

from qecwitness.errors import InputError
from qecwitness.workers.loading import is_users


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
            raise InputError(
                f"{what} cannot be sent to its own process ({error}). "
                "Name it as 'file.py:name' instead."
            ) from None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the file name of each function, which cloudpickle drops and tracing needs."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)
