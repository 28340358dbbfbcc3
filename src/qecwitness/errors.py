"""The exception tree. The command line turns each into one message and an exit status."""

import difflib
import math
from collections.abc import Iterable


class QecWitnessError(Exception):
    """Base of every error that qecwitness raises on purpose."""

    exit_status = 2


class InputError(QecWitnessError):
    """The input or the call is wrong. The message names the cause and the remedy."""


class UnsupportedModelError(InputError):
    """The decoder declined a model that it need not support, so nothing could be tested."""


class StaleWitnessError(InputError):
    """A witness was found on a target that has changed since."""


class InconclusiveError(QecWitnessError):
    """Nothing was shown either way. The message says what is missing."""

    exit_status = 3


class MissingExtraError(QecWitnessError):
    """A feature needs packages that the core install leaves out."""

    def __init__(self, extra: str, module: str | None) -> None:
        super().__init__(extra, module)

    def __str__(self) -> str:
        extra, module = self.args
        return (
            f"This needs the {extra!r} extra ({module} is not installed). In a checkout of "
            f"qecwitness, run: uv sync --extra {extra}, or: pip install '.[{extra}]'"
        )


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with a leading space that suggests the closest known name, or nothing."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def require_positive(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise InputError(f"{name}={value} would test nothing. Give a number above 0.")
