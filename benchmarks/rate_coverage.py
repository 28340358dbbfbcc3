"""How often `rate`'s 95% interval holds the truth, where sampling or an exact sum gives that.

    python benchmarks/rate_coverage.py CIRCUITS [--seeds 10] [--only colour]

It needs chromobius, ldpc and tesseract-decoder. The truth uses Stim and the decoder alone.
"""

import argparse
import itertools
import math
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import real_decoders
import sinter
import stim
from common import uniform_circuit

import qecwitness as qw

FAILURES = 2500  # of the sampled truth, which is then good to 2%


def correlated(dem):
    return sinter.BUILT_IN_DECODERS["pymatching-correlated"].compile_decoder_for_dem(dem=dem)


def capacity(checks, logicals, chances):
    """Bit flips on the data, with perfect checks."""
    lines = [
        f"error({p}) "
        + " ".join(
            [f"D{d}" for d in np.flatnonzero(checks[:, qubit])]
            + [f"L{k}" for k in np.flatnonzero(logicals[:, qubit])]
        )
        for qubit, p in enumerate(np.broadcast_to(chances, checks.shape[1]))
    ]
    return stim.DetectorErrorModel("\n".join(lines))


def bicycle(rows, columns, a, b, chances):
    """A bivariate bicycle code, from the exponents of x and y in its two polynomials."""
    from ldpc import mod2

    def matrix(terms):
        def shift(size, by):
            return np.roll(np.eye(size, dtype=int), by, axis=1)

        return sum(np.kron(shift(rows, i), shift(columns, j)) for i, j in terms) % 2

    x_checks, z_checks = np.hstack([matrix(a), matrix(b)]), np.hstack([matrix(b).T, matrix(a).T])
    stacked = np.vstack([z_checks, mod2.nullspace(x_checks).toarray()])
    logicals = stacked[[row for row in mod2.pivot_rows(stacked) if row >= len(z_checks)]]
    return capacity(z_checks, logicals, chances)


def with_noise(circuit, change):
    """`change` gives the instructions that replace each noise channel."""
    changed = stim.Circuit()
    for line in circuit.flattened():
        noisy = line.name in ("DEPOLARIZE1", "DEPOLARIZE2", "X_ERROR")
        for each in change(line) if noisy else [line]:
            changed.append(each)
    return changed


def uneven(circuit, rng):
    return with_noise(
        circuit,
        lambda line: [
            stim.CircuitInstruction(line.name, group, [line.gate_args_copy()[0] * factor])
            for group in line.target_groups()
            for factor in [rng.lognormal(0, 1)]
        ],
    )


def biased(circuit):
    """Nearly all of the noise on one qubit is Z."""

    def change(line):
        odds = line.gate_args_copy()[0] * np.array([0.02, 0.02, 3])
        if line.name != "DEPOLARIZE1":
            return [line]
        return [stim.CircuitInstruction("PAULI_CHANNEL_1", line.targets_copy(), odds)]

    return with_noise(circuit, change)


def cases(folder):
    def public(name):
        return stim.Circuit.from_file(folder / f"{name}.stim")

    rng, pymatching = np.random.default_rng(0), real_decoders.pymatching
    chromobius, bp_osd = real_decoders.chromobius, real_decoders.bp_osd
    tesseract, surface_x = real_decoders.tesseract, "surface_code:rotated_memory_x"
    small = 3, 3, [(0, 0), (1, 0), (0, 1)], [(0, 0), (2, 0), (0, 2)]
    large = 6, 6, [(3, 0), (0, 1), (0, 2)], [(0, 3), (1, 0), (2, 0)]
    colour = stim.Circuit.generated(
        "color_code:memory_xyz", distance=5, rounds=2, before_round_data_depolarization=1e-4
    )
    return {
        "surface d=5, PyMatching": (uniform_circuit(5), pymatching),
        "surface d=5, correlated": (uniform_circuit(5, p=0.0015), correlated),
        "surface d=7, p=0.002, PyMatching": (uniform_circuit(7, p=0.002), pymatching),
        "surface d=5, SI1000, correlated": (public("surface_z_d5_si1000_p0.001"), correlated),
        "surface d=5, uneven, PyMatching": (uneven(uniform_circuit(5), rng), pymatching),
        "surface d=5, biased, PyMatching": (biased(uniform_circuit(5, 3, surface_x)), pymatching),
        "surface d=3, p=1e-5, Tesseract": (uniform_circuit(3, 2, p=1e-5), tesseract),
        "transversal CX d=3, PyMatching": (public("transversal_cx_z_d3_si1000_p0.001"), pymatching),
        "colour d=7, capacity, Chromobius": (public("color_capacity_d7_p0.01"), chromobius),
        "colour d=7, SI1000, Chromobius": (
            public("color_superdense_z_d7_si1000_p0.001"),
            chromobius,
        ),
        "colour d=7, capacity, Tesseract": (public("color_capacity_d7_p0.01"), tesseract),
        "colour d=5, p=1e-4, BP+OSD": (colour, bp_osd),
        "bicycle [[18,4,4]], uneven, Tesseract": (
            bicycle(*small, rng.lognormal(-6, 1, 18)),
            tesseract,
        ),
        "bicycle [[72,12,6]], capacity, BP+OSD": (bicycle(*large, 0.006), bp_osd),
    }


