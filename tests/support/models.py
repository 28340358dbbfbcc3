"""Circuits, random models, and brute force over them that shares no code with the product."""

import itertools
import math
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import stim
from hypothesis import strategies as st

ROOT = Path(__file__).parents[2]
STAND_INS = Path(__file__).with_name("stand_ins.py")
CHAIN = "error(0.1) D0 L0\nerror(0.1) D0 D1\nerror(0.1) D1\n"


def stand_in(name):
    return f"{STAND_INS}:{name}"


def cli(*arguments, cwd):
    command = [sys.executable, "-m", "qecwitness", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)


def memory(task="surface_code:rotated_memory_z", distance=3, rounds=None, p=0.001):
    return stim.Circuit.generated(
        task,
        distance=distance,
        rounds=rounds or distance,
        after_clifford_depolarization=p,
        before_round_data_depolarization=p,
        before_measure_flip_probability=p,
        after_reset_flip_probability=p,
    )


def repetition(distance=5, rounds=2):
    return memory("repetition_code:memory", distance, rounds)


@st.composite
def small_models(draw, widest=4, probabilities=(0.001, 0.01, 0.03, 0.1, 0.3, 0.5, 0.8, 1)):
    """Up to eight errors on five detectors and two observables, with repeats and `^`."""
    part = st.tuples(
        st.lists(st.integers(0, 4), max_size=widest), st.lists(st.integers(0, 1), max_size=2)
    ).filter(any)
    error = st.tuples(st.sampled_from(probabilities), st.lists(part, min_size=1, max_size=2))
    lines = [
        f"error({p}) "
        + " ^ ".join(" ".join([*(f"D{d}" for d in ds), *(f"L{o}" for o in os)]) for ds, os in parts)
        for p, parts in draw(st.lists(error, min_size=2, max_size=8))
    ]
    return stim.DetectorErrorModel("\n".join([*lines, "detector D4", "logical_observable L1"]))


def merged_errors(dem, split=False):
    """{(detector mask, observable mask): probability}, of whole errors or of their parts."""
    merged = {}
    for line in dem.flattened():
        if line.type == "error":
            for group in line.target_groups() if split else [line.targets_copy()]:
                masks = [0, 0]
                for target in group:
                    if not target.is_separator():
                        masks[target.is_logical_observable_id()] ^= 1 << target.val
                p, q = line.args_copy()[0], merged.get(tuple(masks), 0)
                merged[tuple(masks)] = p * (1 - q) + q * (1 - p)
    return {symptom: p for symptom, p in merged.items() if p and any(symptom)}


def brute_force(dem, split=False):
    """{(syndrome, class): (total probability, probability of its likeliest fault)}."""
    errors, table = merged_errors(dem, split), {}
    for chosen in itertools.product([False, True], repeat=len(errors)):
        syndrome = flips = 0
        for (detectors, observables), on in zip(errors, chosen, strict=True):
            syndrome, flips = syndrome ^ detectors * on, flips ^ observables * on
        p = math.prod(q if on else 1 - q for q, on in zip(errors.values(), chosen, strict=True))
        total, best = table.get((syndrome, flips), (0, 0))
        table[syndrome, flips] = total + p, max(best, p)
    return table


def as_int(packed):
    return int.from_bytes(packed.tobytes(), "little")


def outcomes(dem, detectors=None):
    """The exact chances, with a row for each class and a column for each syndrome."""
    detectors = range(dem.num_detectors) if detectors is None else detectors
    patterns = np.arange(1 << len(detectors) + dem.num_observables)
    chances = (patterns == 0).astype(float)
    for (lit, flips), p in merged_errors(dem).items():
        pattern = sum((lit >> d & 1) << place for place, d in enumerate(detectors))
        if pattern := pattern | flips << len(detectors):
            chances = (1 - p) * chances + p * chances[patterns ^ pattern]
    return chances.reshape(-1, 1 << len(detectors))


def neighbouring_detectors(dem, count, seed):
    """All detectors of so many errors, each of which shares one with an earlier one."""
    rng, masks = random.Random(seed), [lit for lit, _ in merged_errors(dem)]
    lit = rng.choice(masks)
    for _ in range(count - 1):
        lit |= rng.choice([mask for mask in masks if mask & lit and mask & ~lit])
    return [detector for detector in range(dem.num_detectors) if lit >> detector & 1]
