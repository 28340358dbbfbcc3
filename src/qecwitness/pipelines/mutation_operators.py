"""Fifteen ways to plant a bug in a pipeline's source, three for each class of bug.

An operator edits a gate, a reset or a written-out decision in place. Where a stage has no such
text to edit, it appends a wrapper to the file that makes the stage wrong at one site.
"""

import ast
import itertools
import os
import random
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from qecwitness.model.codes import Pairs, multiply, row_pairs
from qecwitness.model.failures import Stage
from qecwitness.pipelines.process import Definition
from qecwitness.pipelines.qubits import RESETS, TWO_QUBIT_GATES

_OTHER_LETTER = {"X": "Z", "Y": "X", "Z": "Y"}
_SAME_TYPE = """
def _mutant_like(original, bits):
    if hasattr(original, "dtype"):
        return __import__("numpy").array(bits, original.dtype)
    if isinstance(original, str):
        return "".join(str(int(bit)) for bit in bits)
    return type(original)(bits) if type(original) in (tuple, bytes, bytearray) else bits
"""


class Edit(NamedTuple):
    """A whole changed file, and where it was changed."""

    source: bytes
    site: str


class SourceFile:
    """A user's file. `stages` has the file and line of each function that is tested."""

    def __init__(self, file: str, name: str, stages: dict[str, tuple[str, int]]) -> None:
        self.file, self.name, self.stages = file, name, stages
        with open(file, "rb") as opened:
            self.text = opened.read().removeprefix(b"\xef\xbb\xbf")
        self.tree = ast.parse(self.text)
        self._starts = [0, *itertools.accumulate(map(len, self.text.splitlines(keepends=True)))]

    def reachable(self, stage: str) -> list[ast.AST]:
        """Every node of a stage, and of the top-level definitions that it names."""
        file, line = self.stages[stage]
        own = os.path.realpath(file) == os.path.realpath(self.file)
        functions = (n for n in ast.walk(self.tree) if isinstance(n, ast.FunctionDef | ast.Lambda))
        waiting: list[ast.AST] = [n for n in functions if own and _first_line(n) == line]
        defined = {name: top for top in self.tree.body for name in _defined_by(top)}
        found: dict[ast.AST, None] = {}
        while waiting:
            for node in ast.walk(waiting.pop()):
                found[node] = None
                if isinstance(node, ast.Name) and node.id in defined:
                    waiting.append(defined.pop(node.id))
        return list(found)

    def replace(
        self, first: ast.expr | ast.stmt, last: ast.expr | ast.stmt, new: str, what: str
    ) -> Edit:
        start = self._starts[first.lineno - 1] + first.col_offset
        end = self._starts[(last.end_lineno or 1) - 1] + (last.end_col_offset or 0)
        changed = self.text[:start] + new.encode() + self.text[end:]
        return Edit(changed, f"line {first.lineno}: {what}")


class Source(SourceFile):
    """A pipeline's file, with what is needed to draw a site in it."""

    def __init__(self, file: str, name: str, definition: Definition, promise: int) -> None:
        super().__init__(file, name, definition.stages)
        self.space, self.promise = definition.space, promise

    @cached_property
    def decisions(self) -> list[tuple[ast.expr, Pairs, ast.AST]]:
        """The decisions that `decode` spells out, each with the node that holds it."""
        holders = (n for n in self.reachable("decode") if isinstance(n, ast.Dict | ast.Return))
        held = (
            (v, h) for h in holders for v in (h.values if isinstance(h, ast.Dict) else [h.value])
        )
        return [
            (value, pairs, holder)
            for value, holder in held
            if value and (pairs := _pairs_in(value))
        ]

    def calls(self, methods: list[str]) -> list[ast.Call]:
        nodes = (node for node in self.reachable("extract") if isinstance(node, ast.Call))
        return [node for node in nodes if getattr(node.func, "attr", None) in methods]

    def wrap(self, stage: str, parameters: str, body: str, site: str) -> Edit:
        wrapper = (
            f"\n{_SAME_TYPE}\n\ndef _mutant({parameters}, stage={self.name}.{stage}):\n"
            f"{textwrap.indent(body, '    ')}\n\n\n{self.name}.{stage} = _mutant\n"
        )
        return Edit(self.text + wrapper.encode(), site)

    def draw_error(self, rng: random.Random) -> Pairs:
        """One or two atoms that some check sees."""
        seen = self.space.data_model.degrees.nonzero()[0].tolist() or [0]
        weight = rng.randint(1, max(1, min(2, self.promise, len(seen))))
        return multiply(self.space.paulis[atom] for atom in rng.sample(seen, weight))

    def draw_checks(self, rng: random.Random) -> tuple[int, int]:
        """A check that can fire, and another one."""
        check = rng.choice(self.space.data_model.detectors.indices.tolist() or [0])
        return check, _another(check, self.space.num_checks, rng)

    def draw_qubits(self, rng: random.Random) -> tuple[int, int]:
        qubit = rng.choice(self.space.sites)
        return qubit, _another(qubit, self.space.num_qubits, rng)


