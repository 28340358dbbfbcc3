"""Shrinks a failing list until no one item can be dropped."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def shrink(items: Sequence[T], still_fails: Callable[[list[T]], bool]) -> list[T]:
    """Drops ever smaller runs of items while the rest still fails, and keeps their order.

    `items` is taken to fail. To stop early, let `still_fails` answer False from then on, or
    raise and keep the last list that it accepted.
    """
    kept = list(items)
    run = len(kept)
    while kept:
        before = len(kept)
        start = 0
        while start < len(kept):
            rest = kept[:start] + kept[start + run :]
            if still_fails(rest):
                kept = rest
            else:
                start += run
        if run == 1 and len(kept) == before:
            break
        run = max(1, min(run, len(kept)) // 2)
    return kept
