"""Syntax with which rewritten code reaches our functions."""

import ast
import builtins
from collections.abc import Callable
from typing import Any


def hook(function: Callable[..., Any], *arguments: Any) -> ast.Call:
    """A call. Each argument is syntax, a function or a constant."""
    return ast.Call(_expression(function), list(map(_expression, arguments)), [])


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _expression(value: Any) -> ast.expr:
    """A function becomes a built-in name, which the code of every module can see."""
    if callable(value):
        setattr(builtins, name := f"__qecwitness_{value.__name__}_hook__", value)
        return load(name)
    return value if isinstance(value, ast.expr) else ast.Constant(value)
