"""Witnesses as extra episodes: the syndromes that `qecwitness test` caught a decoder on."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from qecwitness.decoders.witness import decoder_witnesses, read_calls, read_case
from qecwitness.errors import InputError
from qecwitness.gym.bits import from_ints
from qecwitness.gym.levels import Level
from qecwitness.gym.recorded import Recorded
from qecwitness.model.faults import Packed
from qecwitness.model.gf2 import mask_of
from qecwitness.policy.compatibility import difference
from qecwitness.report.console import complain
from qecwitness.search.witness import not_a_witness
from qecwitness.train.labels import label_source

SHARE = 1 / 16
"""Of each batch. More would let a few rare syndromes crowd out the common ones."""


def read_witnesses(paths: Sequence[Path], level: Level) -> Recorded:
    """The distinct syndromes of the witnesses in these files and folders, with their labels."""
    faults = {}
    for path in paths:
        if not (witnesses := decoder_witnesses(path)):
            complain(f"warning: {path} holds no witnesses of a decoder.")
        for file, witness in ((Path(name), witness) for name, witness in witnesses.items()):
            target, _ = read_calls(read_case(witness, file), witness.target, file)
            if problem := difference(level.target.model, target.model):
                raise InputError(
                    f"{file} is not a witness for {level.name}: its model {problem}. "
                    "Run `qecwitness test` on this level's circuit."
                )
            if not all(0 <= detector < level.num_detectors for detector in witness.syndrome):
                raise not_a_witness(file, "its syndrome names a detector that the model lacks")
            flips = mask_of(
                index for atom in witness.fault for index in atom.get("observables", ())
            )
            faults[mask_of(witness.syndrome)] = flips & (1 << level.num_observables) - 1
    syndromes = sorted(faults)
    events = from_ints(syndromes, level.num_detectors)
    outcomes = from_ints([faults[syndrome] for syndrome in syndromes], level.num_observables)
    return _labelled(level, Recorded(events, outcomes))


def with_missed_single_faults(
    shots: Recorded, level: Level, *suspects: Callable[[Packed], Packed]
) -> Recorded:
    """Adds the single faults on which any of the suspects departs from the best reference.

    `test` writes one witness for each problem, however many faults show it.
    """
    model = level.target.model
    likeliest_first = np.argsort(model.costs).astype(np.int32)[:, None]
    singles = Recorded(model.syndromes(likeliest_first), model.flips(likeliest_first))
    singles = _labelled(level, _distinct(singles))
    missed = np.any([predict(singles.events) != singles.flips for predict in suspects], axis=(0, 2))
    joined = (np.concatenate([old, new[missed]]) for old, new in zip(shots, singles, strict=True))
    return _distinct(Recorded(*joined))


def _distinct(shots: Recorded) -> Recorded:
    events, first = np.unique(shots.events, axis=0, return_index=True)
    return Recorded(events, shots.flips[first])


def _labelled(level: Level, shots: Recorded) -> Recorded:
    """By the best reference. Where none takes the level, a fault's own flips stand."""
    best = len(shots.events) and label_source(level, "best", slow_learner=True)
    return Recorded(shots.events, best.predict(shots.events)) if best else shots


def rehearsed(count: int, batch_index: int, batch_size: int) -> list[int]:
    """Which of `count` witnesses a batch holds. They come in turn, each once at the most."""
    rate = min(count, batch_size * SHARE)
    turns = np.arange(int(batch_index * rate), int((batch_index + 1) * rate))
    chosen: list[int] = (turns % max(count, 1)).tolist()
    return chosen
