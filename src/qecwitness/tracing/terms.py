"""Symbolic bits and integers, and the record of one traced run.

A *bit* is a parity of variables, held as one integer: binary digit 0 is a constant term, and digit
v + 1 is variable v. The first variables are the atoms. Anything that is no parity gets a *gate*: a
new variable, with its definition. So XOR costs nothing, and what stays linear never needs a solver.
"""

import math
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from qecwitness.model import gf2
from qecwitness.workers.loading import is_users

Bit = int
FALSE, TRUE = 0, 1

Site = tuple[str, int, int]
"""A file, a line and a bytecode offset."""

# A bit has a binary digit for each variable, so these bound a trace's memory and its report.
_MOST_VARIABLES = 60_000
_MOST_GUARDS = 30_000
_MOST_TERMS = 400_000
_LARGEST_SUM = 1 << 30  # Z3 takes the weights of a count as 32-bit integers.


class OutOfTime(BaseException):
    """Ends a traced run. No `except Exception` in the user's code swallows it."""


class Unmodelled(Exception):
    """An operation has no symbolic form, so it goes on with real values."""


class Sum:
    """`constant` plus each bit times its weight. No bit in `weights` has a constant term.

    Attributes:
        digits: if known, the binary digits that can be 1, given that no two terms ever carry.
    """

    __slots__ = ("constant", "digits", "weights")

    def __init__(self, weights: dict[Bit, int], constant: int, digits: int | None = None) -> None:
        self.weights, self.constant, self.digits = weights, constant, digits

    @staticmethod
    def of_bit(bit: Bit) -> "Sum":
        if bit <= TRUE:
            return Sum({}, bit, bit)
        return Sum({bit ^ 1: -1}, 1, 1) if bit & 1 else Sum({bit: 1}, 0, 1)

    @staticmethod
    def of(terms: Iterable[tuple[Bit, int]], digits: int | None = None) -> "Sum":
        weights: dict[Bit, int] = {}
        constant = 0
        for bit, weight in terms:
            if bit & 1:
                bit, weight, constant = bit ^ 1, -weight, constant + weight
            if bit:
                weights[bit] = weights.get(bit, 0) + weight
        return Sum({bit: weight for bit, weight in weights.items() if weight}, constant, digits)

    def terms(self) -> list[tuple[Bit, int]]:
        return [*self.weights.items(), (TRUE, self.constant)]

    def __add__(self, other: "Sum") -> "Sum":
        small, large = sorted((self, other), key=lambda part: len(part.weights))
        weights = large.weights.copy()
        for bit, weight in small.weights.items():
            weights[bit] = weights.get(bit, 0) + weight
            if not weights[bit]:
                del weights[bit]
        digits = None
        if self.digits is not None and other.digits is not None and not self.digits & other.digits:
            digits = self.digits | other.digits
        return Sum(weights, self.constant + other.constant, digits)

    def times(self, factor: int) -> "Sum":
        shifts = factor > 0 and factor.bit_count() == 1 and self.digits is not None
        weights = {bit: weight * factor for bit, weight in self.weights.items()} if factor else {}
        return Sum(weights, self.constant * factor, (self.digits or 0) * factor if shifts else None)

    def as_bit(self) -> Bit | None:
        if len(self.weights) == 1:
            ((bit, weight),) = self.weights.items()
            if (weight, self.constant) in ((1, 0), (-1, 1)):
                return bit | self.constant
        return self.constant if not self.weights and self.constant in (0, 1) else None

    def positive(self) -> tuple[list[tuple[Bit, int]], int]:
        """The same sum with positive weights, and so its least value as the constant."""
        terms = [(bit ^ (weight < 0), abs(weight)) for bit, weight in self.weights.items()]
        return terms, self.constant + sum(min(weight, 0) for weight in self.weights.values())

    def as_word(self) -> list[tuple[Bit, int]] | None:
        """For a packed integer: each bit, with the binary digits that it fills."""
        terms, used = self.positive()
        if used < 0:
            return None
        word = [*terms, (TRUE, used)] if used else terms
        for _, digits in terms:
            if used & digits:
                return None
            used |= digits
        return word

    def parity(self) -> Bit:
        bit = self.constant & 1
        for term, weight in self.weights.items():
            if weight & 1:
                bit ^= term
        return bit


