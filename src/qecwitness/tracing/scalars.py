"""Numbers and table entries that depend on the fault.

Each holds its real value, and every operation works that out from real operands. The symbolic form
only rides along, so a wrong or missing form cannot change what the program computes.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from qecwitness.tracing.arithmetic import calculate, digit_by_digit, gated
from qecwitness.tracing.operators import COMPARISONS, OPERATORS
from qecwitness.tracing.terms import FALSE, TRUE, Bit, Now, Sum, Trace, Unmodelled

NUMBERS = (int, float, np.integer, np.floating, np.bool_)

_MOST_SUMMED_ROWS = 256  # A table indexed by a byte. Each row is a term of every later sum.


class Proxy:
    """Stands in for `value`. One that is left over from an earlier run acts as a plain value."""

    __slots__ = ("trace", "value")
    value: Any
    trace: Trace

    def pin(self, why: str | None = "a conversion") -> Any:
        """Gives up the symbol, and goes on with the real value."""
        raise NotImplementedError

    def __bool__(self) -> bool:
        outcome = bool(self.value)
        Now.trace.guard(truth_bit(self), outcome)
        return outcome

    def __hash__(self) -> int:
        return hash(self.value)

    def __index__(self) -> int:
        return operator.index(self.pin("an index"))

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def __str__(self) -> str:
        return str(self.pin())

    def __repr__(self) -> str:
        return repr(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.pin(), spec)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, _: object) -> Any:
        return self

    def __neg__(self) -> Any:
        return _affine(self, operator.neg, -1, 0)

    def __pos__(self) -> Any:
        return _affine(self, operator.pos, 1, 0)

    def __invert__(self) -> Any:
        return _affine(self, operator.invert, -1, 1 if isinstance(self.value, np.bool_) else -1)

    def __abs__(self) -> Any:
        return _affine(self, abs, 1 if combine("ge", self, 0) else -1, 0)


class Number(Proxy):
    __slots__ = ("form",)

    def __init__(self, value: Any, form: Sum) -> None:
        self.value, self.form, self.trace = value, form, Now.trace

    def pin(self, why: str | None = "a conversion") -> Any:
        if self.trace is Now.trace:
            if (bit := self.form.as_bit()) is not None:
                self.trace.guard(bit, bool(self.value))
            else:
                self.trace.lose(why)
        return self.value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.pin(f".{name}"), name)


class Choice(Proxy):
    """One of `options`: the one whose bit in `guards` is true. No two are ever true together."""

    __slots__ = ("guards", "options")

    def __init__(self, value: Any, guards: Sequence[Bit], options: Sequence[Any]) -> None:
        self.value, self.guards, self.options, self.trace = value, guards, options, Now.trace

    def where(self, test: Callable[[Any], object]) -> Bit:
        chosen = (g for g, option in zip(self.guards, self.options, strict=True) if test(option))
        return reduce(operator.xor, chosen, FALSE)

    def map(self, function: Callable[[Any], Any]) -> Any:
        """Applies a function without effects to each option. Those that raise become a branch."""
        if self.trace is not Now.trace:
            return function(self.value)
        self.trace.check_time()
        guards, options, raising = [], [], FALSE
        with self.trace.speculating():
            for guard, option in zip(self.guards, self.options, strict=True):
                try:
                    options.append(function(option))
                    guards.append(guard)
                except Exception:
                    raising ^= guard
        self.trace.guard(raising, self.trace.value(raising), raises=True)
        # Choices that share one list of guards can be combined row by row.
        return choice(function(self.value), guards if raising else self.guards, options)

    def pin(self, why: str | None = "a conversion") -> Any:
        if self.trace is Now.trace:
            taken = self.where(lambda option: _same(option, self.value))
            self.trace.guard(taken, True)
        return self.value

    def __len__(self) -> int:
        return int(self.map(len))

    def __iter__(self) -> Iterator[Any]:
        if self.trace is not Now.trace or not isinstance(self.value, list | tuple | str):
            items: Iterator[Any] = iter(self.pin())
            return items
        size = len(self)
        rows = [i for i, option in enumerate(self.options) if _has_length(option, size)]
        guards = self.guards if len(rows) == len(self.options) else [self.guards[i] for i in rows]
        columns = zip(*(self.options[row] for row in rows), strict=True)
        return (
            choice(item, guards, column) for item, column in zip(self.value, columns, strict=True)
        )

    def __getitem__(self, index: Any) -> Any:
        index = real(index)
        return self.map(lambda option: option[index])

    def __contains__(self, item: Any) -> bool:
        item = real(item)
        return bool(self.map(lambda option: item in option))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.pin()(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if callable(getattr(self.value, name)):
            return getattr(self.pin(), name)
        return self.map(operator.attrgetter(name))


def choice(value: Any, guards: Sequence[Bit], options: Sequence[Any]) -> Any:
    """The simplest proxy for one of `options`."""
    if isinstance(value, Proxy) or any(isinstance(option, Proxy) for option in options):
        Now.trace.guard(Choice(value, guards, options).where(lambda option: option is value), True)
        return value
    if all(_same(option, value) for option in options):
        return value
    made = Choice(value, guards, options)
    if all(isinstance(option, bool | np.bool_) for option in options):
        return from_bit(value, made.where(bool))
    return made


def number(value: Any, form: Sum) -> Any:
    return Number(value, form) if form.weights else value


def from_bit(value: Any, bit: Bit) -> Any:
    return Number(value, Sum.of_bit(bit)) if bit > TRUE else value


def is_live(value: object) -> bool:
    return isinstance(value, Proxy) and value.trace is Now.trace


def plain(value: Any) -> Any:
    """The real value, with nothing noted."""
    return value.value if isinstance(value, Proxy) else value


def real(value: Any, why: str | None = "a conversion") -> Any:
    return value.pin(why) if isinstance(value, Proxy) else value


def form_of(value: Any) -> Sum:
    if isinstance(value, Number) and value.trace is Now.trace:
        return value.form
    if isinstance(value, Choice) and value.trace is Now.trace:
        if len(value.options) > _MOST_SUMMED_ROWS:
            raise Unmodelled
        return Sum.of(zip(value.guards, map(whole, value.options), strict=True))
    constant = whole(plain(value))
    return Sum({}, constant, constant if constant >= 0 else None)


def whole(value: Any) -> int:
    fractional = isinstance(value, float | np.floating) and not value.is_integer()
    if fractional or not isinstance(value, NUMBERS):
        raise Unmodelled
    return int(value)


def as_bit(value: Any) -> Bit | None:
    """None unless it is a number that is always 0 or 1."""
    try:
        return form_of(value).as_bit()
    except Unmodelled:
        return None


def truth_bit(value: Any) -> Bit:
    if not is_live(value):
        return int(bool(plain(value)))
    if isinstance(value, Choice):
        return value.where(lambda option: isinstance(option, np.ndarray) or option)
    bit = value.form.as_bit()
    try:
        return Now.trace.equals(value.form, 0) ^ 1 if bit is None else int(bit)
    except Unmodelled:
        return int(bool(value.pin("a large sum")))


def select(condition: Bit, value: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true` or `if_false`, by a bit. Raises `Unmodelled` unless they are numbers or text."""
    if isinstance(if_true, str) and isinstance(if_false, str):
        return choice(value, [condition, condition ^ 1], [if_true, if_false])
    if isinstance(if_true, Choice) or isinstance(if_false, Choice):
        raise Unmodelled  # A fork keeps the entry tied to its row of the table.
    first, second = form_of(if_true), form_of(if_false)
    one, other = first.as_bit(), second.as_bit()

    def either(one: Bit, other: Bit) -> Bit:
        return other ^ Now.trace.all_of([condition, one ^ other])

    if one is not None and other is not None:
        return from_bit(value, either(one, other))
    difference = first + second.times(-1)
    if difference.weights:  # A word has to stay one, or it could not be shifted or masked.
        word, other_word = first.as_word(), second.as_word()
        if word is not None and other_word is not None:
            return number(value, digit_by_digit(either, word, other_word))
    change = gated(difference, condition)
    if first.digits is not None and second.digits is not None:
        change.digits = first.digits ^ second.digits if len(change.weights) == 1 else None
    return number(value, second + change)


