"""Stabilizer codes, held as sparse check matrices."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import stim

from qecwitness.errors import InputError
from qecwitness.model import gf2

MAX_QUBITS = 50_000  # Stim's tableau for this many takes 1.25 GB.

Pairs = list[tuple[str, int]]
"""A Pauli operator without its phase, as (letter, qubit) pairs."""


def multiply(pairs: Iterable[tuple[str, int]]) -> Pairs:
    """The product, with one pair for each qubit that it acts on, in the order of the qubits."""
    parts: dict[int, int] = {}
    for letter, qubit in pairs:
        parts[qubit] = parts.get(qubit, 0) ^ "IXZY".index(letter)
    return [("IXZY"[part], qubit) for qubit, part in sorted(parts.items()) if part]


def pauli_text(pairs: Iterable[tuple[str, int]]) -> str:
    return "*".join(f"{letter}{qubit}" for letter, qubit in pairs) or "I"


def pairs_of(operator: stim.PauliString) -> Pairs:
    return [("IXYZ"[operator[qubit]], qubit) for qubit in operator.pauli_indices()]


def row_pairs(matrix: sp.csr_array) -> list[Pairs]:
    """The operators in a matrix of shape (operators, 2 * qubits): X parts, then Z parts."""
    size = matrix.shape[1] // 2
    return [
        multiply(("X", column) if column < size else ("Z", column - size) for column in row)
        for row in gf2.row_lists(matrix)
    ]


def swap_halves(matrix: sp.csr_array) -> sp.csr_array:
    """Exchanges X and Z parts, so that a plain product with it counts anticommutations."""
    size = matrix.shape[1] // 2
    return sp.hstack([matrix[:, size:], matrix[:, :size]], format="csr")


class Code:
    """A stabilizer code, given by its checks. They may be signed, redundant and not CSS.

    Args:
        checks: Pauli strings, as `stim.PauliString` or as text such as `"Z0*Z1"` or `"-XZZXI"`.
        num_qubits: needed only if the last qubits are in no check.

    Attributes:
        matrix: uint8, of shape (checks, 2 * qubits). A row holds the X part, then the Z part.
        negated: for each check, whether its sign is minus.
    """

    def __init__(
        self, checks: Iterable[str | stim.PauliString], *, num_qubits: int | None = None
    ) -> None:
        if isinstance(checks, str | stim.PauliString) or not isinstance(checks, Iterable):
            raise InputError(f"checks={checks!r} is not a list. Write Code(['Z0*Z1', 'Z1*Z2']).")
        rows, negated, size = [], [], 0
        for index, check in enumerate(checks):
            parsed = _parse_check(index, check)
            rows.append(pairs_of(parsed))
            negated.append(parsed.sign == -1)
            size = max(size, len(parsed))
        if num_qubits is not None and num_qubits < size:
            raise InputError(f"num_qubits={num_qubits}, but the checks span {size}. Leave it out.")
        size = num_qubits or size
        columns = (
            [q for p, q in row if p != "Z"] + [size + q for p, q in row if p != "X"] for row in rows
        )
        self._define(gf2.matrix_of(columns, 2 * size), negated)

    @classmethod
    def css(cls, x_checks: Any = None, z_checks: Any = None) -> Self:
        """From NumPy or SciPy 0/1 matrices of shape (checks, qubits). X checks come first."""
        x, z = as_check_matrix("x_checks", x_checks), as_check_matrix("z_checks", z_checks)
        widths = {matrix.shape[1] for matrix in (x, z) if matrix.shape[0]}
        if len(widths) > 1:
            raise InputError(
                f"x_checks has {x.shape[1]} columns and z_checks has {z.shape[1]}. "
                "Give both one column for each qubit."
            )
        size = max(widths, default=0)
        rows = gf2.row_lists(x) + [[size + qubit for qubit in row] for row in gf2.row_lists(z)]
        code = cls.__new__(cls)
        code._define(gf2.matrix_of(rows, 2 * size), [False] * len(rows))
        return code

    def _define(self, matrix: sp.csr_array, negated: Sequence[bool]) -> None:
        self.matrix, self.negated = matrix, tuple(negated)
        self.num_checks, self.num_qubits = int(matrix.shape[0]), int(matrix.shape[1]) // 2
        if not matrix.nnz:
            raise InputError("The code has no checks. Give at least one, such as 'Z0*Z1'.")
        if self.num_qubits > MAX_QUBITS:
            raise InputError(
                f"The code has {self.num_qubits:,} qubits; the limit is {MAX_QUBITS:,}. "
                "Test a smaller code of the same family."
            )
        clashes = gf2.modulo_two(matrix @ swap_halves(matrix).T).tocoo()
        if clashes.nnz:
            first, second = int(clashes.row[0]), int(clashes.col[0])
            raise InputError(
                f"Check {first} ({self.check_text(first)}) and check {second} "
                f"({self.check_text(second)}) anticommute. All checks of a code must commute."
            )
        if any(negated) or any(
            len({p for p, _ in row}) > 1 or "Y" in dict(row) for row in self.supports
        ):
            self._refuse_contradiction()

    def _refuse_contradiction(self) -> None:
        echelon = gf2.Echelon(self.num_checks)
        for index, row in enumerate(gf2.row_masks(self.matrix)):
            if redundant := echelon.add(row << self.num_checks | 1 << index):
                product = stim.PauliString(self.num_qubits)
                for check in gf2.ones(redundant):
                    product *= self.checks[check]
                if product.sign != 1:
                    raise InputError(
                        f"Checks {gf2.ones(redundant)} multiply to -1, so no state satisfies them "
                        f"all. Change the sign of check {index} ({self.check_text(index)})."
                    )

    @cached_property
    def supports(self) -> list[Pairs]:
        """Each check as (letter, qubit) pairs, without its sign."""
        return row_pairs(self.matrix)

    @cached_property
    def checks(self) -> list[stim.PauliString]:
        return [self._pauli_string(self.check_text(index)) for index in range(self.num_checks)]

    def check_text(self, index: int) -> str:
        return "-" * self.negated[index] + pauli_text(self.supports[index])

    @property
    def num_logicals(self) -> int:
        return int(self.logical_matrix.shape[0]) // 2

    @property
    def logical_x(self) -> list[stim.PauliString]:
        """`logical_x[i]` anticommutes with `logical_z[i]`, and commutes with all the others."""
        rows = row_pairs(self.logical_matrix)[: self.num_logicals]
        return [self._pauli_string(pauli_text(row)) for row in rows]

    @property
    def logical_z(self) -> list[stim.PauliString]:
        rows = row_pairs(self.logical_matrix)[self.num_logicals :]
        return [self._pauli_string(pauli_text(row)) for row in rows]

    @cached_property
    def logical_matrix(self) -> sp.csr_array:
        """Laid out like `matrix`: the logical X operators, then the logical Z operators.

        Multiplying by checks clears an operator on the pivot columns of the checks. What commutes
        with every check and lives on the other columns is therefore exactly the logical space.
        """
        size = self.num_qubits
        checks, commuting = gf2.Echelon(), gf2.Echelon()
        for row in gf2.row_masks(self.matrix):
            checks.add(row)
        others = gf2.mask_of_flags(column not in checks.rows for column in range(2 * size))
        for row in gf2.row_masks(swap_halves(self.matrix)):
            commuting.add(row & others)
        free = [column for column in gf2.ones(others) if column not in commuting.rows]
        operators = _pair_up([commuting.complete(1 << column) for column in free], size)
        return gf2.matrix_of(map(gf2.ones, operators), 2 * size)

    def syndrome(self, error: Iterable[tuple[str, int]]) -> tuple[bool, ...]:
        """One bit for each check: whether the given (letter, qubit) pairs violate it."""
        bits = [False] * self.num_checks
        for letter, qubit in error:
            for check in self._violated[letter][qubit]:
                bits[check] = not bits[check]
        return tuple(bits)

    @cached_property
    def _violated(self) -> dict[str, list[list[int]]]:
        return flipped_by(self.matrix)

    def _pauli_string(self, text: str) -> stim.PauliString:
        return stim.PauliString(self.num_qubits) * stim.PauliString(text)

    def __repr__(self) -> str:
        return f"<Code of {self.num_checks} checks on {self.num_qubits} qubits>"


def flipped_by(operators: sp.csr_array) -> dict[str, list[list[int]]]:
    """For each letter and each qubit, the operators that anticommute with it."""
    size = operators.shape[1] // 2
    x, z = operators[:, :size], operators[:, size:]
    parts = {"X": z, "Y": x + z, "Z": x}
    return {letter: gf2.row_lists(gf2.modulo_two(part.T)) for letter, part in parts.items()}


def as_check_matrix(name: str, given: Any) -> sp.csr_array:
    try:
        if given is None or (not sp.issparse(given) and not len(given)):
            return gf2.matrix_of([], 0)
        matrix = sp.csr_array(given if sp.issparse(given) else np.asarray(given), copy=True)
        matrix.sum_duplicates()
        if matrix.ndim == 2 and np.isin(matrix.data, (0, 1)).all():
            return gf2.modulo_two(matrix)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} is not a matrix of 0s and 1s. Give one row for each check.")


def _parse_check(index: int, check: object) -> stim.PauliString:
    if not isinstance(check, str | stim.PauliString):
        raise InputError(
            f"Check {index} is {check!r}, not a Pauli string. Write it like 'Z0*Z1', or pass "
            "check matrices to Code.css(x_checks, z_checks)."
        )
    try:
        parsed = stim.PauliString(check)
    except (ValueError, IndexError):
        raise InputError(
            f"Check {index} is {check!r}, not a Pauli string. Write it like 'Z0*Z1' or 'ZZI'."
        ) from None
    if parsed.sign.imag:
        raise InputError(f"Check {index} ({check}) has an imaginary sign. Make it + or -.")
    return parsed


def _pair_up(operators: list[int], size: int) -> list[int]:
    """Symplectic Gram-Schmidt. Operators that come in pure X or pure Z stay so."""
    xs, zs = [], []
    while operators:
        x = operators.pop(0)
        against_x = x >> size | (x & (1 << size) - 1) << size
        z = next(other for other in operators if (other & against_x).bit_count() & 1)
        against_z = z >> size | (z & (1 << size) - 1) << size
        operators = [
            other
            ^ (x if (other & against_z).bit_count() & 1 else 0)
            ^ (z if (other & against_x).bit_count() & 1 else 0)
            for other in operators
            if other != z
        ]
        xs.append(x)
        zs.append(z)
    return xs + zs
