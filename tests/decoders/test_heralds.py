"""Erasures and post-selection, on Stim's surface code with real matchers."""

import numpy as np
import pymatching
import pytest
import stim
from models import merged_errors

import qecwitness as qw

POSTSELECT = {"postselect_detectors_with_non_zero_4th_coord": True}


def with_erasures(distance, paulis, fourth=0):
    """Each data qubit may be erased before each round. Heralds have the x coordinate -1."""
    noise = {"after_clifford_depolarization": paulis, "before_measure_flip_probability": paulis}
    plain = stim.Circuit.generated(
        "surface_code:rotated_memory_z",
        distance=distance,
        rounds=2,
        before_round_data_depolarization=0.5,
        **noise,
    )
    circuit, results = stim.Circuit(), []
    for line in plain.flattened():
        targets = line.targets_copy()
        if line.name == "DEPOLARIZE1" and line.gate_args_copy() == [0.5]:
            circuit.append("HERALDED_ERASE", targets, 0.01)
            for back in range(-len(targets), 0):
                circuit.append("DETECTOR", [stim.target_rec(back)], [-1, back, 0, fourth])
            continue
        if line.name in ("DETECTOR", "OBSERVABLE_INCLUDE"):
            now = circuit.num_measurements
            targets = [stim.target_rec(results[target.value] - now) for target in targets]
        results += range(circuit.num_measurements, circuit.num_measurements + line.num_measurements)
        circuit.append(line.name, targets, line.gate_args_copy())
    return circuit


def reads_heralds(dem):
    """Matching in which an erased qubit's edges weigh nothing."""
    heralds = [d for d, at in dem.get_detector_coordinates().items() if at[0] == -1]
    lines = {herald: stim.DetectorErrorModel() for herald in [None, *heralds]}
    for error in (line for line in dem.flattened() if line.type == "error"):
        lit = [t.val for t in error.targets_copy() if t.is_relative_detector_id()]
        lines[next((d for d in lit if d in heralds), None)].append(error)
    edges = {herald: merged_errors(errors, split=True) for herald, errors in lines.items()}

    def decode(events):
        graph = pymatching.Matching()
        for herald in [None, *(h for h in heralds if events[h])]:
            for (detectors, flips), p in edges[herald].items():
                ends = [d for d in range(detectors.bit_length()) if detectors >> d & 1]
                add = graph.add_edge if ends[1:] else graph.add_boundary_edge
                weight = np.log((1 - p) / p) if herald is None else 0
                add(*ends, {0} if flips else set(), weight, merge_strategy="smallest-weight")
        graph.ensure_num_fault_ids(1)
        return graph.decode(events[: graph.num_nodes]) if events.any() else [0]

    return decode


@pytest.mark.parametrize("paulis", [0, 0.001])
def test_an_erasure_counts_once(paulis):
    audit = qw.distance(with_erasures(5, paulis))
    assert (audit.distance, audit.exact) == (5, True)
    assert all(audit.where)


@pytest.mark.parametrize(("distance", "paulis"), [(3, 0.001), (5, 0), (5, 0.001)])
def test_matching_passes_only_if_it_reads_the_heralds(distance, paulis, tmp_path):
    circuit, options = with_erasures(distance, paulis), {"workers": 1, "out": tmp_path}
    run = qw.test(circuit, reads_heralds, replays=2500, **options)
    assert (run.status, run.promised_erasures) == ("passed", distance - 1)
    [finding] = qw.test(circuit, "pymatching", replays=20_000, first=True, **options).findings
    assert finding.kind == qw.replay(finding.witness).kind == "miscorrection"
    assert any("HERALDED_ERASE" in place for place in finding.where)
    assert qw.replay(finding.witness, reads_heralds) is None


def test_a_discarded_erasure_reaches_no_decoder_and_no_logical_error():
    def insists(dem):
        decode = reads_heralds(dem)
        heralds = [d for d, at in dem.get_detector_coordinates().items() if at[0] == -1]
        return lambda events: None if events[heralds].any() else decode(events)

    circuit = with_erasures(3, 0.001, fourth=1)
    assert qw.test(circuit, insists, replays=2000, workers=1, **POSTSELECT).status == "passed"
    [finding] = qw.test(circuit, insists, replays=2000, workers=1).findings
    assert "--postselect" in finding.details["Post-selection"]
    assert qw.distance(with_erasures(3, 0, fourth=1), **POSTSELECT).distance is None


def test_outcomes_exclude_each_other_without_a_herald_of_their_own():
    """D0 compares two heralds and D1 is the second, so qubit 0 never flips with both dark."""
    circuit = stim.Circuit("""
        HERALDED_ERASE(0.1) 0 1
        DETECTOR rec[-1] rec[-2]
        DETECTOR rec[-1]
        M 0 1
        DETECTOR rec[-2]
        OBSERVABLE_INCLUDE(0) rec[-2]
    """)

    def make(dem):
        return lambda events: None if events[2] and events[0] == events[1] else [events[2]]

    assert qw.test(circuit, make, replays=500, workers=1).status == "passed"
