"""How a call into users' code ended, when it gave no usable answer."""

from typing import Any, Literal

from qecwitness.errors import InconclusiveError, InputError, QecWitnessError, UnsupportedModelError
from qecwitness.model.failures import Kind, Problem, Stage

Phase = Literal["import", "load", "call", "teardown"]

_WHEN: dict[Phase, str] = {
    "import": " on import",
    "load": " while loading the model",
    "call": "",
    "teardown": " while shutting down",
}


class Ending(QecWitnessError):
    """A crash, a hang, an exception or a malformed answer.

    Attributes:
        cause: tells problems of one kind apart, such as a signal or an exception's type and line.
        message: completes "The decoder ...".
        log: the end of the process's standard error, or of a traceback.
        stage, shot: where in a call it happened, if the subject can tell.
    """

    stage: Stage = "decoder"
    shot: int | None = None

    def __init__(
        self,
        kind: Kind,
        phase: Phase,
        cause: str,
        message: str,
        log: str = "",
        out_of_memory: bool = False,
    ) -> None:
        super().__init__(kind, phase, cause, message, log, out_of_memory)
        self.kind, self.phase, self.log, self.out_of_memory = kind, phase, log, out_of_memory
        self.cause, self.message = (cause + _WHEN[phase]).strip(), message + _WHEN[phase]

    def __str__(self) -> str:
        return f"The decoder {self.message}."

    @property
    def problem(self) -> Problem:
        return Problem(self.kind, self.stage, self.cause)

    @property
    def details(self) -> dict[str, str]:
        """The log, as a finding shows it. Python's list of loaded modules is left out."""
        lines = self.log.partition("Extension modules:")[0].strip().splitlines()[-12:]
        return {"Last output" if self.fatal else "Traceback": "\n".join(lines)} if lines else {}

    @property
    def fatal(self) -> bool:
        """Whether the process is gone."""
        return self.kind in ("crash", "hang")

    @property
    def before_any_input(self) -> bool:
        return self.phase in ("import", "load")


class SlowLoad(InconclusiveError):
    """Loading did not end. Nothing tells that from a slow load, so it is no finding."""

    def __init__(self, label: str, seconds: float, phase: Phase) -> None:
        super().__init__(label, seconds, phase)
        self.phase = phase

    def __str__(self) -> str:
        label, seconds, _ = self.args
        return (
            f"{label} was still busy{_WHEN[self.phase]} after {seconds:.3g} s. "
            "If it is only slow, raise --seconds or --deadline."
        )


class Unloadable(InputError):
    """The code cannot be run at all. `missing` says that it lacks a package."""

    def __init__(self, why: str, missing: bool = False) -> None:
        super().__init__(why, missing)
        self.why, self.missing = why, missing


def from_exception(phase: Phase, sort: str, text: str, **error: Any) -> QecWitnessError:
    """The meaning of what the worker raised, given as `worker.errors.describe` gives it."""
    if sort == "bad answer":
        return Ending(error["kind"], phase, error["cause"], text)
    if sort == "declined" and phase == "load":
        return UnsupportedModelError(text)
    if sort == "refusal":
        return Unloadable(text.rstrip("."))
    if sort == "misuse" and phase != "call":
        return InputError(text)
    raised = ": ".join(filter(None, [error["name"], text])).rstrip(".")
    missing = sort == "no module" or (sort == "import" and phase != "call")
    if missing or phase == "import":
        return Unloadable(raised, missing)
    message = f"raised {raised} at {error['place']}"
    return Ending("unhandled", phase, error["cause"], message, error["trace"], sort == "memory")
