"""What can be evaluated or learned from: baselines, references and users' decoders."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np
import pymatching

from qecwitness.errors import InputError, did_you_mean
from qecwitness.gym.bits import pack, to_ints
from qecwitness.gym.frames import NO_CORRECTION, Frame
from qecwitness.gym.levels import Level
from qecwitness.model.faults import Packed

TEACHERS = ("best", "optimal", "pymatching", "pymatching-correlated")
BASELINES = ("zeros", "random", "pymatching", "pymatching-correlated", "optimal")


@runtime_checkable
class Policy(Protocol):
    def answer(self, level: Level, events: Packed) -> Sequence[str]:
        """One text per row of packed detection events; `level.prompts(events)` words them."""


class DecoderPolicy:
    """Answers with the reference frame of the class that a decoder predicts."""

    def __init__(self, predict: Callable[[Packed], Packed]) -> None:
        self.predict = predict

    def answer(self, level: Level, events: Packed) -> list[str]:
        return level.answers(events, self.predict(events))


class ConstantPolicy:
    def __init__(self, text: str) -> None:
        self._text = text

    def answer(self, level: Level, events: Packed) -> list[str]:
        return [self._text] * len(events)


class RandomPolicy:
    """A uniformly random Pauli on every data qubit."""

    def __init__(self, seed: int | None = None) -> None:
        self._random = np.random.default_rng(seed)

    def answer(self, level: Level, events: Packed) -> list[str]:
        x, z = self._random.integers(0, 2, (2, len(events), level.num_qubits), np.uint8)
        return list(map(str, map(Frame, to_ints(pack(x)), to_ints(pack(z)))))


def teacher(level: Level, name: str = "best") -> DecoderPolicy:
    """A reference decoder. The best is the optimum where it fits, else correlated matching."""
    if name not in TEACHERS:
        raise InputError(
            f"teacher={name!r} is unknown.{did_you_mean(name, TEACHERS)} "
            f"Use one of {', '.join(TEACHERS)}."
        )
    if name == "pymatching":
        return DecoderPolicy(level.matched_flips)
    if name == "optimal" or (name == "best" and level.has_optimum):
        return DecoderPolicy(level.optimum.predict)
    matching = pymatching.Matching.from_detector_error_model(
        level.target.dem, enable_correlations=True
    )
    options = {"bit_packed_shots": True, "bit_packed_predictions": True}
    return DecoderPolicy(partial(matching.decode_batch, enable_correlations=True, **options))


@contextmanager
def open_policy(
    name: str, level: Level, *, seed: int | None = None, python: str | None = None
) -> Iterator[Policy]:
    """A baseline, or any decoder that `qecwitness test` accepts, in a process of its own."""
    if name == "zeros":
        yield ConstantPolicy(NO_CORRECTION)
    elif name == "random":
        yield RandomPolicy(seed)
    elif name == "optimal" or (name in BASELINES and python is None):
        yield teacher(level, name)
    else:
        from qecwitness.subject.decoder import DecoderProcess, DecoderSpec

        with DecoderProcess(DecoderSpec.of(name, python=python)) as decoder:
            decoder.compile(level.target.dem_text)
            yield DecoderPolicy(decoder.predict)
