"""A repair program: four plain functions that measure, read, decode and recover."""

import inspect
import numbers
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal

from qecwitness.errors import InputError
from qecwitness.model.codes import Code

MAX_ROUNDS = 100  # The fault model grows with the square of the rounds.

STAGE_ARGUMENTS = {
    "extract": ("q",),
    "read": ("record",),
    "decode": ("syndrome",),
    "recover": ("q", "decision"),
    "frame": (),
}


class Control:
    """Control software as a user defines it. `stages` has its functions by name."""

    kind: ClassVar[str]
    code: Code
    max_weight: int | None

    @property
    def stages(self) -> dict[str, Callable[..., Any]]:
        raise NotImplementedError


class Pipeline(Control):
    """The repair code to test, and the faults that it has to correct.

    A stage that is left out is done right, so each one can be tested alone.

    Args:
        errors: the Paulis that may strike a qubit: any of the letters X, Y and Z.
        sites: the qubits that they may strike. The default is all of the code's.
        max_weight: every fault of up to this many atoms must be corrected. The default is
            (d - 1) // 2 and at least 1, where d is the distance under these errors and sites.
        extract: `extract(q)` measures the checks, and returns one bit for each.
        read: `read(record)` returns the syndrome. With `rounds`, it gets a list of all records.
        decode: `decode(syndrome)` returns (pauli, qubit) pairs, or None for "unhandled".
        recover: `recover(q, decision)` applies them.
        frame: `frame()` returns the Pauli frame, if one is kept in software: the (pauli, qubit)
            pairs that were decided and are still on the data.
        rounds: how often `extract` runs. Errors then strike before each round, and a record may
            hold wrong bits.
        last_round: whether the last of several records may hold wrong bits too.
    """

    kind = "pipeline"

    def __init__(
        self,
        code: Code,
        errors: Iterable[str] = "XYZ",
        max_weight: int | None = None,
        *,
        sites: Iterable[int] | None = None,
        extract: Callable[[Any], Any] | None = None,
        read: Callable[[Any], Any] | None = None,
        decode: Callable[[Any], Any] | None = None,
        recover: Callable[[Any, Any], Any] | None = None,
        frame: Callable[[], Any] | None = None,
        rounds: int | None = None,
        last_round: Literal["perfect", "noisy"] = "perfect",
    ) -> None:
        self.code = checked_code(code)
        self.errors = _letters(errors)
        self.sites = _sites(sites, code.num_qubits)
        self.max_weight = checked_weight(max_weight)
        if rounds is not None and not _is_between(rounds, 1, MAX_ROUNDS):
            raise InputError(f"rounds={rounds!r}: give an integer from 1 to {MAX_ROUNDS}.")
        self.rounds = None if rounds is None else int(rounds)
        if last_round not in ("perfect", "noisy"):
            raise InputError(f"last_round={last_round!r}: give 'perfect' or 'noisy'.")
        if last_round == "noisy" and (read is None or (rounds or 1) < 3):
            raise InputError(
                "last_round='noisy' needs a vote among the records. Give read, and rounds of 3 "
                "or more."
            )
        self.last_round = last_round
        self.extract, self.read, self.decode, self.recover = extract, read, decode, recover
        if frame is not None and recover is None:
            raise InputError("frame needs recover, as the default one applies gates. Give both.")
        self.frame = frame
        for name, stage in self.stages.items():
            check_function(name, stage, STAGE_ARGUMENTS[name])

    @property
    def stages(self) -> dict[str, Callable[..., Any]]:
        """The functions that were given, by name."""
        given = {name: getattr(self, name) for name in STAGE_ARGUMENTS}
        return {name: stage for name, stage in given.items() if stage is not None}

    def __repr__(self) -> str:
        return f"<Pipeline with {', '.join(self.stages) or 'no stage'} on {self.code!r}>"


def checked_code(code: object) -> Code:
    if not isinstance(code, Code):
        raise InputError(f"code={code!r} is not a Code. Write Code(['Z0*Z1', 'Z1*Z2']).")
    return code


def checked_weight(max_weight: Any) -> int | None:
    if max_weight is not None and not _is_between(max_weight, 0, 1 << 31):
        raise InputError(f"max_weight={max_weight!r} is no weight. Give an integer, 0 or more.")
    return None if max_weight is None else int(max_weight)


def _is_between(value: Any, low: int, high: int) -> bool:
    return isinstance(value, numbers.Integral) and low <= int(value) <= high


def _letters(errors: Iterable[str]) -> str:
    given = list(errors) if isinstance(errors, Iterable) else []
    if not given or any(letter not in ("X", "Y", "Z") for letter in given):
        raise InputError(f"errors={errors!r} is not made of X, Y and Z. Give 'X' or 'XYZ', say.")
    return "".join(sorted(set(given)))


def _sites(sites: Iterable[int] | None, num_qubits: int) -> tuple[int, ...]:
    if sites is None:
        return tuple(range(num_qubits))
    given = list(sites) if isinstance(sites, Iterable) else []
    if not given:
        raise InputError(f"sites={sites!r} lists no qubit. Give a list of qubits, or leave it out.")
    for site in given:
        if not _is_between(site, 0, num_qubits - 1):
            raise InputError(
                f"sites holds {site!r}, which is no qubit of the code. Use 0 to {num_qubits - 1}."
            )
    return tuple(sorted(set(map(int, given))))


def check_function(name: str, stage: object, arguments: tuple[str, ...]) -> None:
    usage = f"{name}({', '.join(arguments)})"
    if not callable(stage):
        raise InputError(f"{name}={stage!r:.80} is not a function. Give a function {usage}.")
    try:
        inspect.signature(stage).bind(*arguments)
    except ValueError:  # Some built-in functions, such as `tuple`, have no signature.
        pass
    except TypeError as error:
        raise InputError(f"{name} cannot be called as {usage}: {error}. Change it so.") from None
