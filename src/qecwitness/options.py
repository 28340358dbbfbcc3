"""The options of a search. The command line, the Python calls and witnesses all read them here."""

import math
import os
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from qecwitness.errors import InputError, require_positive

DEFAULT_SECONDS = 10.0  # every pair at distance 5, for a fast decoder
MUTANT_SECONDS = 5.0  # most are killed in under one
OVERTIME_SECONDS = 70.0
"""With no budget given, what a run may add to finish its single faults: a minute, and slack."""


class Help(NamedTuple):
    """What `--help` says of a field. A field without it is for Python alone.

    The command line gives text for a field of type `Any`, where Python may give an object.
    """

    text: str
    metavar: str | None = None


@dataclass(frozen=True, kw_only=True)
class _Shared:
    postselect_detectors_with_non_zero_4th_coord: Annotated[
        bool, Help("Discard shots that light such a detector, as sinter does.")
    ] = False
    logicals: Annotated[Any, Help("A matrix file's logical operators. [default: none]", "FILE")] = (
        None
    )
    prior: Annotated[
        float | None, Help("The chance of each of its columns. [default: 0.01]", "P")
    ] = None
    seed: Annotated[int, Help("Seeds the search.", "N")] = 0

    @property
    def loading(self) -> dict[str, Any]:
        """The keywords of `load_target`."""
        postselect = self.postselect_detectors_with_non_zero_4th_coord
        return {"postselect": postselect, "logicals": self.logicals, "prior": self.prior}

    def __post_init__(self) -> None:
        for name in ("seconds", "replays", "workers", "deadline", "memory_gb", "expect"):
            require_positive(name, getattr(self, name, None))
        for name in ("max_weight", "seed"):
            if (value := getattr(self, name, None) or 0) < 0:
                raise InputError(f"{name}={value} is negative. Give 0 or more.")


@dataclass(frozen=True, kw_only=True)
class Options(_Shared):
    """How to search.

    Attributes:
        overtime: go past `seconds` and `replays`, for about a minute, if that finishes the single
            faults. A run that is given neither always does.
        out: the folder for witness files; None keeps them in memory only.
    """

    seconds: Annotated[
        float | None,
        Help(
            f"The time for each run. [default: {DEFAULT_SECONDS:g}; less once all is proved, "
            "more if a pass needs it]",
            "S",
        ),
    ] = None
    replays: Annotated[int | None, Help("Search N inputs, by default with no time limit.", "N")] = (
        None
    )
    python: Annotated[Any, Help("Run the tested code under this Python.", "EXE")] = None
    reference: Annotated[Any, Help("Also report clear disagreements with this decoder.", "D")] = (
        None
    )
    reference_python: Annotated[Any, Help("Run the reference under this Python.", "EXE")] = None
    returns: Annotated[
        Literal["flips", "columns"] | None, Help("What `decode` gives, if its length fits both.")
    ] = None
    baseline: Annotated[Any, Help("Accepted witnesses, whose problems fail no run.", "DIR")] = None
    first: Annotated[bool, Help("Stop at the first finding.")] = False
    max_weight: Annotated[int | None, Help("The weight that must be corrected.", "W")] = None
    strict: Annotated[
        bool,
        Help(
            "Also report errors that the best matching shares. For a gadget, use the textbook rule."
        ),
    ] = False
    deadline: Annotated[float, Help("The time after which one input is a hang.", "S")] = 4.0
    memory_gb: Annotated[
        float | None, Help("The subject's memory limit. [default: a quarter of RAM]", "GB")
    ] = None
    workers: Annotated[int | None, Help("Copies run at once. [default: one per core]", "N")] = None
    cluster: Annotated[str | None, Help("Run on this Dask scheduler's workers.", "ADDRESS")] = None
    queries: Annotated[Any, Help("Save a pipeline's solver queries as SMT-LIB.", "DIR")] = None
    overtime: bool = False
    out: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.returns not in (None, "flips", "columns"):
            raise InputError(f"returns={self.returns!r}: give 'flips' or 'columns'.")
        if self.baseline is not None and not os.path.isdir(self.baseline):
            raise InputError(f"baseline={os.fspath(self.baseline)!r} is no folder. Check the path.")
        # A new witness among the accepted ones would be accepted by the next run.
        if (
            self.baseline
            and self.out
            and os.path.realpath(self.out) == os.path.realpath(self.baseline)
        ):
            object.__setattr__(self, "out", os.path.join(self.out, "new"))

    @property
    def time_limit(self) -> float:
        return self.seconds or (math.inf if self.replays else DEFAULT_SECONDS)

    @property
    def has_budget(self) -> bool:
        return bool(self.seconds or self.replays)

    @property
    def may_overrun(self) -> bool:
        return self.overtime or not self.has_budget

    @property
    def load_seconds(self) -> float:
        return OVERTIME_SECONDS if self.may_overrun else self.seconds or OVERTIME_SECONDS


@dataclass(frozen=True, kw_only=True)
class DistanceOptions(_Shared):
    """How to check a circuit."""

    expect: Annotated[int | None, Help("Exit 0 on a proof of D, 1 if fewer do, else 3.", "D")] = (
        None
    )
    seconds: Annotated[float, Help("The time after which bounds are reported.", "S")] = 8.0
    thorough: Annotated[bool, Help("Skip no check, however large the circuit is.")] = False
    allow_noiseless_gates: Annotated[bool, Help("Operations lack noise on purpose.")] = False
    strict: Annotated[bool, Help("Exit 1 on a lint warning.")] = False


@dataclass(frozen=True, kw_only=True)
class RateOptions:
    """How to estimate a rate. The fields of `Options` that concern running a decoder apply too."""

    rel_error: Annotated[float, Help("The relative standard error at which to stop.", "E")] = 0.05
    seconds: Annotated[float, Help("The most time for each target.", "S")] = 60.0
    error_budget: Annotated[bool, Help("Split the rate by gate, channel, qubit and round.")] = False
    noise: Annotated[float, Help("A gadget's chance of a fault at each step.", "P")] = 1e-3
    max_weight: Annotated[int | None, Help("The weight that a gadget must correct.", "W")] = None

    def __post_init__(self) -> None:
        for name in ("rel_error", "seconds", "noise"):
            require_positive(name, getattr(self, name))


RUNNING_OPTIONS = (
    "postselect_detectors_with_non_zero_4th_coord",
    *(
        "logicals",
        "prior",
        "returns",
        "python",
        "deadline",
        "memory_gb",
        "workers",
        "cluster",
        "seed",
    ),
)
"""The fields of `Options` that `rate` takes."""
