"""The bugs that `mutate` plants in a gadget: slips of its source that control code often has."""

import ast
import random
from collections.abc import Callable, Iterator
from functools import partial

from qecwitness.pipelines.mutation_operators import Edit, Operator, SourceFile
from qecwitness.pipelines.qubits import RESETS, TWO_QUBIT_GATES

Change = tuple[ast.expr | ast.stmt, str]
"""A node, and the text to put in its place."""

_OTHER_GATE = {"cx": "cz", "cnot": "cz", "cz": "cx", "x": "z", "z": "x", "y": "x", "h": "s"}
_OTHER_SIGN = {ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Lt: ast.LtE, ast.LtE: ast.Lt}
_OTHER_SIGN |= {ast.Gt: ast.GtE, ast.GtE: ast.Gt}


def _calls(node: ast.AST, methods: list[str]) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", None) in methods


def _dropped(methods: list[str], node: ast.AST) -> Iterator[Change]:
    if isinstance(node, ast.Expr) and _calls(node.value, methods):
        yield node, "pass"


def _swapped_qubits(node: ast.AST) -> Iterator[Change]:
    if isinstance(node, ast.Call) and _calls(node, ["cx", "cnot", "cy"]):
        yield node, f"{ast.unparse(node.func)}(*[{', '.join(map(ast.unparse, node.args))}][::-1])"


def _other_gate(node: ast.AST) -> Iterator[Change]:
    if isinstance(node, ast.Attribute) and node.attr in _OTHER_GATE:
        yield node, f"{ast.unparse(node.value)}.{_OTHER_GATE[node.attr]}"


def _ignored_result(node: ast.AST) -> Iterator[Change]:
    if isinstance(node, ast.Call) and _calls(node, ["measure", "measure_observable"]):
        yield node, f"({ast.unparse(node)} and False)"


def _fixed_branch(value: bool, node: ast.AST) -> Iterator[Change]:
    if isinstance(node, ast.If | ast.IfExp):
        yield node.test, f"(bool({ast.unparse(node.test)}), {value})[1]"


def _single_turn(node: ast.AST) -> Iterator[Change]:
    if isinstance(node, ast.While):
        body = ast.While(node.test, [*node.body, ast.Break()], node.orelse)
        yield node, ast.unparse(body).replace("\n", "\n" + " " * node.col_offset)


def _short_loop(node: ast.AST) -> Iterator[Change]:
    if isinstance(node, ast.For | ast.comprehension):
        yield node.iter, f"[*({ast.unparse(node.iter)})][:-1]"


def _other_comparison(node: ast.AST) -> Iterator[Change]:
    if isinstance(node, ast.Compare) and (sign := _OTHER_SIGN.get(type(node.ops[0]))):
        yield node, ast.unparse(ast.Compare(node.left, [sign(), *node.ops[1:]], node.comparators))


def _other_connective(node: ast.AST) -> Iterator[Change]:
    if isinstance(node, ast.BoolOp):
        other = ast.And() if isinstance(node.op, ast.Or) else ast.Or()
        yield node, f"({ast.unparse(ast.BoolOp(other, node.values))})"


def _apply(
    changes: Callable[[ast.AST], Iterator[Change]], source: SourceFile, rng: random.Random
) -> Edit | None:
    sites = [change for node in source.reachable("run") for change in changes(node)]
    if not sites:
        return None
    node, text = rng.choice(sites)
    return source.replace(node, node, text, ast.unparse(node).splitlines()[0][:50])


_CHANGES: list[tuple[str, str, Callable[[ast.AST], Iterator[Change]]]] = [
    ("drop two-qubit gate", "circuit", partial(_dropped, TWO_QUBIT_GATES)),
    ("drop basis change", "circuit", partial(_dropped, ["h", "s", "s_dag", "sqrt_x"])),
    ("drop reset", "circuit", partial(_dropped, [*RESETS])),
    ("swap control and target", "circuit", _swapped_qubits),
    ("wrong gate", "circuit", _other_gate),
    ("ignore result", "control", _ignored_result),
    ("never branch", "control", partial(_fixed_branch, False)),
    ("always branch", "control", partial(_fixed_branch, True)),
    ("repeat only once", "control", _single_turn),
    ("skip last turn", "control", _short_loop),
    ("wrong comparison", "control", _other_comparison),
    ("swap and with or", "control", _other_connective),
]
GADGET_OPERATORS = tuple(
    Operator(name, bug_class, "gadget", "run", partial(_apply, changes))
    for name, bug_class, changes in _CHANGES
)
