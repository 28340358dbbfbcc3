"""Finds a legal fault that makes some bits true: by GF(2) elimination if it can, else with Z3."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from qecwitness.model import gf2
from qecwitness.model.faults import Fault
from qecwitness.pipelines.concolic.formula import Candidates, Evaluation, Formula, Parity

# Z3's own count of work, so that answers do not depend on the machine. About half a second.
_MOST_WORK = 1_000_000
_MOST_MILLISECONDS = 1000  # For whatever Z3 does without counting it.
_MOST_DEFINED_TERMS = 150_000  # Neither limit above covers writing and parsing a query.
_MOST_FREE_TRIED = 64  # Each takes a pass over all equations.
_MOST_MARKERS = 4  # Each takes an elimination, and any one word usually shows the bug.
_FEWEST_MARKER_ONES = 4  # Candidates that are evaluated meet one with fewer.
_WIDEST_PLAIN_ROW = 24  # Narrower rows are small as they are, and spare Z3 a count.


class Solution(NamedTuple):
    status: Literal["satisfied", "unsatisfiable", "timed out"]
    by: Literal["evaluation", "GF(2)", "Z3"]
    fault: Fault | None = None


class Solver:
    """Answers queries on one formula. Each sees only the atoms and gates that it depends on."""

    def __init__(self, formula: Formula, promise: int) -> None:
        self._formula, self._promise = formula, promise
        self._z3: Any = None
        self._defined: set[int] = set()

    def by_algebra(self, goal: Sequence[Parity]) -> Solution | None:
        """Solves the linear part of the goal. None if that does not settle it."""
        equations, linear = self._equations(goal)
        echelon, used = gf2.Echelon(first_pivot=1), 0
        for row in map(gf2.mask_of, equations):
            used |= row
            if echelon.add(row ^ 1):
                return Solution("unsatisfiable", "GF(2)")
        free = [term for term in gf2.ones(used & ~1) if term not in echelon.rows]
        fault = _light_solution(echelon, free)
        if len(fault) <= self._promise and (linear or self._satisfies(fault, goal)):
            return Solution("satisfied", "GF(2)", fault)
        if linear and len(free) <= 1:  # Then every solution was tried.
            return Solution("unsatisfiable", "GF(2)")
        return None

    def by_markers(self, goal: Sequence[Parity]) -> Solution | None:
        """Assumes in turn each wide equality that the goal depends on, which leaves algebra.

        A marker that is tested without a branch, as in a masked store, lies deep in the goal.
        """
        gates = (term for term in self._slice(goal) or () if term > self._formula.atoms)
        markers = (term for term in gates if self._is_marker(term))
        for term in itertools.islice(markers, _MOST_MARKERS):
            answer = self.by_algebra([*goal, (term,)])
            if answer and answer.fault is not None:
                return answer
        return None

    def _is_marker(self, term: int) -> bool:
        if term > self._formula.atoms + len(self._formula.gates):
            return False
        if self._formula.gate(term)[0] != "and":
            return False
        equations, linear = self._equations([(term,)])
        ones = sum(bit[:1] != (0,) for bit in equations)
        return linear and ones >= _FEWEST_MARKER_ONES

    def by_z3(self, goal: Sequence[Parity]) -> Solution:
        import z3  # A quarter of a second, which most searches never need to spend.

        if (terms := self._slice(goal)) is None:
            return Solution("timed out", "Z3")
        if self._z3 is None:
            self._z3 = z3.SolverFor("QF_FD", ctx=z3.Context())
            self._z3.set(rlimit=_MOST_WORK, timeout=_MOST_MILLISECONDS, ctrl_c=False)
        solver, new = self._z3, [term for term in terms if term not in self._defined]
        solver.from_string("\n".join(self._definitions(new)))
        self._defined.update(terms)
        solver.push()
        try:
            solver.from_string("\n".join(self._assertions(goal, terms)))
            status = solver.check()
            if status != z3.sat:
                return Solution("unsatisfiable" if status == z3.unsat else "timed out", "Z3")
            model = solver.model()
            true = {name.name() for name in model.decls() if z3.is_true(model[name])}
        finally:
            solver.pop()
        atoms = (term for term in terms if term <= self._formula.atoms)
        return Solution("satisfied", "Z3", tuple(t - 1 for t in atoms if self._name(t) in true))

    def smtlib(self, goal: Sequence[Parity]) -> str | None:
        """The query in standard SMT-LIB 2, where `a3` is atom 3. None if it is too large."""
        if (terms := self._slice(goal)) is None:
            return None
        lines = self._definitions(terms, standard=True)
        lines += self._assertions(goal, terms, standard=True)
        return "\n".join(["(set-logic QF_LIA)", *lines, "(check-sat)", ""])

    def _satisfies(self, fault: Fault, goal: Sequence[Parity]) -> bool:
        return all(map(Evaluation(self._formula, Candidates(self._formula.atoms, [fault])), goal))

    def _equations(self, goal: Sequence[Parity]) -> tuple[list[Parity], bool]:
        """The parities of atoms that the goal needs to be true, and whether they are all of it."""
        formula, waiting = self._formula, list(goal)
        equations, seen, linear = [], set(goal), True
        while waiting:
            bit = waiting.pop()
            if not bit or bit[-1] <= formula.atoms:
                equations.append(bit)
            elif len(bit) == 1 and formula.gate(bit[0])[0] in ("and", "row"):
                parts = [part for part in formula.inputs(bit[0]) if part not in seen]
                waiting += parts
                seen.update(parts)
            else:
                linear = False
        return equations, linear

    def _slice(self, goal: Sequence[Parity]) -> list[int] | None:
        """The atoms and gates that the goal depends on. None if they are too many."""
        waiting, found, size = {term for bit in goal for term in bit}, set(), 0
        while waiting:
            found.add(term := waiting.pop())
            if term > self._formula.atoms:
                terms = [part for bit in self._gate(term)[1] for part in bit]
                waiting.update(part for part in terms if part not in found)
                if (size := size + len(terms)) > _MOST_DEFINED_TERMS:
                    return None
        return sorted(found - {0})

    def _assertions(
        self, goal: Sequence[Parity], terms: list[int], *, standard: bool = False
    ) -> list[str]:
        lines = [f"(assert {self._text(bit)})" for bit in goal]
        atoms = [self._name(term) for term in terms if term <= self._formula.atoms]
        if len(atoms) > self._promise:
            lines.append(
                f"(assert {_count('<=', atoms, [1] * len(atoms), self._promise, standard)})"
            )
        return lines

    def _gate(self, term: int) -> tuple[str, list[Parity], list[Any]]:
        """A row of a wide table becomes: its few ones hold, and the key has that many ones.

        Rows share those counts, so a table costs its size and not its size times its width. They
        are numbered after the formula's own gates: by their number of ones, then by key.
        """
        formula = self._formula
        first_count = formula.atoms + len(formula.gates) + 1
        if term >= first_count:
            ones, key = divmod(term - first_count, len(formula.keys))
            return "equal", formula.keys[key], [[1] * len(formula.keys[key]), ones]
        kind, key, *rest = formula.gate(term)
        if kind != "row" or len(formula.keys[key]) <= _WIDEST_PLAIN_ROW:
            return kind, formula.inputs(term), rest
        count = first_count + len(rest[0]) * len(formula.keys) + key
        return "and", [(count,), *(formula.keys[key][place] for place in rest[0])], []

    def _definitions(self, terms: list[int], *, standard: bool = False) -> list[str]:
        lines = [f"(declare-const {self._name(term)} Bool)" for term in terms]
        for term in terms:
            if term > self._formula.atoms:
                kind, bits, rest = self._gate(term)
                inputs = list(map(self._text, bits))
                meaning = f"(and true true {' '.join(inputs)})"
                if kind in ("equal", "at least"):
                    meaning = _count(
                        "=" if kind == "equal" else ">=", inputs, rest[0], rest[1], standard
                    )
                lines.append(f"(assert (= {self._name(term)} {meaning}))")
        return lines

    def _name(self, term: int) -> str:
        return f"a{term - 1}" if term <= self._formula.atoms else f"g{term}"

    def _text(self, bit: Parity) -> str:
        names = [self._name(term) for term in bit if term] or ["false"]
        text = names[0] if len(names) == 1 else f"(xor {' '.join(names)})"
        return f"(not {text})" if 0 in bit[:1] else text


def _count(
    relation: str, bits: list[str], weights: Iterable[int], bound: int, standard: bool
) -> str:
    """Z3 is much faster on its own pseudo-Boolean constraints than on sums of integers."""
    if standard:
        terms = " ".join(
            f"(ite {bit} {weight} 0)" for bit, weight in zip(bits, weights, strict=True)
        )
        return f"({relation} (+ 0 {terms}) {bound})"
    name = {"<=": "pble", ">=": "pbge", "=": "pbeq"}[relation]
    return f"((_ {name} {bound} {' '.join(map(str, weights))}) {' '.join(bits)})"


def _light_solution(echelon: gf2.Echelon, free: list[int]) -> Fault:
    """A solution, made lighter by the homogeneous solutions of the first free atoms."""
    best = echelon.complete(1)
    for term in free[:_MOST_FREE_TRIED]:
        best = min(best, best ^ echelon.complete(1 << term), key=int.bit_count)
    return tuple(gf2.ones(best >> 1))
