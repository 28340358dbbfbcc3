"""Pauli frames, and the text in which an answer gives one."""

import re
from typing import NamedTuple

from qecwitness.model.gf2 import ones

MAX_ANSWER_CHARS = 16_384
NO_CORRECTION = "none"

# Every repeat is possessive or bounded, so matching never backtracks and takes linear time.
_PAIR = r"(?<![\w.-])(\d{1,9}+) {0,3}+: {0,3}+([XYZ])\b"
_STRICT = re.compile(rf"{_PAIR}(?:\s*+,\s*+{_PAIR})*+", re.ASCII)
_PAIRS = re.compile(_PAIR, re.ASCII | re.IGNORECASE)
_RUNS = re.compile(rf"{_PAIR}(?:[\s,;]++{_PAIR})*+", re.ASCII | re.IGNORECASE)
_ENDS_IN_NONE = re.compile(rf"\b{NO_CORRECTION}\W*+\Z", re.ASCII | re.IGNORECASE)


class Frame(NamedTuple):
    """A Pauli on each data qubit. Bit q of `x` and `z` is qubit q; both together are a Y."""

    x: int = 0
    z: int = 0

    def __str__(self) -> str:
        """The answer text, in qubit order."""
        x, z = self
        pairs = [f"{q}:{'IXZY'[(x >> q & 1) + 2 * (z >> q & 1)]}" for q in ones(x | z)]
        return ", ".join(pairs) or NO_CORRECTION


class Parsed(NamedTuple):
    """What an answer says, and how well it kept the format: 1, 0.5, or 0 with no frame."""

    frame: Frame | None
    compliance: float


_UNPARSEABLE = Parsed(None, 0.0)


def parse_answer(text: str, num_qubits: int) -> Parsed:
    """Reads `0:X, 3:Z` or `none`.

    Half compliance goes to a frame that can be recovered: the last run of pairs in other text,
    a closing `none`, lower case, or a list with repeated qubits (multiplied) or unknown ones
    (dropped).
    """
    if len(text) > MAX_ANSWER_CHARS:
        return _UNPARSEABLE
    text = text.strip()
    if text.lower() == NO_CORRECTION:
        return Parsed(Frame(), 1.0)
    strict = _STRICT.fullmatch(text) is not None
    if not strict:
        if _ENDS_IN_NONE.search(text):
            return Parsed(Frame(), 0.5)
        runs = [run[0] for run in _RUNS.finditer(text)]
        text = runs[-1].upper() if runs else ""
    pairs = _PAIRS.findall(text)
    x = z = named = 0
    for number, pauli in pairs:
        if (qubit := int(number)) < num_qubits:
            named |= 1 << qubit
            x ^= (pauli != "Z") << qubit
            z ^= (pauli != "X") << qubit
    if not named:
        return _UNPARSEABLE
    return Parsed(Frame(x, z), 1.0 if strict and named.bit_count() == len(pairs) else 0.5)
