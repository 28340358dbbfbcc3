import re
import time

import numpy as np
import pymatching
import pytest
import stim

from qecwitness.errors import InputError
from qecwitness.gym import Sampler, Shots, load_level, parse_answer, score_shots
from qecwitness.gym.bits import pack, unpack


def generated(task, distance=3, rounds=3):
    return stim.Circuit.generated(
        task,
        distance=distance,
        rounds=rounds,
        after_clifford_depolarization=0.01,
        before_measure_flip_probability=0.01,
    )


# Two logical qubits, a redundant check, and checks measured without ancillas.
RINGS = stim.Circuit("""
    R 0 1 2 3 4 5
    X_ERROR(0.1) 0 1 2 3 4 5
    MPP(0.05) Z0*Z1
    DETECTOR rec[-1]
    M 0 1 2 3 4 5
    DETECTOR rec[-7] rec[-6] rec[-5]
    DETECTOR rec[-5] rec[-4]
    DETECTOR rec[-4] rec[-6]
    DETECTOR rec[-3] rec[-2]
    DETECTOR rec[-2] rec[-1]
    OBSERVABLE_INCLUDE(0) rec[-6]
    OBSERVABLE_INCLUDE(1) rec[-1]
""")
SOURCES = {
    "L3": "L3_stretch",
    "one round": "d=3,rounds=1,p=0.01",
    "even, X": "d=4,rounds=2,p=0.005,basis=X",
    "rotated": generated("surface_code:rotated_memory_x"),
    "unrotated": generated("surface_code:unrotated_memory_z", rounds=1),
    "repetition": generated("repetition_code:memory", 7),
    "rings": RINGS,
}


@pytest.fixture(scope="module", params=SOURCES)
def level(request):
    return load_level(SOURCES[request.param])


def test_the_true_residual_error_is_right_and_consistent(level):
    simulator = stim.FlipSimulator(batch_size=500, seed=1, disable_stabilizer_randomization=True)
    simulator.do(level.circuit)
    measured = []
    for instruction in level.circuit.flattened():
        groups = instruction.target_groups() if instruction.num_measurements else []
        measured += [group[0].value for group in groups]
    last = {qubit: record for record, qubit in enumerate(measured)}
    residual = simulator.get_measurement_flips()[[last[q] for q in level.readout.qubits]].T
    pauli = "Z" if level.logical_basis == "X" else "X"
    texts = [", ".join(f"{q}:{pauli}" for q in np.flatnonzero(row)) or "none" for row in residual]
    events, flips = pack(simulator.get_detector_flips().T), pack(simulator.get_observable_flips().T)
    scores = score_shots(level, Shots(events, flips, level.matched_flips(events)), texts)
    assert len(set(texts)) > 10
    assert {(s.logical_correction, s.syndrome_consistency) for s in scores} == {(1, 1)}


def test_the_reference_frame_has_the_syndrome_and_pymatchings_class(level):
    shots = Sampler(level, seed=2).take(500)
    matching = pymatching.Matching.from_detector_error_model(level.target.dem)
    predicted = pack(matching.decode_batch(unpack(shots.events, level.num_detectors)))
    texts = level.answers(shots.events, shots.matched)
    scores = score_shots(level, shots._replace(flips=predicted), texts)
    assert {score.reward for score in scores} == {0.9}
    assert (level.read_answers(shots.events, texts)[0] == predicted).all()


def test_reference_frames_are_lightest():
    effects = load_level("L2_target").effects
    for flips in range(512):
        frame = parse_answer(", ".join(f"{q}:X" for q in range(9) if flips >> q & 1) or "none", 9)[
            0
        ]
        assert effects.frame(effects.of_frame(frame)).x.bit_count() <= flips.bit_count()


