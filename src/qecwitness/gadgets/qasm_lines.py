"""Reads OpenQASM with Qiskit, which drops line numbers, so a marker gate carries each one."""

import io
import re
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from qiskit import QuantumCircuit, qasm2
from qiskit.exceptions import QiskitError

from qecwitness.errors import InputError
from qecwitness.files import read_text_file

MARKER = "qecwitness_line"
"""The register of the markers. Each is a U gate whose first angle is the next statement's line."""

_STATEMENT = re.compile(r"\s*((\w*)[^;{]*(?:;|\{[^}]*\}))")
_DECLARATIONS = {"OPENQASM", "include", "qreg", "creg", "gate", "opaque", ""}


def read_qasm(path: Path) -> QuantumCircuit:
    text = read_text_file(path)
    bare = re.sub(r"//.*", "", text)
    if not bare.strip():
        raise InputError(f"{path} is empty. Give an OpenQASM circuit.")
    is_2 = re.match(r"\s*OPENQASM\s+2", bare)
    try:
        return _read_2(bare, path) if is_2 else _read_3(text)
    except (QiskitError, ValueError, RecursionError) as error:
        why = " ".join(str(getattr(error, "message", error)).replace("<input>:", "line ").split())
        raise InputError(f"Qiskit cannot read {path}: {why[:300].rstrip('.')}.") from None


def _read_2(text: str, path: Path) -> QuantumCircuit:
    """Each marker goes on its statement's own line, so Qiskit's errors name the right one."""
    line, counted = 1, 0

    def mark(found: re.Match[str]) -> str:
        nonlocal line, counted
        line, counted = line + text.count("\n", counted, found.start(1)), found.start(1)
        marker = f"U({line},0,0) {MARKER}[0];" * (found[2] not in _DECLARATIONS)
        after = f"qreg {MARKER}[1];" * (found[2] == "OPENQASM")
        return text[found.start() : found.start(1)] + marker + found[1] + after

    return qasm2.loads(
        _STATEMENT.sub(mark, text),
        include_path=[path.parent],
        custom_instructions=[
            gate  # Qiskit writes these without defining them
            for gate in qasm2.LEGACY_CUSTOM_INSTRUCTIONS
            if not re.search(rf"\b(gate|opaque)\s+{gate.name}\b", text)
        ],
    )


def _read_3(text: str) -> QuantumCircuit:
    import openqasm3
    import qiskit_qasm3_import
    from openqasm3 import ast

    def marked(statements: list[Any]) -> list[Any]:
        every = []
        for statement in statements:
            for block in ("block", "if_block", "else_block"):
                if hasattr(statement, block):
                    setattr(statement, block, marked(getattr(statement, block)))
            angles = [ast.IntegerLiteral(n) for n in (statement.span.start_line, 0, 0)]
            every += [ast.QuantumGate([], ast.Identifier("U"), angles, [name]), statement]
        return every

    name, complaints = ast.Identifier(MARKER), io.StringIO()
    try:
        with redirect_stderr(complaints):  # where the parser says what is wrong
            program = openqasm3.parse(text)
        declaration = ast.QubitDeclaration(name, None)
        declaration.size, name = (
            ast.IntegerLiteral(1),
            ast.IndexedIdentifier(name, [[ast.IntegerLiteral(0)]]),
        )
        program.statements = [declaration, *marked(program.statements)]
        return qiskit_qasm3_import.convert(program)
    except (openqasm3.parser.QASM3ParsingError, qiskit_qasm3_import.ConversionError) as error:
        raise ValueError(complaints.getvalue() or error) from None
