"""Rates against exact sums and against Stim's sampling."""

import numpy as np
import pymatching
import pytest
import stim
from models import CHAIN, memory, neighbouring_detectors, outcomes, repetition, stand_in
from stand_ins import Packed, WrongWhenAllFire, matching

import qecwitness as qw

POSTSELECT = {"postselect_detectors_with_non_zero_4th_coord": True}


def model(circuit):
    return circuit.detector_error_model(decompose_errors=True)


def exact_rate(dem, decode):
    chances = outcomes(dem)
    syndromes = np.flatnonzero(chances.any(axis=0))
    events = (syndromes[:, None] >> np.arange(dem.num_detectors) & 1).astype(np.uint8)
    answers = np.array([decode(row) for row in events]) @ (1 << np.arange(dem.num_observables))
    chances[answers, syndromes] = 0
    return chances.sum()


def holds(rate, truth):
    return rate.converged and rate.interval[0] <= truth <= rate.interval[1]


def ring(size):
    """Its logical is a loop, so there are no paths between boundaries to sample."""
    lines = [f"error({0.01 * (1 + i % 3)}) D{i} D{(i + 1) % size}" for i in range(size)]
    return stim.DetectorErrorModel("\n".join(lines) + " L0")


@pytest.mark.parametrize(
    ("dem", "method"),
    [
        (model(memory("repetition_code:memory", 5, 2, 0.05)), "sampling"),
        (model(memory("repetition_code:memory", 5, 2, 1e-5)), "exact"),
        (model(memory("repetition_code:memory", 9, 1, 1e-4)), "paths"),
        (ring(17), "annealing"),
    ],
    ids=["sampling", "mostly summed", "paths", "annealing"],
)
def test_intervals_hold_the_exact_rate(dem, method):
    truth = exact_rate(dem, matching(dem))
    rates = [qw.rate(dem, rel_error=0.15, seed=seed, workers=1) for seed in range(4)]
    assert {rate.method for rate in rates} == {method}
    assert sum(holds(rate, truth) for rate in rates) >= 3
    assert np.mean([rate.rate for rate in rates]) == pytest.approx(truth, rel=0.15)
    assert sum(rates[0].by_weight.values()) == pytest.approx(1)


@pytest.mark.parametrize("text", [CHAIN, CHAIN + "error(0.9) D0\nerror(0.01) L0"])
def test_a_small_model_is_summed_exactly(text):
    dem = stim.DetectorErrorModel(text)
    rate = qw.rate(dem, workers=1)
    assert (rate.method, rate.converged) == ("exact", True)
    assert rate.rate == pytest.approx(exact_rate(dem, matching(dem)))


def test_a_scale_changes_the_noise_and_leaves_the_decoder():
    dem = model(repetition())
    results = qw.compare(dem, scales=[0.01, 5], workers=1)
    for rate in results.rates:
        scaled = stim.DetectorErrorModel()
        for line in dem.flattened():
            odds = [p * rate.scale if line.type == "error" else p for p in line.args_copy()]
            scaled.append(line.type, odds, line.targets_copy())
        assert rate.rate == pytest.approx(exact_rate(scaled, matching(dem)), rel=0.15)
    with pytest.raises(qw.InputError, match="past 1"):
        qw.rate(dem, scale=1000)


def test_workers_change_nothing():
    one, two = (qw.rate(memory(distance=5), rel_error=0.1, workers=n) for n in (1, 2))
    assert (one.rate, one.interval) == (two.rate, two.interval)


@pytest.mark.parametrize(("faults", "seed"), [(2, 0), (3, 1), (3, 2)])
def test_a_rare_light_failure_is_seen_untold(faults, seed):
    dem = model(memory(distance=9, rounds=3, p=1e-5))  # the sound decoder's rate is near 1e-16
    trigger = neighbouring_detectors(dem, faults, seed)
    rate = qw.rate(dem, WrongWhenAllFire(trigger), workers=1)
    truth = outcomes(dem, trigger)[:, -1].sum() + qw.rate(dem, rel_error=0.2, workers=1).rate
    assert rate.converged and rate.rate == pytest.approx(truth, rel=0.2)


