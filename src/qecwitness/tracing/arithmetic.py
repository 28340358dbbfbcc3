"""Python's integer operators on symbolic sums. They raise `Unmodelled` where no sum results."""

import operator
from collections.abc import Callable

from qecwitness.model import gf2
from qecwitness.tracing.terms import FALSE, TRUE, Bit, Now, Sum, Unmodelled

Word = list[tuple[Bit, int]]
"""As from `Sum.as_word`."""

_MOST_THRESHOLDS = 32  # Each takes a count for every operand.

GATES: dict[str, Callable[[Bit, Bit], Bit]] = {
    "and": lambda one, other: Now.trace.all_of([one, other]),
    "or": lambda one, other: Now.trace.any_of([one, other]),
    "sub": lambda one, other: Now.trace.all_of([one, other ^ 1]),
    "xor": operator.xor,
}
"""What an operator does to one binary digit of two integers, or to one item of two sets."""


def calculate(name: str, left: Sum, right: Sum) -> Sum:
    if name in ("add", "sub"):
        return left + (right if name == "add" else right.times(-1))
    if name in ("and", "or", "xor"):
        return _bitwise(name, left, right)
    if name == "mul":
        for one, other in ((left, right), (right, left)):
            if not one.weights:
                return other.times(one.constant)
        for one, other in ((left, right), (right, left)):
            if (bit := one.as_bit()) is not None:
                return gated(other, bit)
    if name == "pow" and not left.weights and (bit := right.as_bit()) is not None:
        return Sum.of([(TRUE, 1), (bit, left.constant - 1)])
    if right.weights:
        raise Unmodelled
    amount = right.constant
    if name == "lshift":
        return left.times(1 << amount)
    if name in ("floordiv", "truediv") and not any(w % amount for _, w in left.terms()):
        return Sum.of((bit, weight // amount) for bit, weight in left.terms())
    if name in ("mod", "floordiv") and amount > 0 and amount.bit_count() == 1:
        if name == "mod":
            return _bitwise("and", left, Sum({}, amount - 1, amount - 1))
        name, amount = "rshift", amount.bit_length() - 1
    if name == "rshift" and (word := left.as_word()) is not None:
        return _packed([(bit, digits >> amount) for bit, digits in word])
    raise Unmodelled


def _bitwise(name: str, left: Sum, right: Sum) -> Sum:
    one, other = left.as_bit(), right.as_bit()
    if one is not None and other is not None:
        return Sum.of_bit(GATES[name](one, other))
    if name == "and" and TRUE in (one, other):
        return Sum.of_bit((right if one == TRUE else left).parity())
    if (
        name != "and"
        and left.digits is not None
        and right.digits is not None
        and not left.digits & right.digits
    ):
        return left + right
    if not left.weights:
        left, right = right, left
    first, second = left.as_word(), right.as_word()
    if first is not None and name == "and" and not right.weights:
        return _packed([(bit, digits & right.constant) for bit, digits in first])
    if first is None or second is None:
        raise Unmodelled
    return digit_by_digit(GATES[name], first, second)


def digit_by_digit(gate: Callable[[Bit, Bit], Bit], first: Word, second: Word) -> Sum:
    """For a gate that makes 0 of two zeros."""
    Now.trace.check_time()
    mine, theirs = (
        {d: bit for bit, digits in w for d in gf2.ones(digits)} for w in (first, second)
    )
    return _packed(
        [(gate(mine.get(d, FALSE), theirs.get(d, FALSE)), 1 << d) for d in mine | theirs]
    )


def extreme(forms: list[Sum], *, largest: bool) -> Sum:
    """The largest or smallest, as the number of thresholds that it reaches."""
    trace, ranges = Now.trace, [form.positive() for form in forms]
    pick, gate = (max, trace.any_of) if largest else (min, trace.all_of)
    low = pick(least for _, least in ranges)
    high = pick(least + sum(weight for _, weight in terms) for terms, least in ranges)
    if high - low > _MOST_THRESHOLDS:
        raise Unmodelled
    reached = (gate([trace.at_least(f, bound + 1) for f in forms]) for bound in range(low, high))
    return Sum.of([(TRUE, low), *((bit, 1) for bit in reached)])


def _packed(word: Word) -> Sum:
    word = [(bit, digits) for bit, digits in word if bit and digits]
    return Sum.of(word, sum(digits for _, digits in word))


def gated(form: Sum, bit: Bit) -> Sum:
    return Sum.of(
        (Now.trace.all_of([bit, term]), weight) for term, weight in form.terms() if weight
    )