Apply = Callable[[Any, random.Random], Edit | None]


class Operator(NamedTuple):
    """`apply` draws a site, and gives None if the source has none for it."""

    name: str
    bug_class: str
    stage: Stage
    function: str
    apply: Apply


def _drop_gate(source: Source, rng: random.Random) -> Edit | None:
    if not (calls := source.calls(TWO_QUBIT_GATES)):
        return None
    call, (qubit, _) = rng.choice(calls), source.draw_qubits(rng)
    kept = f"(t for pair in zip(ts[::2], ts[1::2]) if {qubit} not in pair for t in pair)"
    gate = f"(lambda *ts: {ast.unparse(call.func)}(*{kept}))"
    return source.replace(call.func, call.func, gate, f"no gate on qubit {qubit}")


def _drop_reset(source: Source, rng: random.Random) -> Edit | None:
    if not (calls := source.calls(list(RESETS))):
        return None
    call = rng.choice(calls)
    return source.replace(call, call, "None", f"no {ast.unparse(call)[:40]}")


def _change_bits(stage: str, change: str, site: str) -> Apply:
    def apply(source: Source, rng: random.Random) -> Edit:
        a, b = source.draw_checks(rng)
        body = (
            "original = stage(given)\nbits = list(original)\n"
            f"{change.format(a=a, b=b)}\nreturn _mutant_like(original, bits)"
        )
        return source.wrap(stage, "given", body, site.format(a=a, b=b))

    return apply


def _change_decision(change: Callable[[Source, Pairs, random.Random], Pairs | None]) -> Apply:
    def apply(source: Source, rng: random.Random) -> Edit:
        if source.decisions:
            node, pairs, _ = rng.choice(source.decisions)
            wrong = change(source, pairs, rng)
            return source.replace(node, node, repr(wrong), f"{pairs!r:.40} becomes {wrong!r:.40}")
        error = source.draw_error(rng)
        return _on_syndrome(source, error, f"return {change(source, error, rng)!r}")

    return apply


def _on_syndrome(source: Source, error: Pairs, statement: str) -> Edit:
    fired = sorted(row for row in source.space.symptom(error) if row < source.space.num_checks)
    body = (
        f"if [check for check, bit in enumerate(syndrome) if int(bit)] == {fired}:\n"
        f"    {statement}\nreturn stage(syndrome)"
    )
    return source.wrap("decode", "syndrome", body, f"on checks {fired}: {statement:.50}")


def _drop_case(source: Source, rng: random.Random) -> Edit:
    if not source.decisions:
        return _on_syndrome(source, source.draw_error(rng), "raise KeyError(syndrome)")
    node, pairs, holder = rng.choice(source.decisions)
    what = f"no case for {pairs!r:.40}"
    if isinstance(holder, ast.Return):
        return source.replace(holder, holder, "raise KeyError('unhandled')", what)
    assert isinstance(holder, ast.Dict)
    return source.replace(holder.keys[holder.values.index(node)] or node, node, "**{}", what)


