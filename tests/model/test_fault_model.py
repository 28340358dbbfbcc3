import numpy as np
import pytest
import stim
from hypothesis import given
from hypothesis import strategies as st
from models import as_int, memory, merged_errors, small_models

from qecwitness.model.faults import cancel_repeats, set_bits, stack_faults
from qecwitness.model.locations import locate
from qecwitness.model.target import Target, load_target


def as_dict(model):
    atoms = [*map(model.atom, range(model.num_atoms)), *model.certain]
    chances = [*model.probabilities, *[1] * len(model.certain)]
    masks = [tuple(sum(1 << bit for bit in bits) for bits in atom) for atom in atoms]
    assert len(set(masks)) == len(masks)
    return dict(zip(masks, chances, strict=True))


@given(small_models(probabilities=(0, 1e-12, 0.1, 0.5, 0.9, 1)), small_models(), st.integers(0, 3))
def test_atoms_and_parts_match_stims_flattening(outer, inner, shift):
    dem = stim.DetectorErrorModel(
        f"{outer}\nrepeat 2 {{\n{inner}\nrepeat[tag] 3 {{\nshift_detectors(1.5) {shift}\n"
        f"error[a#b](0.25) D1 L70\n}}\n}}\n{outer}"
    )
    target = Target("model", dem)
    assert as_dict(target.model) == pytest.approx(merged_errors(dem), rel=1e-6)
    assert as_dict(target.decomposition.parts) == pytest.approx(merged_errors(dem, True), rel=1e-6)


@pytest.mark.parametrize(("distance", "rounds"), [(3, 12), (7, 50)], ids=["table", "scatter"])
def test_symptoms_match_stims_sampler(distance, rounds):
    dem = memory(distance=distance, rounds=rounds, p=0.003).detector_error_model(flatten_loops=True)
    model = load_target(dem).model
    assert model.num_atoms == dem.num_errors
    events, flips, errors = dem.compile_sampler(seed=1).sample(
        50, bit_packed=True, return_errors=True
    )
    faults = stack_faults([set_bits(row) for row in errors])
    assert events.any()
    assert np.array_equal(model.syndromes(faults), events)
    assert np.array_equal(model.flips(faults), flips)


def test_certain_errors_are_in_every_syndrome():
    model = load_target(stim.DetectorErrorModel("error(1) D0 L0\nerror(0.1) D0 D1")).model
    faults = stack_faults([(), (0,)])
    assert [as_int(row) for row in model.syndromes(faults)] == [0b01, 0b10]
    assert [as_int(row) for row in model.flips(faults)] == [1, 1]


@given(st.lists(st.lists(st.integers(0, 4), max_size=7), min_size=1, max_size=5))
def test_repeated_atoms_cancel(rows):
    for row, kept in zip(rows, cancel_repeats(stack_faults(rows)), strict=True):
        assert sorted(kept[kept >= 0]) == [a for a in range(5) if row.count(a) % 2]


def test_each_location_has_its_atoms_symptom_in_stims_simulator():
    circuit = stim.Circuit.generated(
        "surface_code:rotated_memory_z", distance=3, rounds=5, after_clifford_depolarization=0.01
    )
    model = load_target(circuit).model
    atoms = [model.atom(index) for index in range(0, model.num_atoms, 5)]
    for atom, place in zip(atoms, locate(circuit, atoms), strict=True):
        simulator, tick, measured = stim.FlipSimulator(batch_size=1), 0, 0
        for line in circuit.flattened():
            tick += line.name == "TICK"
            measured += line.name == "MR"
            if not line.name.startswith("DEPOLARIZE"):
                simulator.do(line)
            elif tick == place.tick:
                assert (place.gate, place.round) == (f"{line.name}(0.01)", measured + 1)
                assert place.qubits in [tuple(t.value for t in g) for g in line.target_groups()]
                simulator.do(stim.Circuit(f"E(1) {place.pauli.replace('*', ' ')}"))
        assert tuple(np.flatnonzero(simulator.get_detector_flips())) == atom.detectors
        assert tuple(np.flatnonzero(simulator.get_observable_flips())) == atom.observables


def test_disjoint_channels_and_measurement_flips_are_located():
    circuit = stim.Circuit("""
        REPEAT 3 {
            PAULI_CHANNEL_1(0.1, 0, 0.2) 0
            MR(0.05) 0 1
            DETECTOR rec[-1]
            DETECTOR rec[-2]
        }
        OBSERVABLE_INCLUDE(0) rec[-1]
    """)
    model = load_target(circuit).model
    atoms = [model.atom(index) for index in range(model.num_atoms)]
    places = dict(zip(map(str, atoms), locate(circuit, atoms), strict=True))
    assert (places["D4 L0"].measurement, places["D4 L0"].round) == (5, 3)
    assert (places["D3"].qubits, places["D3"].round) == ((0,), 2)