@pytest.mark.parametrize("name", ["L2_target", "d=4,rounds=2,basis=X"])
def test_the_prompt_names_each_detectors_check_and_round(name):
    """Stim says which Pauli each detector watches on the data, and its coordinates say when."""
    level = load_level(name)
    prompts = level.prompts(pack(np.eye(level.num_detectors, dtype=np.uint8)))
    coordinates = level.circuit.get_detector_coordinates()
    for index, prompt in enumerate(prompts):
        check, when = re.search(r"Detection events: (\w+) (.*)", prompt).groups()
        x, y, time = coordinates[index]
        assert when == ("at readout" if time == level.spec.rounds else f"in round {time + 1:.0f}")
        qubits = [int(q) for q in re.search(rf"{check}: ([\d ]+)", prompt)[1].split()]
        places = enumerate(level.geometry.positions)
        assert qubits == [q for q, (u, v) in places if abs(u - x) == abs(v - y) == 0.5]
        regions = level.circuit.detecting_regions(targets=[f"D{index}"])
        if check[0] == level.logical_basis and time == 0:
            (region,) = regions.values()
            assert region[0].pauli_indices(check[0])[: len(qubits)] == qubits
        assert (f"odd net parity: {check}\n" in prompt) == (check[0] == level.logical_basis)


def test_the_compact_prompt_has_a_word_per_fired_detector():
    level = load_level("L2_target")
    events = level.pack([[0] * 24, [index in (3, 17) for index in range(24)]])
    assert level.prompts(events, "compact") == ["L2 =", "L2 D3 D17 ="]


def test_the_parity_prompt_adds_the_checks_that_the_geometry_prompt_calls_odd():
    level = load_level("L3_stretch")
    events = level.circuit.compile_detector_sampler(seed=0).sample(50, bit_packed=True)
    styles = (level.prompts(events, style) for style in ("compact", "parity", "geometry"))
    for compact, parity, geometry in zip(*styles, strict=True):
        odd = geometry.split("odd net parity: ")[1].split("\n")[0].replace("no checks", "")
        assert parity.split() == [*compact.split()[:-1], *odd.replace(",", "").split(), "="]
        assert set(parity.split()) <= set(level.prompts.vocabulary("parity"))


def test_a_level_whose_weights_pymatching_refuses_is_played_without_it():
    level = load_level(stim.Circuit(str(RINGS).replace("(0.05)", "(1)")))
    assert list(level.scorer.weights) == ["logical_correction", "format_compliance"]
    assert len(Sampler(level, "natural").take(3).events) == 3


def test_a_high_qubit_index_costs_nothing_and_changes_nothing():
    text = """
        R 0 1 {q}
        MPAD 0
        REPEAT 2 {{
            X_ERROR(0.1) 0 1 {q}
            E(0.05) X{q}
        }}
        MPP(0.05) !Z1*Z{q}
        DETECTOR rec[-1] rec[-2]
        M 0 1 !{q}
        DETECTOR rec[-3] rec[-2]
        DETECTOR rec[-2] rec[-1] rec[-4]
        OBSERVABLE_INCLUDE(0) rec[-1]
    """
    started = time.process_time()
    low, high = (load_level(stim.Circuit(text.format(q=q))) for q in (2, 16_777_215))
    assert high.simulated.num_qubits == 3
    events, flips, _ = Sampler(high, "natural").take(1000)
    assert high.target.dem == low.target.dem
    assert high.answers(events, flips) == low.answers(events, flips)
    assert high.readout.qubits == (0, 1, 16_777_215)
    assert time.process_time() - started < 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("L2", "Did you mean 'L2_target'"),
        ("d=3,q=1", "Cannot read"),
        ("d=3,d=5", "Cannot read"),
        ("d=1", "out of range"),
        ("d=3,p=nan", "out of range"),
        ("d=1001", "the limit is"),
        ("missing.stim", "Cannot read"),
        (stim.Circuit("X_ERROR(0.1) 0\nMPP Z0*Z1\nOBSERVABLE_INCLUDE(0) rec[-1]"), "no detectors"),
    ],
)
def test_a_bad_level_is_refused_with_its_cause(source, message):
    with pytest.raises(InputError, match=message):
        load_level(source)
