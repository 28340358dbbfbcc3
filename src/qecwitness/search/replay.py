"""Replays a witness file of either kind of subject."""

import importlib
import os
from collections.abc import Callable
from pathlib import Path

from qecwitness.errors import require_positive
from qecwitness.model.traces import Failure
from qecwitness.search.witness import load_witness


def replay(
    witness: str | os.PathLike[str],
    subject: object = None,
    *,
    python: str | os.PathLike[str] | None = None,
    deadline: float | None = None,
    announce: Callable[[str], None] | None = None,
) -> Failure | None:
    """Runs the witness's calls again, and returns the failure, or None if there is none now.

    Args:
        witness: the path of a witness file.
        subject: the decoder or pipeline to run. By default, the code that the witness names.
        python: the interpreter to run it under.
        deadline: the seconds after which an input counts as a hang.
        announce: told which code is about to run, before it does.
    """
    require_positive("deadline", deadline)
    path = Path(witness)
    loaded = load_witness(path)
    kind = importlib.import_module(f"qecwitness.{loaded.subject}s.witness")
    which = {"subject": subject, "python": None if python is None else os.fspath(python)}
    if announce:
        announce(kind.describe(loaded, path, **which))
    failure: Failure | None = kind.replay(loaded, path, deadline=deadline, **which)
    return failure
