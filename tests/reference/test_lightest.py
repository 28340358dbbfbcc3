"""Every reduction of the distance search, against a brute force that shares no code with it.

An error is a pair of integers here: its detectors and its observables, as bits.
"""

import itertools
import math
import random
from collections import defaultdict

import numpy as np
import pytest
import stim

from qecwitness.model.target import Target
from qecwitness.reference import enumeration, folding
from qecwitness.reference.distance import Budget, find_distance
from qecwitness.reference.lightest import count_lightest
from qecwitness.reference.sector import project
from qecwitness.reference.symmetry import find_symmetries, is_symmetry, orbits


def bits(mask):
    return [k for k in range(mask.bit_length()) if mask >> k & 1]


def model_of(errors):
    lines = (
        " ".join(["error(0.01)", *(f"D{d}" for d in bits(ds)), *(f"L{o}" for o in bits(os))])
        for ds, os in dict.fromkeys(errors)
        if ds or os
    )
    dem = stim.DetectorErrorModel("\n".join([*lines, "logical_observable L1"]))
    return Target("model", dem).model


def brute_force(model, most=8):
    """The lightest logicals, from all pairs of halves with one syndrome and two classes."""
    atoms = [model.atom(a) for a in range(model.num_atoms)]
    errors = [[sum(1 << k for k in side) for side in atom] for atom in atoms]
    halves = [{0: {0: [()]}}]
    for weight in range(1, most + 1):
        if weight % 2:
            halves.append(defaultdict(lambda: defaultdict(list)))
            for fault in itertools.combinations(range(len(errors)), len(halves) - 1):
                lit = flips = 0
                for atom in fault:
                    lit, flips = lit ^ errors[atom][0], flips ^ errors[atom][1]
                halves[-1][lit][flips].append(fault)
        found = {
            frozenset(one + other)
            for lit, classes in halves[weight // 2].items()
            for ours, theirs in itertools.product(classes, halves[-1].get(lit, ()))
            if ours != theirs
            for one, other in itertools.product(classes[ours], halves[-1][lit][theirs])
        }
        if found:
            return found
    return set()


def bicycle(rng, size):
    """One basis of a cyclic bicycle code with a hook, and all its observables: `size` shifts."""

    def shifted(powers, by):
        return sum(1 << (power + by) % size for power in powers)

    while True:
        a, b = rng.sample(range(size), 3), rng.sample(range(size), 3)
        columns = [shifted(side, k) for side in (a, b) for k in range(size)]
        stabilizers = [shifted(b, k) | shifted(a, k) << size for k in range(size)]
        checks = [sum((c >> d & 1) << q for q, c in enumerate(columns)) for d in range(size)]
        logicals = beyond(checks, null_space(stabilizers, 2 * size))
        if logicals:
            break
    flips = [sum((row >> q & 1) << k for k, row in enumerate(logicals)) for q in range(2 * size)]
    qubits = list(zip(columns, flips, strict=True))
    hooks = [(qubits[(b[0] + k) % size], qubits[size + (a[0] + k) % size]) for k in range(size)]
    return qubits + [merged(*pair) for pair in hooks]


def beyond(span, rows):
    """Those rows that are independent of the span and of each other."""
    basis, kept = [], []
    for place, row in enumerate([*span, *rows]):
        left = row
        for other in basis:
            left = min(left, left ^ other)
        if left:
            basis.append(left)
            kept += [row] * (place >= len(span))
    return kept


def null_space(rows, width):
    basis = [1 << k for k in range(width)]
    for row in rows:
        odd = [v for v in basis if (v & row).bit_count() % 2]
        basis = [v for v in basis if v not in odd] + [v ^ odd[0] for v in odd[1:]]
    return basis


def in_time(errors, size, rounds, late):
    """Repeats the errors. `late(index)` gives those detectors that see one a round later."""
    placed = [
        ((ds & ~late(k) | (ds & late(k)) << size) << size * t, os)
        for t in range(rounds)
        for k, (ds, os) in enumerate(errors)
    ]
    wrong = [((1 | 1 << size) << d, 0) for d in range(size * rounds)]
    return placed + wrong


def free(work):
    pass


def check(model, most=8):
    expected = brute_force(model, most)
    weight = len(next(iter(expected))) if expected else None
    search = folding.FoldedEnumeration(model)
    for lighter in range(1, weight or most + 1):
        assert not list(search.logicals(lighter, free))
    if not expected:
        return
    listed = [frozenset(row) for rows in search.logicals(weight, free) for row in rows.tolist()]
    assert (len(listed), set(listed)) == (len(expected), expected)
    found = find_distance(model, steps=1e6)
    assert found.exact
    assert frozenset(found.logical) in expected

    whole = project(model, np.ones(model.num_detectors, bool))
    lightest = count_lightest(model, whole, weight, Budget(math.inf, math.inf))
    assert (lightest.count, lightest.complete) == (len(expected), True)
    holding = [sum(atom in each for each in expected) for atom in range(model.num_atoms)]
    assert lightest.by_atom()[whole.of_atom].tolist() == holding
    some = range(0, model.num_atoms, 3)
    assert lightest.through(whole.of_atom[some]) == sum(not e.isdisjoint(some) for e in expected)


@pytest.fixture
def eager(monkeypatch):
    """Small models get the reductions that otherwise only large ones are worth."""
    monkeypatch.setattr(enumeration, "_SYMMETRY_WORK", 0)
    monkeypatch.setattr(folding, "_WEIGHT_PER_FREE_ATOM", 2)
    monkeypatch.setattr("qecwitness.reference.distance.QUICK_STEPS", 20)


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_and_hypergraphs(seed, eager):
    rng = random.Random(seed)
    widths = [[2], [1, 2, 2, 2, 2], [2, 3], [3, 4, 5]][seed % 4]
    observables = [1, 2, 3, 1 << 30][: 3 + (seed % 5 == 0)] + [0] * 9
    symptoms = (rng.sample(range(16), rng.choice(widths)) for _ in range(22))
    check(model_of((sum(1 << d for d in ds), rng.choice(observables)) for ds in symptoms))


PLANTS = {
    "nothing": lambda errors, rng: errors,
    "short cut": lambda errors, rng: [*errors, merged(*rng.sample(errors, 2))],
    "lost error": lambda errors, rng: rng.sample(errors, len(errors) - 1),
    # The check matrix keeps its symmetry in these two. Only the observables lose it.
    "wrong observable": lambda errors, rng: flipped(errors, rng.randrange(len(errors))),
    "one observable": lambda errors, rng: [(ds, os & 1) for ds, os in errors],
}


def merged(one, other):
    return one[0] ^ other[0], one[1] ^ other[1]


def flipped(errors, place):
    return [(ds, os ^ (k == place)) for k, (ds, os) in enumerate(errors)]


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("seed", range(1, 7))
def test_symmetric_codes_with_a_planted_error(seed, plant, eager):
    rng = random.Random(seed)
    check(model_of(PLANTS[plant](bicycle(rng, [12, 15, 15, 21][seed % 4]), rng)), most=6)


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("seed", range(6))
def test_symmetric_rounds_with_a_planted_error(seed, plant, eager):
    rng, size = random.Random(seed), [9, 15][seed % 2]
    errors = bicycle(rng, size)
    late = [sum(1 << d for d in bits(errors[k * size][0]) if rng.random() < 0.4) for k in range(3)]

    def shifted(index):
        moved = late[index // size] << index % size
        return (moved | moved >> size) & (1 << size) - 1

    check(model_of(PLANTS[plant](in_time(errors, size, 2, shifted), rng)), most=4)


def test_a_symmetry_is_found_and_one_that_moves_an_observable_away_is_refused():
    errors = bicycle(random.Random(2), 15)
    model = model_of(errors)
    generators = find_symmetries(model, free)
    assert len(set(orbits(generators, model.num_atoms).tolist())) <= 3
    detectors = np.roll(np.arange(15), -1)
    atoms = np.concatenate([detectors + 15 * k for k in range(3)])
    assert is_symmetry(model, atoms, detectors)
    assert not is_symmetry(model, atoms, np.arange(15))
    assert not is_symmetry(model_of(flipped(errors, 0)), atoms, detectors)


def test_a_count_too_large_for_floats_is_exact():
    """Three ways from each of 41 layers to the next, and one edge at either end."""
    steps = itertools.product(range(40), range(3), range(3))
    edges = [(1 << 3 * k + a | 8 << 3 * k + b, 0) for k, a, b in steps]
    model = model_of([*edges, (1, 1), (1 << 120, 0)])
    whole = project(model, np.ones(model.num_detectors, bool))
    assert count_lightest(model, whole, 42, Budget(math.inf, math.inf)).count == 3**39


def test_a_count_that_runs_out_says_so():
    model = model_of(bicycle(random.Random(2), 15))
    whole = project(model, np.ones(model.num_detectors, bool))
    weight = find_distance(model).upper_bound
    assert not count_lightest(model, whole, weight, Budget(1, math.inf)).complete
