"""Levels with no lattice, and files of shots."""

import stim

# The Hamming code's columns, with two observables and hyperedges that do not split.
HYPEREDGES = stim.DetectorErrorModel("""
    error(0.03) D0 L0
    error(0.03) D1 L1
    error(0.03) D2
    error(0.03) D0 D1 L0 L1
    error(0.03) D0 D2
    error(0.03) D1 D2 L0
    error(0.03) D0 D1 D2 L1
""")


def memory(code="surface_code:rotated_memory_z", distance=3, rounds=4, p=0.006):
    noise = ("after_clifford_depolarization", "before_measure_flip_probability")
    return stim.Circuit.generated(code, distance=distance, rounds=rounds, **dict.fromkeys(noise, p))


def record(source, folder, shots, formats=("b8", "01"), seed=0):
    """Stim writes the detection events and the observable flips of a model."""
    paths = folder / f"events{seed}.{formats[0]}", folder / f"flips{seed}.{formats[1]}"
    source.compile_sampler(seed=seed).sample_write(
        shots,
        det_out_file=paths[0],
        det_out_format=formats[0],
        obs_out_file=paths[1],
        obs_out_format=formats[1],
    )
    return paths
