"""Imports the training libraries, names what they may run, and quotes their errors."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from qecwitness.errors import InputError, MissingExtraError, QecWitnessError

Architecture = Literal["gpt2", "recurrent"]

ATTENTIONS = ("eager", "sdpa", "flex_attention", *(f"flash_attention_{n}" for n in (2, 3, 4)))
"""Those that are installed code. Transformers takes other names for code on the Hub."""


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


def check_attention(attention: object, where: str) -> None:
    if attention is not None and attention not in ATTENTIONS:
        raise InputError(
            f"{where} asks for attention={attention!r}, and code is never fetched for a model. "
            f"Change it to one of {', '.join(ATTENTIONS)}."
        )


@contextmanager
def refusing(problem: str, remedy: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turns a library's error of these kinds into an InputError that quotes its first line."""
    try:
        yield
    except QecWitnessError:
        raise
    except kinds as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")[:300]
        raise InputError(f"{problem}: {cause}. {remedy}") from None
