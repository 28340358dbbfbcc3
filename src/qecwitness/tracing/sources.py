"""Tells the user's own source from libraries, and watches which of its lines run."""

import linecache
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from qecwitness.workers.loading import is_users


@contextmanager
def watch_lines() -> Iterator[Counter[tuple[str, int]]]:
    """Counts the user's lines that run, in the order of their first run."""
    lines: Counter[tuple[str, int]] = Counter()

    def note(frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            lines[frame.f_code.co_filename, frame.f_lineno] += 1
        return note if is_users(frame.f_code.co_filename) else None

    before = sys.gettrace()
    sys.settrace(note)
    try:
        yield lines
    finally:
        sys.settrace(before)


def quote(filename: str, line: int) -> str:
    return f"{os.path.basename(filename)}:{line}: {linecache.getline(filename, line).strip()[:90]}"
