"""What code compared in one run, and the hooks that write it down. Each returns its last argument.

A *site* is a number that `rewriting` gives to one comparison, test or call.
"""

import array
import enum
import functools
import re
import types
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from qecwitness.tracing.operands.literals import Literals
from qecwitness.tracing.operands.values import NUMBERS, example_of, frozen

Pair = tuple[Any, Any]

# For each site. Past these a loop shows nothing new, and each container has to be copied.
_MOST_NUMBERS = 4096
_MOST_CONTAINERS = 64
_MOST_TABLES = 12
_MOST_RESULTS = 4
_CARRIERS = (bytes, bytearray, tuple, list, np.ndarray, array.array, int)
_BUSY_CACHE = 8  # One with fewer entries holds objects that are costly to build, and not answers.
_SCALARS, _TABLES = (*NUMBERS, np.generic), (dict, set)
# The truth of anything else might raise, or run the user's code a second time.
_TESTABLE = frozenset(
    (*NUMBERS, *np.sctypeDict.values(), types.NoneType, re.Match, list, tuple, set, str, bytes)
)
# Calls by name. These compare nothing, or need the frame of their caller.
_IGNORED = frozenset(
    """add append appendleft dir enumerate eval exec extend format getattr globals insert int
    isinstance join len list locals print range setattr super tuple update vars""".split()  # noqa: SIM905
)
_GROWING, _BUFFERS = ("add", "append", "appendleft"), (list, set, deque, bytearray)
_INTEGERS = (int, np.integer)
# These may compare numbers too, which in other calls are sizes or positions.
_COMPARING = frozenset(
    """all allclose bisect_left bisect_right clip contains count eq equal find ge get greater
    greater_equal gt index isclose isin le less less_equal lt max maximum min minimum ne not_equal
    remove rfind searchsorted xor bitwise_xor""".split()  # noqa: SIM905
)


class Log:
    """For each site, in the order of the run: its operands, and the truth of what it tested.

    `peaks` has the highest index or length met. A buffer can overflow with no comparison in sight.
    """

    def __init__(self) -> None:
        self.pairs: defaultdict[int, list[Pair]] = defaultdict(list)
        self.outcomes: defaultdict[int, bytearray] = defaultdict(bytearray)
        self.peaks: defaultdict[int, int] = defaultdict(int)


files: list[str] = []
"""The file of each site."""

literals = Literals()
"""While there are any, each result of a call is paired with them, at the site after the call's."""

result_sites: set[int] = set()

_is_past_a_cache = False
_log = Log()
_held: dict[int, Any] = {}


def take_log() -> Log:
    """All since the last call."""
    global _log
    taken, _log = _log, Log()
    _held.clear()
    return taken


def hold(site: int, left: Any) -> Any:
    """Keeps a left operand that cannot be evaluated twice."""
    _held[site] = left
    return left


def held(site: int) -> Any:
    return _held.get(site)


def compared(site: int, left: Any, right: Any) -> Any:
    pairs = _log.pairs[site]
    if type(left) in NUMBERS and type(right) in NUMBERS:
        if len(pairs) < _MOST_NUMBERS:
            pairs.append((left, right))
    elif len(pairs) < _most_of(left, right):
        one, other = frozen(left), frozen(right)
        if one is not None and other is not None:
            pairs.append((one, other))
    return right


def _most_of(left: Any, right: Any) -> int:
    if isinstance(left, _TABLES) or isinstance(right, _TABLES):
        return _MOST_TABLES
    is_scalar = isinstance(left, _SCALARS) and isinstance(right, _SCALARS)
    return _MOST_NUMBERS if is_scalar else _MOST_CONTAINERS


def combined(site: int, left: Any, right: Any) -> Any:
    """`^`, `&` and `%` compare words, or cut them off. On single bits they are only arithmetic."""
    if type(left) in NUMBERS and type(right) in NUMBERS and left <= 1 and right <= 1:
        return right
    return compared(site, left, right)


def looked_up(site: int, container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        return compared(site, container, key)
    if isinstance(key, _INTEGERS) and key >= _log.peaks[site]:
        _log.peaks[site] = int(key)
    return key


def matched(site: int, patterns: tuple[Any, ...], subject: Any) -> Any:
    for pattern in patterns:
        compared(site, pattern, subject)
    return subject


def tested(site: int, value: Any) -> Any:
    if type(value) in _TESTABLE:
        _log.outcomes[site].append(bool(value))
    return value


def called(site: int, function: Any) -> Any:
    """What to call in its place. Code that is not rewritten may compare any of its arguments."""
    if type(function) is functools._lru_cache_wrapper and not _is_past_a_cache:
        is_busy = function.cache_info().currsize >= _BUSY_CACHE
        return partial(_past_the_cache, function) if is_busy else function
    name = getattr(function, "__name__", "")
    if name in _GROWING and isinstance(owner := getattr(function, "__self__", None), _BUFFERS):
        _log.peaks[site] = max(_log.peaks[site], len(owner))
    if name in _IGNORED or (
        type(function) in (types.FunctionType, types.MethodType)
        and getattr(getattr(function, "__code__", None), "co_filename", None) in rewritten
    ):
        return function
    return partial(_call, site, name, function)


rewritten: set[str] = set()
"""The files whose functions log for themselves."""


def _call(
    site: int, name: str, function: Callable[..., Any], /, *arguments: Any, **options: Any
) -> Any:
    is_enum = isinstance(function, enum.EnumType)
    has_data = is_enum or name in _COMPARING or not NUMBERS.issuperset(map(type, arguments))
    if has_data and len(_log.pairs.get(site, ())) < _MOST_CONTAINERS:
        owner = getattr(function, "__self__", None)
        given = [*arguments] if isinstance(owner, types.ModuleType | None) else [owner, *arguments]
        if name == "all":
            given[1:] = [1]
        elif isinstance(function, enum.EnumType):
            given.insert(0, tuple(function))
        elif given and (isinstance(owner, re.Pattern) or _is_from(function, re)):
            texts = [each for each in given[1:] if isinstance(each, str | bytes | bytearray)]
            given = [example_of(given[0]), *texts[-1:]]
        elif name not in _COMPARING:
            given = [each for each in given if not isinstance(each, _SCALARS)]
        given = [each for each in given if not callable(each)]
        for other in given[1:4]:
            compared(site, given[0], other)
    result = function(*arguments, **options)
    if literals and isinstance(result, _CARRIERS):
        pairs = _log.pairs[site + 1]
        if len(pairs) < _MOST_RESULTS and (carrier := frozen(result)) is not None:
            pairs.append((carrier, literals))
    return result


def _past_the_cache(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """A hit would hide its comparisons. Inner calls still use it, as a recursion may need that."""
    global _is_past_a_cache
    _is_past_a_cache = True
    try:
        return function.__wrapped__(*arguments, **options)
    finally:
        _is_past_a_cache = False


def _is_from(function: Any, module: types.ModuleType) -> bool:
    return getattr(function, "__module__", None) == module.__name__
