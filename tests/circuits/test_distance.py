import itertools
import json
import math
from functools import reduce
from operator import xor

import pytest
import stim
from hypothesis import given, settings
from hypothesis import strategies as st
from models import cli, memory, merged_errors, small_models

import qecwitness as qw
from qecwitness.model.faults import stack_faults
from qecwitness.model.target import Target
from qecwitness.reference.distance import find_distance
from qecwitness.reference.enumeration import Enumeration
from qecwitness.reference.folding import fold


@st.composite
def sparse_models(draw):
    widest = draw(st.sampled_from([2, 3, 5]))
    error = st.tuples(st.sets(st.integers(0, 8), min_size=1, max_size=widest), st.integers(0, 5))
    lines = [
        "error(0.01) " + " ".join(f"D{d}" for d in ds) + f" L{o}" * (o < 2)
        for ds, o in draw(st.lists(error, min_size=6, max_size=13, unique_by=lambda e: str(e[0])))
    ]
    return stim.DetectorErrorModel("\n".join([*lines, "logical_observable L1"]))


def true_distance(dem):
    errors = list(merged_errors(dem))
    for weight in range(1, len(errors) + 1):
        for chosen in itertools.combinations(errors, weight):
            detectors, observables = (reduce(xor, side) for side in zip(*chosen, strict=True))
            if observables and not detectors:
                return weight
    return math.inf


@settings(max_examples=300)
@given(sparse_models() | small_models(probabilities=(0.1,)))
def test_distance_matches_brute_force(dem):
    model, expected = Target("model", dem).model, true_distance(dem)
    found = find_distance(model, steps=1e6)
    assert found.exact
    assert found.upper_bound == expected
    if found.logical:
        assert not model.syndromes(stack_faults([found.logical])).any()
        assert model.flips(stack_faults([found.logical])).any()
        enumeration = Enumeration(model, lambda faults: None)
        exists = [any(map(len, enumeration.logicals(w))) for w in range(1, expected + 1)]
        assert exists == [*[False] * (expected - 1), True]


@pytest.mark.parametrize("distance", [2, 3, 4, 7])
@pytest.mark.parametrize(
    "task",
    ["repetition_code:memory", "surface_code:rotated_memory_x", "surface_code:unrotated_memory_z"],
)
def test_distance_agrees_with_stim(task, distance):
    circuit = memory(task, distance)
    audit = qw.distance(circuit)
    assert (audit.distance, audit.exact) == (len(circuit.shortest_graphlike_error()), True)
    assert all(audit.where)


def test_hyperedges_count(tmp_path):
    memory("color_code:memory_xyz", 5).to_file(tmp_path / "colour.stim")
    done = cli("distance", "colour.stim", "--expect", 5, "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["distance"], report["exact"]) == (1, 3, True)
    assert len(report["fault"]) == 3
    assert cli("distance", "colour.stim", "--expect", 3, cwd=tmp_path).returncode == 0


@given(sparse_models())
def test_folding_never_raises_the_distance(dem):
    folded = fold(Target("model", dem).model).model
    lines = [f"error(0.1) {folded.atom(atom)}" for atom in range(folded.num_atoms)]
    assert true_distance(stim.DetectorErrorModel("\n".join(lines))) <= true_distance(dem)


def test_bounds_are_not_called_exact():
    model = Target("model", memory("color_code:memory_xyz", 9, 2).detector_error_model()).model
    found = find_distance(model, steps=100)
    assert not found.exact
    assert found.lower_bound <= 5 <= found.upper_bound


def test_dead_and_missing_detectors_and_undetectable_faults():
    audit = qw.distance(
        stim.Circuit("""
            X_ERROR(0.1) 0 1
            M 0 1 2 3
            DETECTOR rec[-3]
            DETECTOR rec[-2]
            OBSERVABLE_INCLUDE(0) rec[-4]
        """)
    )
    assert audit.distance == 1
    assert [atom["where"][:2] for atom in audit.undetectable] == ["X0"]
    assert audit.silent_detectors == [1]
    assert audit.missing_detectors == [[3]]
