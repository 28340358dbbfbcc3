"""The binary operators that tracing follows. Each goes by its name in the `operator` module."""

import ast
import operator

_SYNTAX_AND_UFUNC = {
    "add": (ast.Add, "add"),
    "sub": (ast.Sub, "subtract"),
    "mul": (ast.Mult, "multiply"),
    "matmul": (ast.MatMult, "matmul"),
    "truediv": (ast.Div, "divide"),
    "floordiv": (ast.FloorDiv, "floor_divide"),
    "mod": (ast.Mod, "remainder"),
    "pow": (ast.Pow, "power"),
    "lshift": (ast.LShift, "left_shift"),
    "rshift": (ast.RShift, "right_shift"),
    "and": (ast.BitAnd, "bitwise_and"),
    "or": (ast.BitOr, "bitwise_or"),
    "xor": (ast.BitXor, "bitwise_xor"),
    "eq": (ast.Eq, "equal"),
    "ne": (ast.NotEq, "not_equal"),
    "lt": (ast.Lt, "less"),
    "le": (ast.LtE, "less_equal"),
    "gt": (ast.Gt, "greater"),
    "ge": (ast.GtE, "greater_equal"),
}
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
OPERATORS = {name: getattr(operator, f"__{name}__") for name in _SYNTAX_AND_UFUNC}
BY_SYNTAX = {syntax: name for name, (syntax, _) in _SYNTAX_AND_UFUNC.items()}
BY_UFUNC = {ufunc: name for name, (_, ufunc) in _SYNTAX_AND_UFUNC.items()} | {"fmod": "mod"}
