"""Rewrites the syntax of function bodies, so that their operations go through `hooks`."""

import ast
from typing import Any

from qecwitness.tracing import hooks
from qecwitness.tracing.builtin_models import truth
from qecwitness.tracing.calls import callee
from qecwitness.tracing.containers import each, surrender
from qecwitness.tracing.merging import appended, choose, gather, merged, quantify
from qecwitness.tracing.operators import BY_SYNTAX
from qecwitness.tracing.syntax import hook, load

_TEST, _MERGED = "__qecwitness_test__", "__qecwitness_merged__"
_UNARY: dict[type, str] = {ast.Invert: "invert", ast.USub: "neg", ast.UAdd: "pos"}
_HARMLESS_CALLS = ("int", "bool", "str", "abs", "len")
_EFFECTS = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await, ast.Lambda, ast.comprehension)
_COLLECTORS = ("tuple", "list", "set", "frozenset", "sorted", "sum")


def rewrite(module: ast.Module, _filename: str) -> ast.Module:
    rewritten: ast.Module = ast.fix_missing_locations(_Module().visit(module))
    return rewritten


def _assign(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _lambda(body: ast.expr, *parameters: str) -> ast.Lambda:
    return ast.Lambda(
        ast.arguments([], list(map(ast.arg, parameters)), None, [], [], None, []), body
    )


def _reparsed(node: ast.expr) -> ast.expr:
    """A copy that reads the value, where `node` may be the target of an assignment."""
    copy = ast.parse(f"({ast.unparse(node)})", mode="eval").body
    for part in ast.walk(copy):
        ast.copy_location(part, node)
    return copy


def _is_pure(*nodes: ast.AST) -> bool:
    return not any(
        isinstance(part, _EFFECTS)
        or (isinstance(part, ast.Call) and getattr(part.func, "id", "") not in _HARMLESS_CALLS)
        for node in nodes
        for part in ast.walk(node)
    )


def _appends(statement: ast.stmt) -> tuple[ast.Attribute, ast.expr] | None:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr="append" | "add") as method, [value], [])):
            return (method, value) if _is_pure(method, value) else None
    return None


def _filter_as_generator(node: ast.expr) -> ast.expr:
    """Reads `filter(lambda x: test, items)` as `(x for x in items if test)`; `compress` too."""
    match node:
        case ast.Call(
            ast.Name("compress") | ast.Attribute(ast.Name("itertools"), "compress"), [_, _], []
        ):
            names: list[ast.expr] = [ast.Name(name, ast.Store()) for name in ("item", "chosen")]
            pairs, both = ast.Call(load("zip"), node.args, []), ast.Tuple(names, ast.Store())
            loop = ast.comprehension(both, pairs, [load("chosen")], 0)
            made = ast.copy_location(ast.GeneratorExp(load("item"), [loop]), node)
            return ast.fix_missing_locations(made)
        case ast.Call(ast.Name("filter"), [ast.Lambda(ast.arguments(args=[x]), test), items], []):
            loop = ast.comprehension(ast.Name(x.arg, ast.Store()), items, [test], 0)
            return ast.copy_location(ast.GeneratorExp(load(x.arg), [loop]), node)
    return node


