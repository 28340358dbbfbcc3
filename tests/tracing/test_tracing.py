"""Tracing changes nothing, and the solver agrees with brute force."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
import tracing_check
import z3

from qecwitness.pipelines.concolic import solving
from qecwitness.pipelines.concolic.formula import Candidates, Evaluation, Formula
from qecwitness.pipelines.concolic.solving import Solver

ATOMS = 7


def test_traced_runs_compute_and_predict_what_real_runs_do():
    done = subprocess.run([sys.executable, tracing_check.__file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout.splitlines()[-1])
    assert report["wrong"] == []
    idioms = {"word_replaced", "word_masked", "word_rows", "word_found", "bits_compress"}
    assert idioms.union(["bits_fullest_row"]).isdisjoint(report["lost"])
    assert report["compared"] > 300
    assert report["predicted"] > 100


def formula_of(atoms, gates, keys=()):
    empty = {name: [] for name in ("guards", "objectives")}
    return Formula(atoms, {"gates": gates, "keys": keys, **empty})


def random_query(rng):
    def parity(terms):
        return tuple(sorted(rng.choice(terms, rng.integers(1, 4), replace=False).tolist()))

    gates = []
    for kind in rng.choice(["and", "row", "at least", "equal"], 4):
        bits = [parity(1 + ATOMS + len(gates)) for _ in range(3)]
        definition = {"and": [bits], "row": [len(gates) % 2, [int(rng.integers(3))]]}
        gates.append([kind, *definition.get(kind, [bits, [1, 2, 2], int(rng.integers(1, 5))])])
    goal = [parity(1 + ATOMS), parity(1 + ATOMS), (ATOMS + int(rng.integers(1, 5)),)]
    return formula_of(ATOMS, gates, [[parity(1 + ATOMS) for _ in range(n)] for n in (3, 4)]), goal


@pytest.mark.parametrize("rows_as_counts", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_algebra_z3_and_the_export_agree_with_enumeration(seed, rows_as_counts, monkeypatch):
    if rows_as_counts:
        monkeypatch.setattr(solving, "_WIDEST_PLAIN_ROW", 0)
    formula, goal = random_query(np.random.default_rng(seed))
    legal = [f for w in range(3) for f in itertools.combinations(range(ATOMS), w)]
    values = Evaluation(formula, Candidates(ATOMS, legal))
    solutions = {f for at, f in enumerate(legal) if all(values(bit) >> at & 1 for bit in goal)}
    solver = Solver(formula, 2)
    solver.by_z3(goal[:1])  # An earlier query must leave nothing behind.
    for answer in filter(None, [solver.by_algebra(goal), solver.by_z3(goal)]):
        assert answer.status == ("satisfied" if solutions else "unsatisfiable")
        assert not solutions or answer.fault in solutions
    exported = z3.Solver()
    exported.from_string(solver.smtlib(goal))
    assert (exported.check() == z3.sat) == bool(solutions)


def test_a_query_that_runs_out_of_work_is_not_called_unsatisfiable(monkeypatch):
    monkeypatch.setattr(solving, "_MOST_WORK", 1)
    bits = [(atom, atom + 1) for atom in range(1, 60)]
    formula = formula_of(60, [["equal", bits, [1] * 59, 30]])
    assert Solver(formula, 20).by_z3([(61,)]).status == "timed out"