def model_of(target):
    """As sinter makes it."""
    if isinstance(target, stim.DetectorErrorModel):
        return target
    try:
        return target.detector_error_model(decompose_errors=True, approximate_disjoint_errors=True)
    except ValueError:
        return target.detector_error_model(approximate_disjoint_errors=True)


def predictions(decoder, events):
    """Of unpacked events."""
    if callable(decoder):
        distinct, places = np.unique(np.packbits(events, axis=1), axis=0, return_inverse=True)
        rows = np.unpackbits(distinct, axis=1, count=events.shape[1])
        return np.array([decoder(row) for row in rows], bool)[places.ravel()]
    packed = np.packbits(events, axis=1, bitorder="little")
    answers = decoder.decode_shots_bit_packed(bit_packed_detection_event_data=packed)
    return np.unpackbits(answers, axis=1, bitorder="little")


def truth(target, make):
    dem = model_of(target)
    decoder, detectors, observables = make(dem), dem.num_detectors, dem.num_observables
    if detectors + observables <= 20:
        outcomes = np.arange(1 << detectors + observables)
        chances = (outcomes == 0).astype(float)
        for error in (line for line in dem.flattened() if line.type == "error"):
            flip, p = 0, error.args_copy()[0]
            for each in itertools.chain(*error.target_groups()):
                flip ^= 1 << each.val + detectors * each.is_logical_observable_id()
            chances = (1 - p) * chances + p * chances[outcomes ^ flip]
        possible = np.flatnonzero(chances)
        bits = (possible[:, None] >> np.arange(detectors + observables) & 1).astype(bool)
        answers = predictions(decoder, bits[:, :detectors])[:, :observables]
        return chances[possible[(answers != bits[:, detectors:]).any(axis=1)]].sum(), "exact"
    is_model = isinstance(target, stim.DetectorErrorModel)
    sampler = (dem.compile_sampler if is_model else target.compile_detector_sampler)(seed=0)
    shots = failures = 0
    while failures < FAILURES:
        events, flips = sampler.sample(
            50_000, **{} if is_model else {"separate_observables": True}
        )[:2]
        failures += (predictions(decoder, events)[:, :observables] != flips).any(axis=1).sum()
        shots += len(events)
    return failures / shots, "sampled"


def measure(name, arguments):
    target, make = cases(arguments.circuits)[name]
    true, how = truth(target, make)
    rates = [
        qw.rate(target, make, seed=seed, rel_error=arguments.rel_error, workers=1)
        for seed in range(arguments.seeds)
    ]
    held = sum(
        rate.interval[0] <= true * (1 + 1e-9) and true <= rate.interval[1] * (1 + 1e-9)
        for rate in rates
    )
    print(
        f"{name}: {how} {true:.3g}; {rates[0].method}, mean "
        f"{np.mean([rate.rate for rate in rates]) / true:.3f} of it; {held} of {len(rates)} hold "
        f"it, {sum(rate.converged for rate in rates)} converged, "
        f"{np.median([rate.seconds for rate in rates]):.1f} s",
        flush=True,
    )
    return held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("circuits", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rel-error", type=float, default=0.1)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    names = [name for name in cases(arguments.circuits) if arguments.only in name]
    with ProcessPoolExecutor() as pool:
        held = sum(pool.map(measure, names, itertools.repeat(arguments)))
    runs = len(names) * arguments.seeds
    print(f"{held} of {runs} intervals hold the truth; the target is {math.ceil(0.9 * runs)}.")


if __name__ == "__main__":
    main()
