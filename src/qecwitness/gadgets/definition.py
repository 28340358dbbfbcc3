"""A gadget: one plain function that corrects errors or prepares a state, and may branch."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import stim

from qecwitness.errors import InputError
from qecwitness.model.codes import Code, pairs_of, pauli_text
from qecwitness.pipelines.definition import Control, check_function, checked_code, checked_weight

MAX_DATA_QUBITS = 500  # each stretch between two measurements takes a few tableaus of this size


class Gadget(Control):
    """The function to test, and how many faults inside it it has to survive.

    Args:
        run: `run(q)` measures, decodes and recovers. A preparation starts from all 0, and returns
            False to reject an attempt.
        max_weight: the default is (d - 1) // 2 and at least 1, for a code of distance d.
        prepares: makes it a preparation, of the state that the checks and these operators fix.
        idle: also fault every data qubit, and those measured, after each measurement.
    """

    kind = "gadget"

    def __init__(
        self,
        code: Code,
        run: Callable[[Any], Any],
        max_weight: int | None = None,
        *,
        prepares: Iterable[str | stim.PauliString] | None = None,
        idle: bool = False,
    ) -> None:
        self.code, self.run, self.idle = checked_code(code), run, idle
        self.max_weight = checked_weight(max_weight)
        check_function("run", run, ("q",))
        if inspect.isgeneratorfunction(run) or inspect.iscoroutinefunction(run):
            raise InputError("Calling run(q) would not run its body. Give a plain function.")
        if code.num_qubits > MAX_DATA_QUBITS:
            raise InputError(
                f"The code has {code.num_qubits:,} qubits; the limit for a gadget is "
                f"{MAX_DATA_QUBITS}. Test a smaller code of the same family."
            )
        self.state = None if prepares is None else _state(code, prepares)

    @property
    def stages(self) -> dict[str, Callable[..., Any]]:
        return {"run": self.run}

    def __repr__(self) -> str:
        return f"<Gadget that {'prepares' if self.state else 'corrects'} {self.code!r}>"


def _state(code: Code, prepares: Iterable[str | stim.PauliString]) -> Code:
    """The checks, and then the operators of `prepares`."""
    if isinstance(prepares, str | stim.PauliString) or not isinstance(prepares, Iterable):
        raise InputError(f"prepares={prepares!r} is not a list. Write prepares=['Z0*Z1*Z2'].")
    try:
        state = Code([*code.checks, *prepares])
    except InputError as error:
        raise InputError(f"prepares, numbered on from the checks, is wrong. {error}") from None
    for operator in state.checks[code.num_checks :]:
        if max(operator.pauli_indices(), default=0) >= code.num_qubits:
            raise InputError(
                f"prepares holds {pauli_text(pairs_of(operator))}, but the code has qubits 0 to "
                f"{code.num_qubits - 1}. Give the code num_qubits."
            )
    return state
