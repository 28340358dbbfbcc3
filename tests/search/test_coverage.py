"""Coverage against sets that are built one fault at a time."""

import itertools
from collections import Counter

import numpy as np
import pytest
import stim

import qecwitness as qw
from qecwitness.model.faults import stack_faults
from qecwitness.model.target import load_target
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.strategies import Conditions
from qecwitness.search.coverage import Coverage

CIRCUIT = stim.Circuit.generated(
    "repetition_code:memory", distance=5, rounds=2, after_clifford_depolarization=0.01
)


def model_of(code):
    return FaultSpace.of(qw.Pipeline(code, "X")).model


def obligations(model, faults):
    layers = {name: set() for name in ("outcome", "condition", "syndrome", "link")}
    for fault in faults:
        counts = Counter(check for atom in fault for check in model.atom(atom).detectors)
        flips = model.flips(stack_faults([fault])).tobytes()
        layers["outcome"] |= {(c, counts[c] % 2) for c in range(model.num_detectors)}
        layers["condition"] |= {(c, counts[c]) for c in range(model.num_detectors)}
        layers["syndrome"].add(frozenset(c for c in counts if counts[c] % 2))
        layers["link"] |= {(condition, flips) for condition in counts.items()}
    return {
        "measurement outcome": len(layers["outcome"]),
        "stabilizer condition": len(layers["condition"]),
        "pair mask": sum(count == 2 for _, count in layers["condition"]),
        "syndrome to decision": len(layers["syndrome"]),
        "condition to decision": len(layers["link"]),
    }


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("model", "weight"), [(load_target(CIRCUIT).model, 2), (model_of(qw.families.repetition(8)), 3)]
)
def test_layers_match_brute_force(model, weight, seed):
    legal = [
        f for w in range(weight + 1) for f in itertools.combinations(range(model.num_atoms), w)
    ]
    rng, coverage, replayed = np.random.default_rng(seed), Coverage(model, weight), []
    reachable = obligations(model, legal)
    for size in (1, 3, 10, 60):
        batch = [legal[index] for index in rng.integers(len(legal), size=size)]
        faults = rng.permuted(stack_faults([*batch, range(weight + 1)]), axis=1)
        coverage.add(faults, model.flips(faults))
        replayed += batch
        summary = coverage.summary()
        for layer, covered in obligations(model, replayed).items():
            assert summary[layer] == (covered, reachable[layer]), layer


def test_a_wrong_decision_earns_no_transition_to_the_right_one():
    model = model_of(qw.families.repetition(3))
    coverage, faults = Coverage(model, 1, corrections=True), stack_faults([(), (0,), (1,), (2,)])
    coverage.add(faults, model.flips(faults) ^ 1)
    assert coverage.summary()["syndrome to decision"] == (4, 4)
    assert coverage.summary()["decision to recovery"] == (0, 4)


def test_a_correction_counts_by_its_part_on_each_check():
    model = model_of(qw.families.repetition(7))
    coverage, faults = Coverage(model, 2, corrections=True), stack_faults([(2, 3), (2, 5)])
    coverage.add(faults, model.flips(faults))
    # Each of 6 checks can see its left qubit, its right one, or both. Check 1 sees qubit 2 twice.
    assert coverage.summary()["condition to decision"] == (6, 18)


def test_each_aimed_pair_meets_a_new_pair_mask():
    model = model_of(qw.families.repetition(100))
    coverage = Coverage(model, 2)
    aimed = Conditions(model, 2).propose(1000, np.random.default_rng(0))
    coverage.add(aimed[:49], None)
    assert coverage.summary()["pair mask"] == (49, 99)
    coverage.add(aimed, None)
    assert len(aimed) == 99
    assert coverage.summary()["stabilizer condition"] == (297, 297)
