"""Imports the training libraries, and quotes their errors."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from qecwitness.errors import MissingExtraError


@contextmanager
def train_extra() -> Iterator[None]:
    """Guards imports of the training stack, and switches off its usage reports."""
    try:
        from huggingface_hub import constants

        # The variable is read only once, on import, which may have happened already.
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        constants.HF_HUB_DISABLE_TELEMETRY = True
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError("train", error.name) from None


def import_bitsandbytes() -> None:
    """Imports it before TRL or PEFT do, when it would fetch a kernel from the Hub and run it."""
    kernels = sys.modules.pop("kernels", None)
    sys.modules["kernels"] = None  # type: ignore[assignment]
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    try:
        with train_extra():
            import bitsandbytes  # noqa: F401
    finally:
        del sys.modules["kernels"]
        if kernels is not None:
            sys.modules["kernels"] = kernels


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")[:300] + "."