class _Module(ast.NodeTransformer):
    """Leaves all but the bodies of functions alone: the rest has already run."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return _Body().visit_FunctionDef(node)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        node.body = _Body().visit(node.body)
        return node


class _Body(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        result = super().visit(node)
        if hasattr(node, "lineno"):
            for new in result if isinstance(result, list) else [result]:
                ast.copy_location(new, node)
        return result

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.body = self._block(node.body)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return _Module().generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        return node

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        module = ast.Module(statements, [])
        self.generic_visit(module)
        return module.body

    def _test(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BoolOp):
            node.values = [self._test(value) for value in node.values]
            return node
        if isinstance(node, ast.Compare):
            return ast.copy_location(self.visit_Compare(node), node)
        return ast.copy_location(hook(truth, self.visit(node)), node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return hook(hooks.binary, BY_SYNTAX[type(node.op)], node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return hook(hooks.negate, self._test(node.operand))
        return hook(hooks.unary, _UNARY[type(node.op)], self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1:
            return node
        syntax, sides = type(node.ops[0]), (node.left, *node.comparators)
        if syntax in BY_SYNTAX:
            return hook(hooks.compare, BY_SYNTAX[syntax], *sides)
        test = hook(hooks.member if syntax in (ast.In, ast.NotIn) else hooks.identical, *sides)
        return hook(hooks.negate, test) if syntax in (ast.NotIn, ast.IsNot) else test

    def visit_Slice(self, node: ast.Slice) -> ast.AST:
        self.generic_visit(node)
        return hook(slice, node.lower, node.upper, node.step)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return hook(hooks.item, node.value, node.slice)
        if isinstance(node.ctx, ast.Store):
            node.value = hook(hooks.target, node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr in ("T", "size") and isinstance(node.ctx, ast.Load):
            return hook(hooks.attribute, node.value, node.attr)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = hook(each, node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = getattr(node.func, "id", "")
        first = _filter_as_generator(node.args[0]) if node.args else None
        rewritten = []
        if isinstance(first, ast.GeneratorExp) and name in (*_COLLECTORS, "any", "all"):
            how = (gather, list) if name in _COLLECTORS else (quantify, name == "any")
            if replacement := self._comprehension(first, *how):
                rewritten, node.args = [replacement], node.args[1:]
        self.generic_visit(node)
        return ast.Call(hook(callee, node.func), [*rewritten, *node.args], node.keywords)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        match node.values:
            case [ast.FormattedValue(value, -1, None | ast.JoinedStr([ast.Constant()]) as spec)]:
                arguments = [self.visit(value), spec or ast.Constant("")]
                return ast.Call(hook(callee, format), arguments, [])
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        return self._comprehension(node, gather, list) or self.generic_visit(node)

    def visit_SetComp(self, node: ast.SetComp) -> ast.AST:
        return self._comprehension(node, gather, set) or self.generic_visit(node)

    def _comprehension(self, node: Any, collect: Any, argument: type | bool) -> ast.expr | None:
        loop, *inner = node.generators
        if inner or loop.is_async or not _is_pure(node.elt, *loop.ifs):
            return None
        source: Any = _filter_as_generator(loop.iter)
        if source is not loop.iter and collect is gather:  # That reads it to its end anyway.
            loop.iter = ast.copy_location(ast.ListComp(source.elt, source.generators), source)
        tests = loop.ifs or [ast.copy_location(ast.Constant(True), node)]
        condition = self._test(tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), tests))
        pair = ast.Tuple([_lambda(condition), _lambda(self.visit(node.elt))], ast.Load())
        clauses = ast.GeneratorExp(pair, [ast.comprehension(loop.target, load(_TEST), [], 0)])
        return hook(collect, argument, self.visit(loop.iter), _lambda(clauses, _TEST))

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter = hook(each, self.visit(node.iter))
        node.ifs = [self._test(test) for test in node.ifs]
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        node.iter = hook(each, node.iter)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        return ast.While(self._test(node.test), self._block(node.body), self._block(node.orelse))

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if all(isinstance(target, ast.Tuple | ast.List) for target in node.targets):
            node.value = hook(each, node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        name, place = BY_SYNTAX[type(node.op)], node.target
        if isinstance(place, ast.Subscript):
            parts = self.visit(place.value), self.visit(place.slice), self.visit(node.value)
            return ast.Expr(hook(hooks.update, name, *parts))
        if not _is_pure(place):
            return ast.AugAssign(place, node.op, self.visit(node.value))
        return ast.Assign(
            [place], hook(hooks.in_place, name, _reparsed(place), self.visit(node.value))
        )

    def visit_Match(self, node: ast.Match) -> ast.AST:
        patterns = [part for case in node.cases for part in ast.walk(case.pattern)]
        node.subject = hook(hooks.subject, self.visit(node.subject))
        if any(isinstance(part, ast.MatchSingleton | ast.MatchClass) for part in patterns):
            node.subject = hook(surrender, node.subject, "match")
        for case in node.cases:
            case.guard, case.body = case.guard and self._test(case.guard), self._block(case.body)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        pure = _is_pure(node.body, node.orelse)
        test, body, orelse = self._test(node.test), self.visit(node.body), self.visit(node.orelse)
        if pure and not isinstance(test, ast.BoolOp):
            return hook(choose, test, _lambda(body), _lambda(orelse))
        return ast.IfExp(test, body, orelse)

    def visit_If(self, node: ast.If) -> Any:
        """An `if` that only sets or appends one value becomes data, and is no fork."""
        if len(node.body) == len(node.orelse) == 1 and (same := _one_statement(node)):
            return self.visit(ast.copy_location(same, node))
        simple = len(node.body) == 1 and not node.orelse and not isinstance(node.test, ast.BoolOp)
        shortcut = self._shortcut(node.body[0]) if simple else None
        test = self._test(node.test)
        fork = ast.If(
            load(_TEST) if shortcut else test, self._block(node.body), self._block(node.orelse)
        )
        if shortcut is None:
            return fork
        shortcut.orelse = [fork]
        return [_assign(_TEST, test), shortcut]

    def _shortcut(self, statement: ast.stmt) -> ast.If | None:
        def lazily(node: ast.expr) -> ast.Lambda:
            return _lambda(self.visit(_reparsed(node)))

        if appends := _appends(statement):
            method, value = appends
            done = hook(appended, load(_TEST), lazily(method.value), method.attr, lazily(value))
            return ast.If(done, [ast.Pass()], [])
        match statement:
            case ast.Assign([place], value):
                pass
            case ast.AugAssign(place, op, change):
                value = ast.copy_location(ast.BinOp(place, op, change), statement)
            case _:
                return None
        if isinstance(place, ast.Tuple | ast.List) or not _is_pure(place, value):
            return None
        both = hook(merged, load(_TEST), lazily(value), lazily(place))
        kept = ast.NamedExpr(ast.Name(_MERGED, ast.Store()), both)
        store: Any = _reparsed(place)
        store.ctx = ast.Store()
        found = ast.Compare(kept, [ast.IsNot()], [ast.Constant(None)])
        return ast.If(found, [ast.Assign([self.visit(store)], load(_MERGED))], [])


def _one_statement(node: ast.If) -> ast.stmt | None:
    """Turns `if t: x = a` `else: x = b` into `x = a if t else b`, and likewise `append`."""

    def either(one: ast.expr, other: ast.expr) -> ast.expr:
        return ast.copy_location(ast.IfExp(node.test, one, other), node)

    match node.body[0], node.orelse[0]:
        case ast.Assign([place], one), ast.Assign([again], other):
            if ast.dump(place) == ast.dump(again):
                return ast.Assign([place], either(one, other))
    first, second = _appends(node.body[0]), _appends(node.orelse[0])
    if first and second and _is_pure(node.test) and ast.dump(first[0]) == ast.dump(second[0]):
        return ast.Expr(
            ast.copy_location(ast.Call(first[0], [either(first[1], second[1])], []), node)
        )
    return None
