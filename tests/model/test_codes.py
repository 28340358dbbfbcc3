"""Codes and families, against Stim's Pauli algebra and brute force."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
import stim
from hypothesis import given
from hypothesis import strategies as st

import qecwitness as qw
from qecwitness.model import gf2
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.reference.distance import find_distance

HAMMING = [[0, 0, 0, 1, 1, 1, 1], [0, 1, 1, 0, 0, 1, 1], [1, 0, 1, 0, 1, 0, 1]]
F = qw.families


def assert_logicals_are_paired(code):
    logicals = code.logical_x + code.logical_z
    assert all(check.commutes(logical) for check in code.checks for logical in logicals)
    for (i, a), (j, b) in itertools.combinations(enumerate(logicals), 2):
        assert a.commutes(b) == (j - i != code.num_logicals)


@pytest.mark.parametrize(
    ("code", "parameters"),
    [
        (F.rotated_surface(4), (16, 1, 4)),
        (F.rotated_surface(5), (25, 1, 5)),
        (F.toric(3), (18, 2, 3)),
        (F.colour(5), (19, 1, 5)),
        (F.hypergraph_product(HAMMING), (58, 16, 3)),
        (F.bivariate_bicycle(), (72, 12, 6)),
        (F.steane(), (7, 1, 3)),
        (F.shor(), (9, 1, 3)),
        (F.five_qubit(), (5, 1, 3)),
        (F.repetition(6), (6, 1, 1)),
    ],
)
def test_families_have_their_published_parameters(code, parameters):
    distance = find_distance(FaultSpace.of(qw.Pipeline(code)).data_model)
    assert (code.num_qubits, code.num_logicals, distance.upper_bound) == parameters
    assert_logicals_are_paired(code)


@pytest.mark.parametrize("seed", range(10))
def test_random_signed_codes_with_a_redundant_check(seed):
    rng, circuit = np.random.default_rng(seed), stim.Circuit("I 5")
    for gate in rng.choice(["H", "S", "X", "CX"], 80):
        circuit.append(gate, rng.permutation(6)[: 1 + (gate == "CX")].tolist())
    checks = [circuit.to_tableau().z_output(qubit) for qubit in range(2 + seed % 4)]
    code = qw.Code([*checks, checks[0] * checks[1]])
    assert code.checks[:-1] == checks
    assert code.num_logicals == 6 - len(checks)
    assert_logicals_are_paired(code)
    error = stim.PauliString("XIYZII")
    violated = tuple(not check.commutes(error) for check in code.checks)
    assert code.syndrome([("X", 0), ("Y", 2), ("Z", 3)]) == violated
    with pytest.raises(qw.InputError, match="multiply to -1"):
        qw.Code([*checks, -checks[0] * checks[1]])


@pytest.mark.parametrize("form", [list, np.array, sp.csr_matrix, sp.coo_array])
def test_check_matrices_in_any_form(form):
    assert qw.Code.css(form(HAMMING), form(HAMMING)).checks == F.steane().checks


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: qw.Code(["Z0*Z1", "X1*X2"]), r"0 \(Z0\*Z1\) and check 1 \(X1\*X2\) anticommute"),
        (lambda: qw.Code("ZZI"), "not a list"),
        (lambda: qw.Code(["Z0 Z1"]), "Check 0"),
        (lambda: qw.Code(["iZZ"]), "imaginary"),
        (lambda: qw.Code([]), "no checks"),
        (lambda: qw.Code.css([[1, 2]]), "0s and 1s"),
        (lambda: qw.Code.css([[1, 1]], [[1, 1, 1]]), "columns"),
        (lambda: F.colour(4), "even"),
        (lambda: F.toric(1000), "limit"),
        (lambda: qw.Pipeline(F.steane(), errors="W"), "errors="),
        (lambda: qw.Pipeline(F.steane(), sites=[7]), "0 to 6"),
        (lambda: qw.Pipeline(F.steane(), max_weight=-1), "max_weight="),
        (lambda: qw.Pipeline(F.steane(), decode={}), "not a function"),
        (lambda: qw.Pipeline(F.steane(), recover=lambda q: None), r"recover\(q, decision\)"),
        (lambda: qw.Pipeline(F.steane(), rounds=3, last_round="noisy"), "vote"),
    ],
)
def test_wrong_definitions_name_their_cause(define, message):
    with pytest.raises(qw.InputError, match=message):
        define()


@given(st.lists(st.integers(0, 127), max_size=8))
def test_elimination_solves_exactly_the_solvable_systems(rows):
    def solves(vector):
        return not any((row & vector).bit_count() & 1 for row in rows)

    echelon = gf2.Echelon(first_pivot=1)
    consistent = not any([echelon.add(row) for row in rows])  # noqa: C419
    assert consistent == any(map(solves, range(1, 128, 2)))
    assert not consistent or solves(echelon.complete(1))
