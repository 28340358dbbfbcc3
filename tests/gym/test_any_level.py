"""Levels with no lattice: error models, hyperedges, and circuits that are no memory."""

import numpy as np
import pytest
import stim
from levels import HYPEREDGES, memory

from qecwitness.errors import InputError
from qecwitness.gym import DecoderClient, Sampler, load_level, score_shots, teacher
from qecwitness.gym.evaluation import evaluate
from qecwitness.gym.policies import RandomPolicy
from qecwitness.gym.summary import as_text

EDGES = memory().detector_error_model(decompose_errors=True)
NO_MEMORY = stim.Circuit(
    "X_ERROR(0.1) 0 1 2\nMPP Z0*Z1 Z1*Z2 Z0*Z3\n"
    "DETECTOR rec[-3]\nDETECTOR rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-1]"
)
COLOUR = memory("color_code:memory_xyz", 5, 2, 0.002).detector_error_model()
WITH_MATCHING = {"logical_correction": 4 / 6, "format_compliance": 1 / 6, "pymatching_beat": 1 / 6}
WITHOUT = {"logical_correction": 0.8, "format_compliance": 0.2}


@pytest.mark.parametrize(
    ("source", "weights"),
    [(EDGES, WITH_MATCHING), (NO_MEMORY, WITH_MATCHING), (HYPEREDGES, WITHOUT), (COLOUR, WITHOUT)],
    ids=["edges", "no memory", "hyperedges", "colour"],
)
def test_the_true_flips_earn_the_rescaled_rewards_and_no_constant_does(source, weights):
    level = load_level(source)
    assert level.scorer.weights == pytest.approx(weights)
    shots = Sampler(level, seed=0).take(600)
    right = score_shots(level, shots, level.answers(shots.events, shots.flips))
    for score in right:
        assert score.channels.keys() == weights.keys()
        assert score.logical_correction == score.format_compliance == 1
        assert score.reward == pytest.approx(sum(weights[n] * v for n, v in score.channels.items()))
    for text in ("none", "L0"):
        blind = score_shots(level, shots, [text] * 600)
        assert np.mean([score.logical_correction for score in blind]) < 0.66


@pytest.mark.parametrize(
    ("text", "flips", "compliance"),
    [
        ("none", 0, 1),
        ("L1", 2, 1),
        ("L0, L1", 3, 1),
        ("L1 L0\n", 3, 1),
        ("l1", 2, 0.5),
        ("L0, L0, L1", 2, 0.5),
        ("L1, L2", 2, 0.5),
        ("<think>L0?</think> **Answer:** L1", 2, 0.5),
        ("Not L0, but L1.", 2, 0.5),
        ('["L0", "L1"]', 3, 0.5),
        ("No correction is needed.", 0, 0.5),
        ("L2", 0, 0),
        ("0:X", 0, 0),
        ("XL0", 0, 0),
        ("", 0, 0),
    ],
)
def test_an_answer_names_observables(text, flips, compliance):
    assert load_level(HYPEREDGES).scorer.read(text)[2:] == (flips, compliance)


def test_a_dem_file_is_played_as_stim_samples_it(tmp_path):
    HYPEREDGES.to_file(path := tmp_path / "hamming.dem")
    client = DecoderClient(seed=0)
    seen = client.reset_batch(4000, path, distribution="natural")
    assert "0.03: D0 D1 D2 L1" in seen[0].prompt
    scores = client.step_batch([each.episode_id for each in seen], ["none"] * len(seen))
    flips = HYPEREDGES.compile_sampler(seed=1).sample(100_000)[1]
    wrong = 1 - np.mean([score.logical_correction for score in scores])
    assert wrong == pytest.approx(flips.any(axis=1).mean(), abs=0.025)
    assert {score.truth for score in scores} == {"none", "L0", "L1", "L0, L1"}
    assert scores[0].reference is scores[0].pymatching_correct is None
    with pytest.raises(InputError, match="do not split into edges"):
        client.decode(path, seen[0].syndrome)


def test_a_baseline_that_declines_is_shown_as_such():
    level = load_level(HYPEREDGES)
    result = evaluate(teacher(level), level, episodes=3000, seed=0)
    assert (result.versus, list(result.declined)) == ({}, ["pymatching", "pymatching-correlated"])
    assert result.interval[0] < result.optimum.logical_error_rate < result.interval[1]
    assert "pymatching declines this level" in as_text(result)
    guessed = evaluate(RandomPolicy(0), level, episodes=3000, seed=0)
    assert guessed.logical_error_rate == pytest.approx(0.75, abs=0.04)


def test_data_measured_among_ancillas_still_count_as_the_readout():
    circuit = stim.Circuit("""
        X_ERROR(0.1) 0 1 2
        CX 0 3 1 3 1 4 2 4
        M(0.1) 0 1 2 3 4
        DETECTOR rec[-2]
        DETECTOR rec[-1]
        DETECTOR rec[-5] rec[-4] rec[-2]
        DETECTOR rec[-4] rec[-3] rec[-1]
        OBSERVABLE_INCLUDE(0) rec[-5]
    """)
    events = [(each.check, each.round) for each in load_level(circuit).geometry.detectors]
    assert events == [("Z0", 1), ("Z1", 1), ("Z0", None), ("Z1", None)]


def test_the_other_checks_of_a_users_circuit_are_named_with_their_qubits():
    geometry = load_level(memory()).geometry
    others = {check.name: check.qubits for check in geometry.checks if not check.read_out}
    assert sorted(others.values()) == [[0, 1], [1, 2, 4, 5], [3, 4, 6, 7], [7, 8]]
    assert {each.check for each in geometry.detectors} == {each.name for each in geometry.checks}
