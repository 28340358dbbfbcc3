"""Well-known codes. In each CSS code the X checks come first, then the Z checks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from qecwitness.errors import InputError
from qecwitness.model import gf2
from qecwitness.model.codes import MAX_QUBITS, Code, as_check_matrix

Monomials = Iterable[tuple[int, int]]


def repetition(distance: int) -> Code:
    """The bit-flip code. Check i is Z on qubits i and i + 1."""
    _check_distance(distance, least=2, qubits=distance)
    return _css([], [(qubit, qubit + 1) for qubit in range(distance - 1)], distance)


def rotated_surface(distance: int) -> Code:
    """[[d*d, 1, d]]. The qubit in row r and column c is r * d + c."""
    _check_distance(distance, least=2, qubits=distance**2)
    checks: tuple[list[list[int]], list[list[int]]] = ([], [])
    inside = range(distance)
    for row in range(-1, distance):
        for column in range(-1, distance):
            rows = [r for r in (row, row + 1) if r in inside]
            columns = [c for c in (column, column + 1) if c in inside]
            is_z = (row + column) % 2
            # X checks end at the top and bottom edges, and Z checks at the left and right.
            if len(rows if is_z else columns) == 2:
                checks[is_z].append([r * distance + c for r in rows for c in columns])
    return _css(*checks, distance**2)


def toric(distance: int) -> Code:
    """[[2*d*d, 2, d]], with all 2*d*d checks, of which two are redundant."""
    _check_distance(distance, least=2, qubits=2 * distance**2)
    return hypergraph_product(_shift(distance, 0) + _shift(distance, 1))


def colour(distance: int) -> Code:
    """The triangular colour code on the hexagonal lattice: [[(3*d*d + 1) / 4, 1, d]]."""
    _check_distance(distance, least=3, qubits=(3 * distance**2 + 1) // 4)
    if distance % 2 == 0:
        raise InputError(f"distance={distance} is even. Colour codes need an odd distance.")
    points = [(r, c) for r in range(3 * (distance - 1) // 2 + 1) for c in range(r + 1)]
    qubits = {p: index for index, p in enumerate(p for p in points if sum(p) % 3 != 2)}
    around = [(-1, -1), (-1, 0), (0, -1), (0, 1), (1, 0), (1, 1)]
    faces = [
        [qubits[r + dr, c + dc] for dr, dc in around if (r + dr, c + dc) in qubits]
        for r, c in points
        if (r, c) not in qubits
    ]
    return _css(faces, faces, len(qubits))


color = colour


def hypergraph_product(first: Any, second: Any = None) -> Code:
    """The product of two classical check matrices (Tanner graphs), or of one with itself."""
    a = as_check_matrix("first", first)
    b = a if second is None else as_check_matrix("second", second)
    (checks_a, bits_a), (checks_b, bits_b) = a.shape, b.shape
    x = sp.hstack([sp.kron(a, _shift(bits_b, 0)), sp.kron(_shift(checks_a, 0), b.T)])
    z = sp.hstack([sp.kron(_shift(bits_a, 0), b), sp.kron(a.T, _shift(checks_b, 0))])
    return Code.css(x, z)


def bivariate_bicycle(
    x_order: int = 6,
    y_order: int = 6,
    a: Monomials = ((3, 0), (0, 1), (0, 2)),
    b: Monomials = ((0, 3), (1, 0), (2, 0)),
) -> Code:
    """X checks [A | B] and Z checks [B^T | A^T], where a monomial (i, j) stands for x^i y^j.

    The defaults give [[72, 12, 6]], and `bivariate_bicycle(12, 6)` gives [[144, 12, 12]].
    """
    if min(x_order, y_order) < 1 or 2 * x_order * y_order > MAX_QUBITS:
        raise InputError(
            f"x_order={x_order}, y_order={y_order}: give orders of 1 or more, "
            f"for at most {MAX_QUBITS:,} qubits."
        )
    left, right = (
        gf2.modulo_two(sum(sp.kron(_shift(x_order, i), _shift(y_order, j)) for i, j in terms))
        for terms in (a, b)
    )
    return Code.css(sp.hstack([left, right]), sp.hstack([right.T, left.T]))


def steane() -> Code:
    """[[7, 1, 3]]. Each half of the syndrome of qubit q is q + 1 in binary, highest bit first."""
    hamming = [(3, 4, 5, 6), (1, 2, 5, 6), (0, 2, 4, 6)]
    return _css(hamming, hamming, 7)


def shor() -> Code:
    """[[9, 1, 3]]."""
    return _css([range(6), range(3, 9)], [(q, q + 1) for q in (0, 1, 3, 4, 6, 7)], 9)


def five_qubit() -> Code:
    """[[5, 1, 3]], the smallest code that corrects any single error. It is not CSS."""
    return Code(["XZZXI", "IXZZX", "XIXZZ", "ZXIXZ"])


def _css(x: Iterable[Iterable[int]], z: Iterable[Iterable[int]], qubits: int) -> Code:
    return Code.css(gf2.matrix_of(x, qubits), gf2.matrix_of(z, qubits))


def _shift(size: int, by: int) -> sp.csr_array:
    return gf2.matrix_of(([(row + by) % size] for row in range(size)), size)


def _check_distance(distance: int, *, least: int, qubits: int) -> None:
    if not isinstance(distance, int | np.integer) or distance < least:
        raise InputError(f"distance={distance!r} is too small. Give an integer of {least} or more.")
    if qubits > MAX_QUBITS:
        raise InputError(
            f"distance={distance} needs {qubits:,} qubits; the limit is {MAX_QUBITS:,}. "
            "Test a smaller distance."
        )
