"""A circuit with control flow as plain data, and the `run(q)` that carries it out."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from qecwitness.gadgets.qubits import GadgetQubits

Expression = tuple[Any, ...]
"""("bits", indices...) lowest first, ("value", n), or a key of `OPERATORS` and operands."""

OPERATORS: dict[str, Callable[..., Any]] = {
    "BIT_AND": operator.and_,
    "BIT_OR": operator.or_,
    "BIT_XOR": operator.xor,
    "LOGIC_AND": lambda a, b: bool(a and b),
    "LOGIC_OR": lambda a, b: bool(a or b),
    "LOGIC_NOT": operator.not_,
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "SHIFT_LEFT": operator.lshift,
    "SHIFT_RIGHT": operator.rshift,
}


class Statement(NamedTuple):
    """`value` is a gate's name in Stim, a measurement's bit, a condition, or a count of repeats."""

    kind: Literal["gate", "measure", "if", "while", "for", "break", "continue"]
    line: int
    value: Any = None
    qubits: tuple[int, ...] = ()
    body: Sequence["Statement"] = ()
    otherwise: Sequence["Statement"] = ()


@dataclass(frozen=True)
class Preparation:
    """Rejects when a measurement gives 1, unless its bit is one that a condition reads."""

    statements: Sequence[Statement]
    read: frozenset[int]
    file: str

    @property
    def is_straight(self) -> bool:
        """It is known to reject at its first result of 1, so no run has to show that."""
        return not self.read

    def __call__(self, q: GadgetQubits) -> bool:
        return self._run(self.statements, q, set()) != "reject"

    def _run(self, statements: Sequence[Statement], q: GadgetQubits, ones: set[int]) -> str | None:
        """Says why it ended early, if it did."""
        for kind, line, value, qubits, body, otherwise in statements:
            q.source, ending = (self.file, line), None
            if kind == "gate":
                q.gate(value, qubits)
            elif kind == "measure":
                (ones.add if q.measure(qubits[0]) else ones.discard)(value)
                ending = "reject" if value in ones and value not in self.read else None
            elif kind == "if":
                ending = self._run(body if _value(value, ones) else otherwise, q, ones)
            elif kind in ("while", "for"):
                turns = 0
                while ending in (None, "continue") and (
                    turns < value if kind == "for" else _value(value, ones)
                ):
                    ending, turns = self._run(body, q, ones), turns + 1
                    q.turn()
                ending = ending if ending == "reject" else None
            else:
                ending = kind
            if ending:
                return ending
        return None


def _value(expression: Expression, ones: set[int]) -> Any:
    name, *operands = expression
    if name == "bits":
        return sum(1 << place for place, bit in enumerate(operands) if bit in ones)
    if name == "value":
        return operands[0]
    return OPERATORS[name](*(_value(operand, ones) for operand in operands))