class Trace:
    """What one traced run has shown so far.

    Attributes:
        gates: `("and", bits)`, `("at least" | "equal", bits, weights, bound)`, or `("row", key,
            pattern)`: the bits of `keys[key]` are those of the integer `pattern`.
        guards: for each branch, a bit that is true on this run, its site, the way that it went,
            and whether the other way raises.
        hints: at each site that compared or indexed plain values, the last such values.
        lost: where a symbolic value had to be replaced by its real one, and why.
        exact: False once any symbol was lost, even where `lost` does not say so.
        stage: the site of whatever happens outside the user's code.
        shadows: the symbolic content of real containers, by their id.
    """

    def __init__(self, atoms: int, fault: Sequence[int], seconds: float) -> None:
        self.atoms, self.quiet = atoms, False
        self.gates: list[tuple[Any, ...]] = []
        self.keys: dict[tuple[Bit, ...], int] = {}
        self.guards: list[tuple[Bit, Site, bool, bool]] = []
        self.hints: dict[Site, tuple[Any, ...]] = {}
        self.lost: dict[Site, str] = {}
        self.exact = True
        self.stage: Site = ("", 0, 0)
        self.shadows: dict[int, tuple[Any, Any]] = {}
        self._truth = gf2.mask_of(atom + 1 for atom in fault) | TRUE
        self._known: dict[tuple[Any, ...], Bit] = {}
        self._patterns: list[int] = []
        self._terms = 0
        self._until = time.monotonic() + seconds

    def value(self, bit: Bit) -> bool:
        return bool((bit & self._truth).bit_count() & 1)

    def check_time(self) -> None:
        if time.monotonic() > self._until or len(self.guards) > _MOST_GUARDS:
            raise OutOfTime

    def guard(self, bit: Bit, outcome: bool, *, raises: bool = False) -> None:
        """Notes that the run depends on `bit`, whose real value is `outcome`."""
        self.check_time()
        if bit > TRUE and not self.quiet:
            if self.value(bit) == outcome:
                self.guards.append((bit ^ (not outcome), site(), outcome, raises))
            else:
                self.lose("arithmetic that overflows")

    def lose(self, why: str | None) -> None:
        if not self.quiet:
            self.exact = False
            if why:
                self.lost.setdefault(site(), why)

    @contextmanager
    def speculating(self) -> Iterator[None]:
        """For an expression without effects that the real run would not evaluate."""
        before, self.quiet = self.quiet, True
        try:
            yield
        finally:
            self.quiet = before

    def all_of(self, bits: Iterable[Bit]) -> Bit:
        distinct = dict.fromkeys(bits)
        distinct.pop(TRUE, None)
        if FALSE in distinct or any(bit ^ 1 in distinct for bit in distinct):
            return FALSE
        if len(distinct) < 2:
            return next(iter(distinct), TRUE)
        return self._gate(("and", tuple(distinct)), all(map(self.value, distinct)), len(distinct))

    def any_of(self, bits: Iterable[Bit]) -> Bit:
        return self.all_of(bit ^ 1 for bit in bits) ^ 1

    def at_least(self, total: Sum, bound: int) -> Bit:
        terms, least = total.positive()
        bound, weights = bound - least, [weight for _, weight in terms]
        if bound <= 0 or bound > sum(weights):
            return int(bound <= 0)
        if bound <= min(weights):
            return self.any_of(bit for bit, _ in terms)
        if bound > sum(weights) - min(weights):
            return self.all_of(bit for bit, _ in terms)
        return self._count("at least", terms, bound)

    def equals(self, total: Sum, value: int) -> Bit:
        terms, least = total.positive()
        most = least + sum(weight for _, weight in terms)
        if not least < value < most:
            ends = self.all_of(bit ^ (value == least) for bit, _ in terms)
            return ends if value in (least, most) else FALSE
        if (word := total.as_word()) is not None:
            if value & ~most or any(value & digits not in (0, digits) for _, digits in word):
                return FALSE
            return self.all_of(bit ^ (not value & digits) for bit, digits in word)
        return self._count("equal", terms, value - least)

    def key(self, bits: tuple[Bit, ...]) -> int:
        if bits not in self.keys:
            self._spend(len(bits))
            self.keys[bits] = len(self.keys)
            self._patterns.append(gf2.mask_of_flags(map(self.value, bits)))
        return self.keys[bits]

    def row(self, key: int, pattern: int) -> Bit:
        return self._gate(("row", key, pattern), self._patterns[key] == pattern, 1)

    def _count(self, kind: str, terms: list[tuple[Bit, int]], bound: int) -> Bit:
        bits, weights = zip(*terms, strict=True)
        if sum(weights) > _LARGEST_SUM:
            raise Unmodelled
        total = sum(weight for bit, weight in terms if self.value(bit))
        holds = total == bound if kind == "equal" else total >= bound
        return self._gate((kind, bits, weights, bound), holds, len(bits))

    def _gate(self, definition: tuple[Any, ...], value: bool, terms: int) -> Bit:
        if definition not in self._known:
            self._spend(terms)
            self.gates.append(definition)
            bit = self._known[definition] = 1 << self.atoms + len(self.gates)
            if value:
                self._truth |= bit
        return self._known[definition]

    def _spend(self, terms: int) -> None:
        self._terms += terms
        if self._terms > _MOST_TERMS or len(self.gates) > _MOST_VARIABLES:
            raise OutOfTime


class Now:
    """Holds the run that is being traced."""

    trace = Trace(0, (), math.inf)


def site() -> Site:
    """The innermost place in the user's code."""
    frame: Any = sys._getframe(1)
    while frame and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno, frame.f_lasti) if frame else Now.trace.stage


def site_text(where: Site) -> str:
    return f"{os.path.basename(where[0])}:{where[1]}" if where[0] else "a library"
