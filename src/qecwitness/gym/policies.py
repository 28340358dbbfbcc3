"""What can be evaluated or learned from: baselines, references and users' decoders."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol, runtime_checkable

import numpy as np

from qecwitness.errors import UnsupportedModelError
from qecwitness.gym.bits import pack, to_ints
from qecwitness.gym.frames import Frame
from qecwitness.gym.levels import Level
from qecwitness.gym.matching import matching_decoder
from qecwitness.gym.options import TEACHERS, require_one_of
from qecwitness.gym.prose import NO_CORRECTION
from qecwitness.model.faults import Packed

BASELINES = ("zeros", "random", "pymatching", "pymatching-correlated", "optimal")


@runtime_checkable
class Policy(Protocol):
    def answer(self, level: Level, events: Packed) -> Sequence[str]:
        """One text per row of packed detection events; `level.prompts(events)` words them."""


class DecoderPolicy:
    """Answers with the reference frame of the class that a decoder predicts.

    Attributes:
        baseline: whether it is one of ours, and so known to be quick.
    """

    def __init__(self, predict: Callable[[Packed], Packed], *, baseline: bool = True) -> None:
        self.predict, self.baseline = predict, baseline

    def answer(self, level: Level, events: Packed) -> list[str]:
        return level.answers(events, self.predict(events))


class ConstantPolicy:
    baseline = True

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
    """A reference decoder. The best is the optimum, else correlated matching, else plain."""
    require_one_of(TEACHERS, "teacher", name)
    if name == "optimal" or (name == "best" and level.has_optimum):
        return DecoderPolicy(level.optimum.predict)
    if name == "pymatching-correlated":
        return DecoderPolicy(matching_decoder(level.target, correlated=True))
    if name == "best":
        with suppress(UnsupportedModelError):
            return teacher(level, "pymatching-correlated")
    return DecoderPolicy(level.matched_flips)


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
        from qecwitness.decoders.process import DecoderProcess, decoder_program

        with DecoderProcess(decoder_program(name, python)) as decoder:
            decoder.compile(level.target.dem_text)
            yield DecoderPolicy(decoder.predict, baseline=name in BASELINES)