@pytest.mark.parametrize(("name", "kind"), [("segfaults", "crash"), ("hangs", "hang")])
def test_no_answer_is_a_finding_and_not_a_lower_rate(name, kind):
    results = qw.compare(repetition(), [stand_in(name), "pymatching"], deadline=0.5, workers=1)
    sound, broken = results.rates
    assert (broken.rate, broken.findings[0].kind, results.exit_status) == (None, kind, 1)
    assert sound.converged


def test_too_little_time_is_not_converged():
    rate = qw.rate(memory(distance=5), rel_error=1e-4, seconds=1, workers=1)
    assert (rate.converged, rate.status) == (False, "inconclusive")
    assert "--seconds" in rate.missing


def test_post_selection_gives_the_rate_among_kept_shots():
    dem = model(repetition()) + stim.DetectorErrorModel("error(0.3) D0\ndetector(0, 0, 0, 1) D0")
    dem = stim.DetectorErrorModel(str(dem).replace("detector(1, 0) D0\n", ""))
    rate = qw.rate(dem, workers=1, **POSTSELECT)
    marked = [d for d, at in dem.get_detector_coordinates().items() if at[3:] == [1]]
    chances, decode = outcomes(dem), matching(dem)
    kept = np.flatnonzero(np.arange(chances.shape[1]) >> marked[0] & 1 == 0)
    wrong = [1 - decode(s >> np.arange(dem.num_detectors) & 1)[0] for s in kept]
    assert rate.kept == pytest.approx(chances[:, kept].sum(), rel=0.03)
    assert rate.rate == pytest.approx(chances[wrong, kept].sum() / chances[:, kept].sum(), rel=0.15)


def test_shots_that_a_decoder_discards_are_left_out_as_in_sinter():
    circuit = memory(p=0.01)
    rate = qw.rate(circuit, stand_in("DiscardsHeavy"), rel_error=0.03, workers=1)
    events, flips = circuit.compile_detector_sampler(seed=0).sample(
        200_000, separate_observables=True
    )
    kept = events.sum(axis=1) <= 4
    wrong = pymatching.Matching(model(circuit)).decode_batch(events[kept]) != flips[kept]
    assert rate.kept == pytest.approx(kept.mean(), rel=0.02)
    assert rate.rate == pytest.approx(wrong.mean(), rel=0.1)


def test_heralded_channels_are_exclusive_as_in_stim():
    circuit = stim.Circuit("""
        HERALDED_ERASE(0.4) 0 1 2
        DETECTOR rec[-1]
        DETECTOR rec[-2]
        DETECTOR rec[-3]
        X_ERROR(0.02) 0 1 2
        M 0 1 2
        DETECTOR rec[-1] rec[-2]
        DETECTOR rec[-2] rec[-3]
        OBSERVABLE_INCLUDE(0) rec[-1]
    """)
    rate = qw.rate(circuit, lambda dem: lambda e: [e[3] and not e[4]], rel_error=0.02, workers=1)
    events, flips = circuit.compile_detector_sampler(seed=0).sample(
        200_000, separate_observables=True
    )
    assert rate.rate == pytest.approx(
        ((events[:, 3] & ~events[:, 4]) != flips[:, 0]).mean(), rel=0.06
    )


def test_the_error_budget_matches_exact_finite_differences():
    def circuit(data=1, measure=1):
        return stim.Circuit.generated(
            "repetition_code:memory",
            distance=5,
            rounds=2,
            before_round_data_depolarization=2e-3 * data,
            before_measure_flip_probability=5e-4 * measure,
        )

    budget = qw.rate(circuit(), Packed(), rel_error=0.02, error_budget=True, workers=1).error_budget
    decode = matching(model(circuit()))
    for channel, name in (("DEPOLARIZE1", "data"), ("X_ERROR", "measure")):
        up, down = (exact_rate(model(circuit(**{name: f})), decode) for f in (1.01, 1 / 1.01))
        slope = np.log(up / down) / (2 * np.log(1.01))
        assert budget["channel"][channel] == pytest.approx(slope, abs=0.06)
    totals = [sum(groups.values()) for groups in budget.values()]
    assert totals == pytest.approx([totals[0]] * 4)
