"""Finds the object that a user names as `file.py:name` or `module:name`."""

from __future__ import annotations

import difflib
import functools
import importlib
import importlib.util
import os
import pickle
import sys
import sysconfig
import types
from typing import Any

_LIBRARIES = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (sysconfig.get_path("stdlib"), os.path.dirname(os.path.dirname(__file__)))
)


@functools.cache
def is_users(filename: str) -> bool:
    """Whether a file is the user's own source, and not Python's, ours or an installed package's."""
    return not is_library(filename) and os.path.isfile(filename)


@functools.cache
def is_library(filename: str) -> bool:
    path = os.path.realpath(filename)
    installed = {"site-packages", "dist-packages"} & set(path.split(os.sep))
    return bool(installed) or path.startswith(_LIBRARIES)


def load_program(name: str, folder: str, pickled: Any, path: list[str]) -> Any:
    """Only an object that the caller passed to the Python API is pickled; never a file."""
    if pickled is None:
        return load_object(name, folder)
    sys.path[:0] = path
    return pickle.loads(pickled.tobytes())


def load_object(spec: str, folder: str = "") -> Any:
    """A module is looked for in `folder` first."""
    place, _, name = spec.rpartition(":")
    if place.lower().endswith(".py"):
        found: Any = _run_file(os.path.abspath(place))
    else:
        sys.path.insert(0, folder or os.getcwd())
        found = importlib.import_module(place)
    for part in name.split("."):
        if not hasattr(found, part):
            close = difflib.get_close_matches(part, dir(found), n=1)
            hint = f" (did you mean {close[0]!r}?)" if close else ""
            raise AttributeError(f"{os.path.basename(place)} defines no {name!r}{hint}")
        found = getattr(found, part)
    return found


def _run_file(path: str) -> types.ModuleType:
    """Runs from source: cached bytecode can miss an edit made within the same second."""
    folder, name = os.path.dirname(path), os.path.basename(path)[:-3].replace(".", "_")
    packages: list[str] = []
    while os.path.exists(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, package = os.path.split(folder)
        packages.insert(0, package)
    sys.path[:0] = [os.path.dirname(path), folder]
    name = ".".join([*packages, name])
    module = types.ModuleType(name)
    module.__file__, module.__package__ = path, ".".join(packages)
    sys.modules.setdefault(name, module)
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec", dont_inherit=True), module.__dict__)
    return module
