"""The markers that source code spells out. They may be compared where no hook can see it."""

import ast
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

_MOST_LITERALS = 200  # More are the entries of a table.
_FEWEST_BITS, _MOST_BITS = 12, 256  # Blind search meets a narrower one.
_FEWEST_CHANGES = 4  # from 0 to 1 and back. A mask or a size has fewer.


class Literals(frozenset[Any]):
    """Each as a number, and as bytes in either order."""


def literals_in(filenames: Iterable[str]) -> Literals:
    found: dict[bytes, None] = {}
    for filename in filenames:
        with suppress(OSError, SyntaxError, ValueError), tokenize.open(filename) as file:
            nodes = ast.walk(ast.parse(file.read()))
            found |= dict.fromkeys(filter(_is_marker, map(_octets, nodes)))
    return Literals(form for octets in [*found][:_MOST_LITERALS] for form in _forms(octets))


def _octets(node: ast.AST) -> bytes:
    match node:
        case ast.Constant(bytes(octets)):
            return octets
        case ast.Constant(int(number)):
            return number.to_bytes((number.bit_length() + 7) // 8, "big")
        case ast.Call(ast.Attribute(attr="fromhex" | "unhexlify"), [ast.Constant(str(digits))]):
            with suppress(ValueError):
                return bytes.fromhex(digits)
    return b""


def _is_marker(octets: bytes) -> bool:
    number = int.from_bytes(octets, "big")
    is_wide = _FEWEST_BITS <= 8 * len(octets) <= _MOST_BITS
    return is_wide and (number ^ number >> 1).bit_count() >= _FEWEST_CHANGES


def _forms(octets: bytes) -> Iterator[int | str]:
    for ordered in (octets, octets[::-1]):
        yield from (int.from_bytes(ordered, "big"), ordered.decode("latin-1"))
