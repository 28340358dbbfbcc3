"""Turns branches and comprehensions without effects into data, so that the path need not fork."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from qecwitness.tracing.builtin_models import truth
from qecwitness.tracing.calls import modelled
from qecwitness.tracing.containers import (
    as_picked,
    attach,
    each,
    is_symbolic,
    pick,
    picked_of,
)
from qecwitness.tracing.scalars import (
    from_bit,
    is_live,
    plain,
    select,
    truth_bit,
)
from qecwitness.tracing.terms import TRUE, Bit, Now, Unmodelled

Lazy = Callable[[], Any]

_MOST_LOOKED_AHEAD = 50_000  # An item for each qubit of the largest code; the input may never end.


def _evaluate(lazy: Lazy, happens: bool) -> Any:
    """Raises `Unmodelled` in place of an error that the real run would not have met."""
    if happens:
        return lazy()
    try:
        with Now.trace.speculating():
            return lazy()
    except Exception:
        raise Unmodelled from None


def merged(test: Any, if_true: Lazy, if_false: Lazy) -> Any:
    """One value for both ways of a branch, so that the path need not fork; or else None."""
    if not is_live(test):
        return None
    try:
        one, other = _evaluate(if_true, False), _evaluate(if_false, False)
        return select(truth_bit(test), plain(one if test.value else other), one, other)
    except Unmodelled:
        return None


def choose(test: Any, if_true: Lazy, if_false: Lazy) -> Any:
    value = merged(test, if_true, if_false)
    return value if value is not None else if_true() if test else if_false()


def appended(test: Any, container: Lazy, method: str, lazy: Lazy) -> bool:
    """Does `if test: container.append(item)` without a fork, if it can."""
    if not is_live(test):
        return False
    try:
        owner, value = _evaluate(container, False), _evaluate(lazy, False)
        if type(owner) not in (list, set) or is_symbolic(value):
            return False
        picked = as_picked(owner)
        if type(owner) is set and value in picked.items:
            return False
    except Unmodelled:
        return False
    if test.value:
        getattr(owner, method)(value)
    picked.add(truth_bit(test), value, bool(test.value))
    attach(owner, picked)
    return True


Clauses = Callable[[Iterable[Any]], Iterator[tuple[Lazy, Lazy]]]


def _cases(source: Any, clauses: Clauses) -> Iterator[tuple[tuple[Lazy, Lazy], Bit]]:
    """The clauses for each input that `source` could hold, with the bit that says if it does."""
    if picked := picked_of(source):
        return zip(clauses(picked.items), picked.bits, strict=False)
    return zip(clauses(each(source)), itertools.repeat(TRUE))


def gather(kind: type, source: Any, clauses: Clauses) -> Any:
    """A comprehension without effects. `clauses` gives its condition and item for each input."""
    trace = Now.trace
    bits: list[Bit] = []
    items, kept = [], []
    for (condition, lazy), present in _cases(source, clauses):
        here = trace.value(present)
        try:
            test = _evaluate(condition, here)
            if not is_live(test) and not plain(test):
                continue
            taken = here and bool(plain(test))
            bits.append(trace.all_of([present, truth_bit(test)]))
            items.append(_evaluate(lazy, taken))
            kept += items[-1:] * taken
        except Unmodelled:
            del bits[len(items) :]
            trace.lose("a comprehension")
    if all(bit == TRUE for bit in bits):
        return kind(kept)
    if is_symbolic(items):
        for bit in bits:
            trace.guard(bit, trace.value(bit))
        return kind(kept)
    return modelled(kind(kept), "a comprehension", pick, kind(kept), bits, items)


def quantify(decisive: bool, source: Any, clauses: Clauses) -> list[Any]:
    """The items that `any` or `all` could come to, for a generator without effects."""
    trace = Now.trace
    # Looking past the real answer must not use up an iterator that the program reads again.
    may_look_ahead = isinstance(source, zip | enumerate) or not isinstance(source, Iterator)
    results, decided = [], False
    for (condition, lazy), present in _cases(source, clauses):
        here = trace.value(present) and not decided
        try:
            test = _evaluate(condition, here)
            if not is_live(test) and not plain(test):
                continue
            value = truth(_evaluate(lazy, here and bool(plain(test))))
        except Unmodelled:
            continue
        bit = trace.all_of([present, truth_bit(test), truth_bit(value) ^ (not decisive)])
        hit = trace.value(present) and bool(plain(test)) and bool(plain(value)) == decisive
        results.append(from_bit(hit == decisive, bit ^ (not decisive)))
        decided |= hit
        if decided and (bit == TRUE or not may_look_ahead or len(results) > _MOST_LOOKED_AHEAD):
            break
    return results
