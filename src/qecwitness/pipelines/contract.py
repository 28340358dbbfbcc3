"""The contract of a pipeline: what each stage may return."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np
import stim

from qecwitness.model.codes import Pairs, pairs_of

_MOST_ITEMS = 1_000_000  # Far more than three Paulis on each qubit of the largest code.
_DIGITS = bytes.maketrans(b"01\0\1", b"\0\1\2\2")


class MalformedOutput(Exception):
    """The message completes "<stage> returned ..."."""


def shown(value: object) -> str:
    try:
        text = " ".join(repr(value).split())
    except Exception:
        text = f"a {type(value).__name__}"
    return text if len(text) <= 70 else f"{text[:67]}..."


def replenish(output: Any) -> tuple[Any, Any]:
    """One copy to look at and one to pass on. They differ only for a one-shot iterator."""
    if type(output) in (list, tuple) or not isinstance(output, Iterator):  # The first is quicker.
        return output, output
    items = list(itertools.islice(output, _MOST_ITEMS + 1))
    if len(items) > _MOST_ITEMS:
        raise MalformedOutput("an iterator that does not end")
    return items, (item for item in items)


def as_bits(output: Any, count: int) -> bytes:
    """Reads one bit for each check from any ordinary sequence."""
    bits = None
    if isinstance(output, (list, tuple, bytes, bytearray)):
        try:
            bits = bytes(output)
        except (TypeError, ValueError):
            bits = _numeric_bits(output)
    elif isinstance(output, str):
        bits = output.encode(errors="replace").translate(_DIGITS)
    elif isinstance(output, Mapping):
        if set(output) == set(range(count)):
            bits = _numeric_bits([output[check] for check in range(count)])
    elif isinstance(output, np.ndarray):
        bits = _numeric_bits(output)
    elif not isinstance(output, Set) and hasattr(output, "__len__"):
        bits = _numeric_bits(list(output) if isinstance(output, Iterable) else output)
    if bits is None or bits.translate(None, b"\0\1"):
        raise MalformedOutput(f"{shown(output)}, which is not a sequence of bits")
    if len(bits) != count:
        raise MalformedOutput(f"{len(bits)} bits for {count} checks")
    return bits


def _numeric_bits(values: Any) -> bytes | None:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        return None
    if array.dtype.kind not in "biufO" or array.size not in (*array.shape, 0):
        return None
    ones = array == 1
    return bytes(ones.tobytes()) if (ones | (array == 0)).all() else None


def as_decision(output: Any, num_qubits: int) -> Pairs:
    if isinstance(output, str | bytes) or not isinstance(output, Iterable):
        raise MalformedOutput(f"{shown(output)}, which is not an iterable of (pauli, qubit) pairs")
    pairs = []
    for item in output:
        try:
            letter, qubit = item
            pair = str(letter), operator.index(qubit)
        except (TypeError, ValueError):
            raise MalformedOutput(f"{shown(item)} as a (pauli, qubit) pair") from None
        if pair[0] not in ("X", "Y", "Z", "I"):
            if not isinstance(letter, str) or letter not in ("X", "Y", "Z", "I"):
                raise MalformedOutput(f"{shown(item)}, whose first item is not 'X', 'Y' or 'Z'")
            pair = str.__str__(letter), pair[1]  # a member of a string enum
        if not 0 <= pair[1] < num_qubits:
            raise MalformedOutput(f"{shown(item)}, but the code has qubits 0 to {num_qubits - 1}")
        pairs.append(pair)
    return pairs


def as_frame(output: Any, num_qubits: int) -> Pairs:
    given = pairs_of(output) if isinstance(output, stim.PauliString) else replenish(output)[0]
    return as_decision(given, num_qubits)


def fresh_rounds(rounds: int) -> range:
    """The rounds whose true syndrome `read` may report, the latest first.

    A vote cannot tell a late error from wrong bits, so it may leave one to the next cycle. An error
    that more than half of the records saw has to be in the syndrome.
    """
    return range(rounds - 1, (rounds - 1) // 2 - 1, -1)