def combine(name: str, left: Any, right: Any) -> Any:
    """A binary operator or comparison, on scalars or table entries."""
    function = OPERATORS[name]
    if isinstance(left, Choice) and not is_live(right):
        return left.map(lambda option: function(option, plain(right)))
    if isinstance(right, Choice) and not is_live(left):
        return right.map(lambda option: function(plain(left), option))
    value = function(plain(left), plain(right))
    try:
        if isinstance(left, Choice) and isinstance(right, Choice) and left.guards is right.guards:
            return choice(value, left.guards, list(map(function, left.options, right.options)))
        if not isinstance(value, NUMBERS):
            raise Unmodelled
        if name in COMPARISONS:
            return from_bit(value, _compare(name, left, right))
        if isinstance(value, np.bool_):
            name = {"add": "or", "mul": "and"}.get(name, name)
        return number(value, calculate(name, form_of(left), form_of(right)))
    except (Unmodelled, ArithmeticError, TypeError, ValueError):
        why = f"the operator {name!r}"
        return function(real(left, why), real(right, why))


def total(values: Sequence[Any]) -> Sum:
    return Sum.of(term for value in values for term in form_of(value).terms())


def _compare(name: str, left: Any, right: Any) -> Bit:
    if not is_live(left):
        name = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}.get(name, name)
        left, right = right, left
    if is_live(right):
        difference, bound = form_of(left) + form_of(right).times(-1), 0
        one, other = form_of(left).as_bit(), form_of(right).as_bit()
        if name in ("eq", "ne") and one is not None and other is not None:
            return one ^ other ^ (name == "eq")
    else:
        difference, bound = form_of(left), plain(right)
        if not isinstance(bound, NUMBERS):
            return int(name == "ne")
        bound = bound.item() if isinstance(bound, np.generic) else bound
    trace = Now.trace
    if name in ("eq", "ne"):
        return (FALSE if bound % 1 else trace.equals(difference, int(bound))) ^ (name == "ne")
    least = math.ceil(bound) if name in ("ge", "lt") else math.floor(bound) + 1
    return trace.at_least(difference, least) ^ (name in ("lt", "le"))


def _affine(proxy: Proxy, function: Callable[[Any], Any], factor: int, offset: int) -> Any:
    if isinstance(proxy, Choice):
        return proxy.map(function)
    return number(function(proxy.value), form_of(proxy).times(factor) + Sum({}, offset))


def _same(one: Any, other: Any) -> bool:
    comparable = type(one) is type(other) and isinstance(one, (*NUMBERS, str))
    return one is other or (comparable and bool(one == other))


def _has_length(option: Any, size: int) -> bool:
    return isinstance(option, list | tuple | str) and len(option) == size


def _define(name: str) -> None:
    setattr(Proxy, f"__{name}__", lambda self, other: combine(name, self, other))
    if name not in COMPARISONS:
        setattr(Proxy, f"__r{name}__", lambda self, other: combine(name, other, self))


for _name in OPERATORS:
    _define(_name)
