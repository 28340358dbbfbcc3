"""Swaps the code of loaded functions for a rewritten form, in the process that traces alone.

Proxies alone lose their symbols at `int(bit)`, `np.array(bits)` or `table[key]`, because Python
gives an argument no say there.
"""

import ast
import gc
import tokenize
import types
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

Rewrite = Callable[[ast.Module, str], ast.Module]
"""Takes a file's syntax and its name."""

_written: dict[types.FunctionType, types.CodeType] = {}


class Instrumented:
    """One rewritten form of every loaded function in the files that are `wanted`."""

    def __init__(self, rewrite: Rewrite, wanted: Callable[[str], bool]) -> None:
        install()
        self.twins: dict[types.FunctionType, types.CodeType] = {}
        by_file = defaultdict(list)
        for found in gc.get_objects():
            if type(found) is types.FunctionType and wanted(found.__code__.co_filename):
                by_file[found.__code__.co_filename].append(found)
        for filename, functions in sorted(by_file.items()):
            try:
                twins = _twins(filename, {f.__code__.co_firstlineno for f in functions}, rewrite)
            except (OSError, SyntaxError, ValueError, RecursionError):
                continue  # Proxies still follow plain operators there.
            for function in functions:
                twin = twins.get(_fingerprint(function.__code__))
                if twin and twin.co_freevars == function.__code__.co_freevars:
                    self.twins[function] = twin


def install(*forms: Instrumented) -> None:
    """They take the place of any others. With none, all code is as it was written."""
    while _written:
        function, code = _written.popitem()
        function.__code__ = code
    for form in forms:
        for function, twin in form.twins.items():
            _written[function], function.__code__ = function.__code__, twin


def _twins(filename: str, lines: set[int], rewrite: Rewrite) -> dict[Any, types.CodeType]:
    """The rewritten code of each function, by the fingerprint of its code as written."""
    with tokenize.open(filename) as file:
        tree = ast.parse(file.read(), filename)
    # Large tables are slow to walk and compile. Imports stay, as they change how calls compile.
    tree.body = [
        top
        for top in tree.body
        if not isinstance(top, ast.Assign | ast.AnnAssign)
        or any(top.lineno <= line <= (top.end_lineno or 0) for line in lines)
    ]
    before = list(_functions(compile(tree, filename, "exec", dont_inherit=True)))
    after = defaultdict(list)
    for code in _functions(compile(rewrite(tree, filename), filename, "exec", dont_inherit=True)):
        after[code.co_qualname, code.co_firstlineno].append(code)
    counts: dict[tuple[str, int], list[types.CodeType]] = defaultdict(list)
    for code in before:
        counts[code.co_qualname, code.co_firstlineno].append(code)
    return {
        _fingerprint(code): twin
        for place, codes in counts.items()
        if len(codes) == len(after[place])
        for code, twin in zip(codes, after[place], strict=True)
    }


def _fingerprint(code: types.CodeType) -> Any:
    """Differs if the file was edited after loading, or pytest rewrote an assertion in it."""
    return code.co_qualname, code.co_firstlineno, code.co_code, code.co_names, code.co_linetable


def _functions(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _functions(constant)
