"""The search and a plain brute force on Stim agree on the fewest faults that break a gadget."""

import math
import os
import random
import runpy

import pytest
import stim
from gadget_brute_force import TooManyCoins, lightest_for_correction, lightest_for_preparation
from models import ROOT

import qecwitness as qw
from qecwitness.gadgets.mutation import GADGET_OPERATORS
from qecwitness.gadgets.survey import Share, Surveyor
from qecwitness.pipelines.handler import place_of
from qecwitness.pipelines.mutation_operators import SourceFile

FLAG = ROOT / "examples" / "gadgets" / "flag.py"
SCALE = int(os.environ.get("AGREEMENT_SCALE", "1"))


def lightest(gadget, t, strict, shares=3):
    surveyor = Surveyor(gadget, strict)
    surveyor.promise = t
    for weight in range(t + 1):
        weights = []
        for share in range(shares):
            sites = Share(share, shares, gadget.code.num_qubits)
            found, complete = surveyor.survey(weight, sites, 0, 100, math.inf, 10)
            assert complete or found
            weights += [len(surveyor.play(fault).struck) for fault in found.values()]
        if weights:
            return min(weights)
    return math.inf


def check_pair(q, pair, ancilla, resets):
    if resets:
        q.reset(ancilla)
    q.cx(pair[0], ancilla, pair[1], ancilla)
    return q.measure(ancilla)


def random_cat(rng, size):
    """Grown by gates or by measured parities, and then checked in one of several styles."""
    links = [(rng.randrange(qubit), qubit) for qubit in range(1, size)]
    fused, resets, style = rng.random() < 0.3, rng.random() < 0.8, rng.randrange(4)
    pairs = [tuple(rng.sample(range(size), 2)) for _ in range(rng.randint(1, 4))]

    def grow(q):
        q.reset(*range(size))
        q.h(0)
        for link in links[: size - 1 - fused]:
            q.cx(*link)
        if fused:
            q.h(size - 1)
            if check_pair(q, links[-1], size, True):
                q.x(size - 1)

    def results(q):
        return (check_pair(q, pair, size + 1, resets) for pair in pairs)

    def run(q):
        grow(q)
        if style == 0:
            return not any(results(q))
        if style == 1:
            return sum(results(q)) == 0
        if any(results(q)):
            if style == 2:
                grow(q)
            else:
                q.x(pairs[0][0])
            return not any(results(q))
        return True

    return run


@pytest.mark.parametrize("seed", range(16 * SCALE))
def test_random_preparations(seed):
    rng = random.Random(seed)
    size, t = rng.choice([(4, 1), (4, 1), (5, 1), (6, 1), (4, 2)])
    code, run = qw.Code([f"Z{i}*Z{i + 1}" for i in range(size - 1)]), random_cat(rng, size)
    gadget, fixed = qw.Gadget(code, run, prepares=["X" * size]), stim.PauliString("X" * size)
    strict = seed % 2 == 1
    expected = lightest_for_preparation(run, [*code.checks, fixed], t, strict)
    assert lightest(gadget, t, strict) == expected


@pytest.mark.parametrize("seed", range(len(GADGET_OPERATORS) * SCALE))
def test_mutants_of_a_good_correction(seed, tmp_path):
    source = SourceFile(str(FLAG), "gadget", {"run": place_of(runpy.run_path(FLAG)["correct"])})
    edit = GADGET_OPERATORS[seed % len(GADGET_OPERATORS)].apply(source, random.Random(seed))
    (tmp_path / "mutant.py").write_bytes(edit.source if edit else source.text)
    gadget = runpy.run_path(tmp_path / "mutant.py")["gadget"]
    strict = (seed + seed // len(GADGET_OPERATORS)) % 2 == 1
    by_budget = (lightest_for_correction(gadget.run, gadget.code, t, strict, 9) for t in (0, 1))
    try:
        expected = next(filter(math.isfinite, by_budget), math.inf)
    except TooManyCoins:
        pytest.skip("too many random results for brute force")
    assert lightest(gadget, 1, strict) == expected
