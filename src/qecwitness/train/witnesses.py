"""Witnesses as extra episodes: the syndromes that `qecwitness test` caught a decoder on."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from qecwitness.decoders.witness import decoder_witnesses, read_calls, read_case
from qecwitness.errors import InputError
from qecwitness.gym.bits import from_ints
from qecwitness.gym.levels import Level
from qecwitness.gym.policies import teacher
from qecwitness.model.faults import Packed
from qecwitness.model.gf2 import mask_of
from qecwitness.policy.compatibility import difference
from qecwitness.report.console import complain
from qecwitness.search.witness import not_a_witness

SHARE = 1 / 16
"""Of each batch. More would let a few rare syndromes crowd out the common ones."""


def witness_events(paths: Sequence[Path], level: Level) -> Packed:
    """The distinct packed syndromes of the witnesses in these files and folders."""
    syndromes = set()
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
            syndromes.add(mask_of(witness.syndrome))
    return from_ints(sorted(syndromes), level.num_detectors)


def with_missed_single_faults(
    events: Packed, level: Level, *suspects: Callable[[Packed], Packed]
) -> Packed:
    """Adds the single faults on which any of the suspects departs from the best reference.

    `test` writes one witness for each problem, however many faults show it.
    """
    model = level.target.model
    singles = model.syndromes(np.arange(model.num_atoms, dtype=np.int32)[:, None])
    best = teacher(level).predict(singles)
    missed = np.any([predict(singles) != best for predict in suspects], axis=(0, 2))
    return np.unique(np.concatenate([events, singles[missed]]), axis=0)


def rehearsed(count: int, batch_index: int, batch_size: int) -> list[int]:
    """Which of `count` witnesses a batch holds. They come in turn, each once at the most."""
    rate = min(count, batch_size * SHARE)
    turns = np.arange(int(batch_index * rate), int((batch_index + 1) * rate))
    chosen: list[int] = (turns % max(count, 1)).tolist()
    return chosen
