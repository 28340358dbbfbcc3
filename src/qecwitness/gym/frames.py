"""Pauli frames, and the text in which an answer gives one."""

import re
from typing import NamedTuple

from qecwitness.gym.prose import NO_CORRECTION, PAIR, find_answer
from qecwitness.model.gf2 import ones

MAX_ANSWER_CHARS = 16_384  # bounds the time that one answer can cost a server

_STRICT = re.compile(rf"{PAIR}(?:\s*+,\s*+{PAIR})*+", re.ASCII)
_PAIRS = re.compile(PAIR, re.ASCII)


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

    Half compliance goes to a frame that can be recovered: one that `find_answer` finds in other
    text, lower case, or a list with repeated qubits (multiplied) or unknown ones (dropped).
    """
    if len(text) > MAX_ANSWER_CHARS:
        return _UNPARSEABLE
    text = text.strip()
    if text.lower() == NO_CORRECTION:
        return Parsed(Frame(), 1.0)
    strict = _STRICT.fullmatch(text) is not None
    if not strict:
        if (text := find_answer(text)) == NO_CORRECTION:
            return Parsed(Frame(), 0.5)
        text = text.upper()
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