def _wrong_qubit(source: Source, pairs: Pairs, rng: random.Random) -> Pairs:
    letter, qubit = pairs[0]
    return [(letter, _another(qubit, source.space.num_qubits, rng)), *pairs[1:]]


def _wrong_pauli(_: Source, pairs: Pairs, __: random.Random) -> Pairs:
    return [(_OTHER_LETTER[pairs[0][0]], pairs[0][1]), *pairs[1:]]


def _wrong_class(source: Source, pairs: Pairs, rng: random.Random) -> Pairs:
    logicals = row_pairs(source.space.operators[source.space.num_checks :])
    return multiply([*pairs, *rng.choice(logicals or [[]])])


def _change_recovery(change: str, site: str) -> Apply:
    def apply(source: Source, rng: random.Random) -> Edit:
        a, b = source.draw_qubits(rng)
        body = (
            f"changed = []\nfor pauli, qubit in decision:\n    if qubit == {a}:\n"
            f"        {change.format(b=b, other=_OTHER_LETTER)}\n"
            "    changed.append((pauli, qubit))\nreturn stage(q, changed)"
        )
        return source.wrap("recover", "q, decision", body, site.format(a=a, b=b))

    return apply


def _operators() -> Iterator[Operator]:
    stuck = "bits[{a}] = False", "bit {a} stays 0"
    classes: dict[tuple[str, Stage, str], dict[str, Apply]] = {
        ("syndrome extraction", "extraction", "extract"): {
            "dropped gate": _drop_gate,
            "dropped reset": _drop_reset,
            "stuck measurement": _change_bits("extract", *stuck),
        },
        ("register use", "register", "read"): {
            "swapped bits": _change_bits(
                "read", "bits[{a}], bits[{b}] = bits[{b}], bits[{a}]", "bits {a} and {b}"
            ),
            "stuck bit": _change_bits("read", *stuck),
            "overwritten bit": _change_bits(
                "read", "bits[{b}] = bits[{a}]", "bit {a} over bit {b}"
            ),
        },
        ("decoder dispatch", "decoder", "decode"): {
            "wrong qubit decided": _change_decision(_wrong_qubit),
            "wrong Pauli decided": _change_decision(_wrong_pauli),
            "wrong logical class": _change_decision(_wrong_class),
        },
        ("unhandled syndrome", "decoder", "decode"): {
            "no decision": _change_decision(lambda *_: None),
            "dropped case": _drop_case,
            "ignored syndrome": _change_decision(lambda *_: []),
        },
        ("recovery", "recovery", "recover"): {
            "skipped correction": _change_recovery("continue", "qubit {a}"),
            "wrong qubit corrected": _change_recovery("qubit = {b}", "qubit {b} for {a}"),
            "wrong Pauli applied": _change_recovery("pauli = {other}[pauli]", "qubit {a}"),
        },
    }
    for (bug_class, stage, function), operators in classes.items():
        for name, apply in operators.items():
            yield Operator(name, bug_class, stage, function, apply)


OPERATORS = tuple(_operators())


def _another(index: int, count: int, rng: random.Random) -> int:
    return (index + rng.randrange(1, max(2, count))) % count


def _first_line(function: ast.FunctionDef | ast.Lambda) -> int:
    return min(node.lineno for node in (function, *getattr(function, "decorator_list", ())))


def _defined_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.Assign(targets):
            return [target.id for target in targets if isinstance(target, ast.Name)]
    return []


def _pairs_in(node: ast.expr) -> Pairs:
    """The pairs of a decision that is written out in full; otherwise none."""
    pairs: Pairs = []
    for item in node.elts if isinstance(node, ast.List | ast.Tuple) else ():
        match item:
            case ast.Tuple([ast.Constant("X" | "Y" | "Z" as letter), ast.Constant(int(qubit))]):
                pairs.append((letter, qubit))
            case _:
                return []
    return pairs
