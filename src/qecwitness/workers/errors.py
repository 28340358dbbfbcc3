"""Sorts what users' code raises, by its type alone, into plain data for the other side."""

from __future__ import annotations

import os
import sys
import traceback
from typing import Any

from .loading import is_users


class Refusal(Exception):
    """The user's definition is wrong, whatever the input. The message says how."""


class Declined(Exception):
    """The model cannot be given to this decoder, which is no fault of either."""


class BadAnswer(Exception):
    """The output breaks the contract. `cause` tells such problems of one `kind` apart."""

    def __init__(self, kind: str, cause: str, message: str | None = None) -> None:
        super().__init__(message or cause)
        self.kind, self.cause = kind, cause


def describe(error: BaseException) -> dict[str, Any]:
    text = " ".join(str(error)[:1000].encode(errors="replace").decode().split())
    if isinstance(error, BadAnswer):
        return {"sort": "bad answer", "kind": error.kind, "cause": error.cause, "text": text}
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_users(frame.filename)] or frames
    place, origin = (f"{os.path.basename(f.filename)}:{f.lineno}" for f in (own[-1], frames[-1]))
    name = type(error).__name__
    return {
        "sort": _sort_of(error),
        "kind": "unhandled",
        "cause": f"{name} at {origin}",
        "text": text,
        "name": name,
        "place": place,
        "trace": "".join(traceback.format_list(own[-4:])).encode(errors="replace").decode(),
    }


def _sort_of(error: BaseException) -> str:
    # A decoder cannot import our class, so the manual gives this one name a meaning.
    named = any(cls.__name__ == "UnsupportedModelError" for cls in type(error).__mro__)
    if named or isinstance(error, Declined):
        return "declined"
    ours = getattr(sys.modules.get("qecwitness.errors"), "QecWitnessError", ())
    sorts = {
        "refusal": Refusal,
        "misuse": ours,
        "no module": ModuleNotFoundError,
        "import": ImportError,
        "memory": MemoryError,
    }
    return next((sort for sort, cls in sorts.items() if isinstance(error, cls)), "exception")
