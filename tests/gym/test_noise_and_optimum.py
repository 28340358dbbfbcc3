from pathlib import Path

import numpy as np
import pytest
import stim
from hypothesis import given
from hypothesis import strategies as st

from qecwitness.errors import InputError
from qecwitness.gym import Sampler, load_level
from qecwitness.model.noise import si1000
from qecwitness.model.target import Target, load_target
from qecwitness.reference.optimal import Optimum, as_indices

PUBLISHED = Path(__file__).parents[3] / "shared" / "circuits"


def test_si1000_applies_each_rule():
    noisy = si1000(stim.Circuit("R 0\nRX 1\nTICK\nCZ 0 1\nTICK\nH 2\nTICK\nM 0"), 0.01)
    assert noisy == stim.Circuit("""
        R 0
        X_ERROR(0.02) 0
        RX 1
        Z_ERROR(0.02) 1
        DEPOLARIZE1(0.001) 2
        DEPOLARIZE1(0.02) 2
        TICK
        CZ 0 1
        DEPOLARIZE2(0.01) 0 1
        DEPOLARIZE1(0.001) 2
        TICK
        H 2
        DEPOLARIZE1(0.001) 2 0 1
        TICK
        M(0.05) 0
        DEPOLARIZE1(0.01) 0
        DEPOLARIZE1(0.001) 1 2
        DEPOLARIZE1(0.02) 1 2
    """)


@pytest.mark.parametrize("text", ["MR 0", "H 0\nM 0", "X_ERROR(0.1) 0", "MPP X0*X1", "M(0.1) 0"])
def test_si1000_refuses_what_it_has_no_rule_for(text):
    with pytest.raises(InputError, match="SI1000"):
        si1000(stim.Circuit(text), 0.001)


@pytest.mark.parametrize(
    ("level", "file"),
    [
        ("L2_target", "surface_z_d3_si1000_p0.001"),
        ("L3_stretch", "surface_z_d5_si1000_p0.001"),
        ("d=3,p=0.002,basis=X", "surface_x_d3_si1000_p0.002"),
    ],
)
def test_levels_have_the_atoms_of_the_published_circuits(level, file):
    if not (path := PUBLISHED / f"{file}.stim").exists():
        pytest.skip("the published circuits are not beside this checkout")
    ours, theirs = (
        {model.atom(index): p for index, p in enumerate(model.probabilities)}
        for model in (load_level(level).target.model, load_target(path).model)
    )
    assert ours == pytest.approx(theirs, rel=1e-9)


@pytest.mark.parametrize("distance", [2, 3, 4, 5])
@pytest.mark.parametrize("basis", ["X", "Z"])
def test_stim_finds_the_full_distance(distance, basis):
    circuit = load_level(f"d={distance},rounds=2,basis={basis}").circuit
    assert len(circuit.shortest_graphlike_error()) == distance


def test_the_target_level_has_the_known_error_rates():
    optimum = load_level("L2_target").optimum
    assert optimum.error_rate == pytest.approx(0.002865, abs=1e-6)
    assert optimum.table[1].sum() == pytest.approx(0.0502, abs=1e-4)


def test_the_table_agrees_with_stim():
    level = load_level("d=3,rounds=1,p=0.01")
    shots = Sampler(level, "natural", seed=1).take(200_000)
    counts = np.zeros_like(level.optimum.table)
    np.add.at(counts, (as_indices(shots.flips), as_indices(shots.events)), 1)
    expected = level.optimum.table * 200_000
    assert (abs(counts - expected) < 5 * np.sqrt(expected) + 3).all()


@given(
    st.lists(st.tuples(st.sampled_from([1e-4, 0.1, 0.5, 0.8, 1]), st.integers(1, 127)), max_size=6)
)
def test_the_table_equals_a_sum_over_all_faults(errors):
    names = ["D0", "D1", "D2", "D3", "D4", "L0", "L1"]
    lines = [
        f"error({p}) " + " ".join(name for bit, name in enumerate(names) if symptom >> bit & 1)
        for p, symptom in errors
    ]
    dem = stim.DetectorErrorModel("\n".join([*lines, "detector D4", "logical_observable L1"]))
    expected = np.eye(128)[0]
    for p, symptom in errors:
        expected = (1 - p) * expected + p * expected[np.arange(128) ^ symptom]
    optimum = Optimum(Target("model", dem).model)
    assert abs(optimum.table.ravel() - expected).max() <= optimum.resolution + 1e-15


def test_a_large_model_has_no_table():
    with pytest.raises(InputError, match="at most 25"):
        Optimum(load_level("L3_stretch").target.model)
