"""The kinds of finding, and the record of a failure, which every kind of subject shares."""

import importlib
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from msgspec import Struct

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Stage = Literal["extraction", "register", "decoder", "recovery", "gadget"]
Kind = Literal[
    "crash",
    "hang",
    "unhandled",
    "malformed",
    "mutates-input",
    "mismatch",
    "invalid-correction",
    "miscorrection",
    "decomposition",
    "unstable",
    "spread",
    "rejection",
]
Status = Literal["passed", "failed", "refused", "inconclusive", "unsupported"]
EXIT_STATUSES: dict[Status, int] = {"failed": 1, "refused": 2, "inconclusive": 3, "passed": 0}
"""Of several runs, the first of these that any has decides."""

WRONG_ANSWERS: tuple[Kind, ...] = ("miscorrection", "decomposition", "mismatch")


class Problem(NamedTuple):
    """What failures share when one witness will do for them all."""

    kind: Kind
    stage: Stage = "decoder"
    cause: str = ""


def notebook_html(shown: object) -> str:
    """Only Jupyter asks for it, so the reports that lie above this module are imported late."""
    return str(importlib.import_module("qecwitness.report.notebook").as_html(shown))


class PathStep(Struct, frozen=True):
    """One value on the repair path beside the reference's, as text for people to read."""

    name: str
    actual: str
    reference: str
    diverges: bool = False


class Failure(Struct, kw_only=True):
    """One wrong behaviour that a replay showed.

    Attributes:
        message: one sentence on what went wrong.
        cause: tells problems of one kind and stage apart, such as an exception's type and line.
        fault: the atoms, such as `{"detectors", "observables"}` or `{"pauli", "qubit"}`.
        where: for each atom, its place in the circuit as text; empty if there is no circuit.
        syndrome: the detectors or checks that the fault really flips, of `num_detectors` in all.
        path: the repair path beside the reference's. The first divergent step is marked.
        details: further labelled facts to show, such as a bug class or source lines.
    """

    kind: Kind
    stage: Stage
    message: str
    cause: str = ""
    fault: list[dict[str, Any]] = []
    where: list[str] = []
    syndrome: list[int] = []
    num_detectors: int | None = None
    path: list[PathStep] = []
    details: dict[str, str] = {}

    def __repr__(self) -> str:
        size = f"{self.kind} at weight {len(self.fault)}"
        return f"<{type(self).__name__} {size}: {self.message:.100}>"

    def _repr_html_(self) -> str:
        return notebook_html(self)

    @property
    def detection_events(self) -> "NDArray[np.uint8]":
        """The syndrome as a decoder gets it: a 0 or 1 for each detector, row or check."""
        import numpy as np

        events = np.zeros(self.num_detectors or max(self.syndrome, default=-1) + 1, np.uint8)
        events[self.syndrome] = 1
        return events

    @property
    def problem(self) -> Problem:
        return Problem(self.kind, self.stage, self.cause)
