"""Gives freed memory back to the system, which glibc leaves undone after work on large arrays."""

import ctypes


def release_freed() -> None:
    """Reading a model of a million atoms leaves 150 MB, which no other thread would reuse."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
