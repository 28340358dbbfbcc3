"""Wraps operands and tests in the hooks of `log`. Python still does each operation itself."""

import ast
import copy
from collections.abc import Callable
from typing import Any

from qecwitness.tracing.operands import log
from qecwitness.tracing.operands.values import ANY
from qecwitness.tracing.syntax import hook


def rewrite(module: ast.Module, filename: str) -> ast.Module:
    log.rewritten.add(filename)
    rewritten: ast.Module = ast.fix_missing_locations(_Logging(filename).visit(module))
    return rewritten


class _Logging(ast.NodeTransformer):
    def __init__(self, filename: str) -> None:
        self._filename = filename

    def _site(self) -> int:
        log.files.append(self._filename)
        return len(log.files) - 1

    def _pair(
        self, function: Callable[..., Any], left: ast.expr, right: ast.expr
    ) -> tuple[ast.expr, ast.expr]:
        site = self._site()
        if isinstance(left, ast.Name | ast.Constant):
            return left, hook(function, site, copy.copy(left), right)
        return hook(log.hold, site, left), hook(function, site, hook(log.held, site), right)

    def _test(self, node: ast.expr) -> ast.expr:
        return node if isinstance(node, ast.BoolOp) else hook(log.tested, self._site(), node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        sides = [node.left, *node.comparators]
        for at, operator in enumerate(node.ops):
            if not isinstance(operator, ast.Is | ast.IsNot):
                sides[at : at + 2] = self._pair(log.compared, *sides[at : at + 2])
        node.left, *node.comparators = sides
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        takes_a_bit = isinstance(node.right, ast.Constant) and node.right.value in (1, 2)
        if isinstance(node.op, ast.BitXor | ast.BitAnd | ast.Mod) and not takes_a_bit:
            node.left, node.right = self._pair(log.combined, node.left, node.right)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        fixed = isinstance(node.slice, ast.Constant) or any(isinstance(p, ast.Slice) for p in parts)
        if not fixed:
            node.value, node.slice = self._pair(log.looked_up, node.value, node.slice)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("any" | "all"), [ast.GeneratorExp() | ast.ListComp() as items]):
                items.elt = self._test(items.elt)
        node.func = hook(log.called, self._site(), node.func)
        log.result_sites.add(self._site())
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        node.values = list(map(self._test, node.values))
        return node

    def visit_If(self, node: Any) -> Any:
        self.generic_visit(node)
        node.test = self._test(node.test)
        return node

    visit_IfExp = visit_While = visit_If

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.ifs = list(map(self._test, node.ifs))
        return node

    def visit_Match(self, node: ast.Match) -> ast.AST:
        self.generic_visit(node)
        patterns = [value for case in node.cases for value in _values(case.pattern)]
        node.subject = hook(
            log.matched, self._site(), ast.Tuple(patterns, ast.Load()), node.subject
        )
        return node


def _values(pattern: ast.pattern) -> list[ast.expr]:
    """What a pattern of `match` looks for."""

    def first(part: ast.pattern) -> ast.expr:
        return (_values(part) or [ast.Constant(ANY)])[0]

    match pattern:
        case ast.MatchValue(value):
            return [copy.deepcopy(value)]
        case ast.MatchSingleton(constant):
            return [ast.Constant(constant)]
        case ast.MatchAs(ast.pattern() as inner):
            return _values(inner)
        case ast.MatchOr(options):
            return [value for option in options for value in _values(option)]
        case ast.MatchSequence(parts) | ast.MatchClass(_, parts, _, []):
            items = [first(part) for part in parts if not isinstance(part, ast.MatchStar)]
            return [ast.Tuple(items, ast.Load())]
        case ast.MatchClass(kwd_patterns=parts):
            return [ast.Tuple(list(map(first, parts)), ast.Load())]
    return []
