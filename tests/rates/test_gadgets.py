"""A gadget's rate against Stim's own sampling, and its leading term against a count by hand."""

import json

import numpy as np
import pytest
import stim

import qecwitness as qw
from qecwitness.files import to_json

CAT = qw.Code(["Z0*Z1", "Z1*Z2", "Z2*Z3"])
GATES = [(0, 1), (1, 2), (2, 3), (0, 4), (3, 4)]


def cat(q, verify=True):
    q.reset(0, 1, 2, 3, 4)
    q.h(0)
    for gate in GATES:
        q.cx(*gate)
    return not q.measure(4) or not verify


def sampled(p):
    circuit = stim.Circuit(f"X_ERROR({p}) 0 1 2 3 4\nH 0\nDEPOLARIZE1({p}) 0")
    for a, b in GATES:
        circuit += stim.Circuit(f"CX {a} {b}\nDEPOLARIZE2({p}) {a} {b}")
    circuit += stim.Circuit(f"M({p}) 4\nM 0 1 2 3")
    shots = circuit.compile_sampler(seed=0).sample(4_000_000)
    kept = shots[~shots[:, 0], 1:]
    return np.mean(kept.sum(axis=1) == 2), len(kept) / len(shots)


def test_the_rate_and_the_acceptance_are_those_that_stim_samples():
    gadget = qw.Gadget(CAT, cat, prepares=["XXXX"])
    results = qw.compare(gadget, noise=0.01, scales=[1, 3], rel_error=0.03, workers=1)
    assert json.loads(to_json(results))["rates"][0]["converged"] is True
    for found in results.rates:
        rate, kept = sampled(found.noise)
        assert found.converged and found.leading_order == 2
        assert found.rate == pytest.approx(rate, rel=0.1)
        assert found.kept == pytest.approx(kept, rel=0.01)
    assert sampled(found.pseudo_threshold)[0] == pytest.approx(found.pseudo_threshold, rel=0.15)
    assert json.loads(to_json(results))["rates"][0]["kept"] == results.rates[0].kept


def test_an_unverified_cat_fails_at_first_order():
    found = qw.rate(qw.Gadget(CAT, lambda q: cat(q, False), prepares=["XXXX"]), workers=1)
    # X2*X3 comes of a flipped reset of qubit 2, and of 4 of the 15 faults of each of CX 1 2 and
    # CX 2 3. No other single fault leaves two qubits wrong.
    assert found.leading_order == 1 and "`test` has a finding" in found.notes[0]
    assert found.leading_coefficient == pytest.approx(1 + 8 / 15, rel=0.25)


def test_a_gadget_that_raises_has_a_finding_and_no_rate():
    found = qw.rate(qw.Gadget(CAT, lambda q: cat(q) or 1 / 0, prepares=["XXXX"]), workers=1)
    assert found.rate is None and found.findings[0].kind == "unhandled"
