"""`distance --expect`, noiseless gates, missing detectors and high qubit indices."""

import pytest
import stim
from models import cli, memory

import qecwitness as qw

QUIET = {"distance": 3, "rounds": 3, "before_round_data_depolarization": 0.01}


def test_expect_passes_only_on_a_proof(tmp_path):
    memory("color_code:memory_xyz", 21, 2).to_file(tmp_path / "colour.stim")
    found = qw.distance(tmp_path / "colour.stim", seconds=0.2)
    assert not found.exact
    for expected, code in [(2, 0), (11, 3), (100, 1)]:
        done = cli("distance", "colour.stim", "--expect", expected, "--seconds", 0.5, cwd=tmp_path)
        assert done.returncode == code


def test_noiseless_gates_are_no_proof_unless_they_are_meant():
    circuit = stim.Circuit.generated("surface_code:rotated_memory_z", **QUIET)
    assert qw.distance(circuit, expect=3).status == "inconclusive"
    assert qw.distance(circuit, expect=3, allow_noiseless_gates=True).status == "passed"
    assert qw.distance(circuit, expect=4).status == "failed"
    assert qw.distance(memory(), expect=3).status == "passed"


@pytest.mark.parametrize(
    ("gates", "status"),
    [
        ("DEPOLARIZE2(0.1) 0 1\nCZ 0 1", "passed"),
        ("CZ 0 1\nTICK\nDEPOLARIZE1(0.1) 1 0", "passed"),
        ("M 2\nCX rec[-1] 0", "passed"),
        ("CZ 0 1\nDEPOLARIZE2(0) 0 1", "inconclusive"),
        ("CZ 0 1\nDEPOLARIZE1(0.1) 0", "inconclusive"),
        ("CZ 0 1 0 2\nDEPOLARIZE2(0.1) 0 1 0 2", "inconclusive"),
        ("DEPOLARIZE2(0.1) 0 1\nREPEAT 5 {\nCZ 0 1\n}", "inconclusive"),
    ],
)
def test_which_gates_count_as_noisy(gates, status):
    circuit = stim.Circuit(f"{gates}\nM(0.1) 0\nOBSERVABLE_INCLUDE(0) rec[-1]")
    assert qw.distance(circuit, expect=1).status == status


def without(whole, removed):
    circuit, parities, seen = stim.Circuit(), [], 0
    for line in whole.flattened():
        if line.name == "DETECTOR" and (seen := seen + 1) - 1 in removed:
            parities.append(sorted(circuit.num_measurements + t.value for t in line.targets_copy()))
        else:
            circuit.append(line)
    return circuit, sorted(parities)


@pytest.mark.parametrize("removed", [[0], [30], [61], [115], [5, 29], [1, 2, 80]], ids=str)
def test_the_suggested_detectors_are_those_that_were_removed(removed):
    circuit, parities = without(memory(distance=5), removed)
    assert qw.distance(circuit).missing_detectors == parities


@pytest.mark.parametrize("removed", range(24))
def test_a_suggestion_restores_the_distance_even_where_a_logical_is_as_small(removed):
    circuit, _ = without(memory("surface_code:rotated_memory_x"), [removed])
    [parity] = qw.distance(circuit).missing_detectors
    circuit.append("DETECTOR", [stim.target_rec(m - circuit.num_measurements) for m in parity])
    dem = circuit.detector_error_model(decompose_errors=True)
    assert len(dem.shortest_graphlike_error(ignore_ungraphlike_errors=False)) == 3


def test_a_high_qubit_keeps_its_number_and_costs_nothing(tmp_path):
    circuit = stim.Circuit("""
        X_ERROR(0.1) 16777215
        MPP !Z16777215*Z7
        MPAD 1
        OBSERVABLE_INCLUDE(0) rec[-2]
    """)
    assert qw.distance(circuit).where[0].startswith("X16777215 at X_ERROR(0.1) 16777215")
    circuit.append("DETECTOR", [stim.target_rec(-2)])
    run = qw.test(circuit, "vacuous", replays=10, workers=1, out=tmp_path)
    qw.write_html(run, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 20_000
