"""The kinds of finding, and the record of a failure, which every kind of subject shares."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct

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


class Step(Struct, frozen=True):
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
        syndrome: the detectors or checks that the fault really flips.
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
    path: list[Step] = []
    details: dict[str, str] = {}

    @property
    def problem(self) -> Problem:
        return Problem(self.kind, self.stage, self.cause)
