"""What can be evaluated or learned from: baselines, references and users' decoders."""

from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from typing import Protocol, runtime_checkable

import numpy as np

from qecwitness.errors import InputError, UnsupportedModelError
from qecwitness.gym.bits import from_ints, pack, to_ints
from qecwitness.gym.frames import Frame
from qecwitness.gym.levels import Level
from qecwitness.gym.matching import matching_decoder
from qecwitness.gym.options import TEACHERS, EpisodeOptions, PromptStyle, require_one_of
from qecwitness.gym.prose import NO_CORRECTION
from qecwitness.model.faults import Packed

BASELINES = ("zeros", "random", "pymatching", "pymatching-correlated", "optimal")
_REMEMBERED_SYNDROMES = 1 << 20  # about 100 MB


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


class PromptPolicy:
    """Answers with what a function replies to a list of prompts."""

    def __init__(self, reply: Callable[[list[str]], Sequence[str]], style: PromptStyle) -> None:
        self._reply, self._style = reply, style

    def answer(self, level: Level, events: Packed) -> Sequence[str]:
        return self._reply(level.prompts(events, self._style))


class AskedOnce:
    """Asks a policy once for each distinct syndrome of one level."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._said: dict[int, str] = {}

    def answer(self, level: Level, events: Packed) -> list[str]:
        if len(self._said) > _REMEMBERED_SYNDROMES:
            self._said.clear()
        syndromes = to_ints(events)
        if new := [syndrome for syndrome in dict.fromkeys(syndromes) if syndrome not in self._said]:
            texts = self._policy.answer(level, from_ints(new, level.num_detectors))
            if isinstance(texts, str) or not isinstance(texts, Sized) or len(texts) != len(new):
                raise InputError(
                    f"The policy gave {texts!r:.80} for {len(new)} syndromes. Give a text for each."
                )
            if wrong := [text for text in texts if not isinstance(text, str)]:
                raise InputError(f"The policy answered {wrong[0]!r:.80}. Answer with a str.")
            self._said.update(zip(new, texts, strict=True))
        return list(map(self._said.__getitem__, syndromes))


class ConstantPolicy:
    baseline = True

    def __init__(self, text: str) -> None:
        self._text = text

    def answer(self, level: Level, events: Packed) -> list[str]:
        return [self._text] * len(events)


class RandomPolicy:
    """A uniformly random Pauli on every data qubit, or a random flip of each observable."""

    def __init__(self, seed: int | None = None) -> None:
        self._random = np.random.default_rng(seed)

    def answer(self, level: Level, events: Packed) -> list[str]:
        if not level.readout:
            flips = self._random.integers(0, 2, (len(events), level.num_observables), np.uint8)
            return level.answers(events, pack(flips))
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
    if level.has_matching:
        return DecoderPolicy(level.matched_flips)
    return DecoderPolicy(matching_decoder(level.target, correlated=False))  # it says why not


@contextmanager
def open_policy(
    name: str,
    level: Level,
    *,
    seed: int | None = None,
    python: str | None = None,
    prompt_style: PromptStyle = EpisodeOptions.prompt_style,
) -> Iterator[Policy]:
    """A baseline, a decoder as `qecwitness test` takes it, or code that answers in text."""
    if name == "zeros":
        yield ConstantPolicy(NO_CORRECTION)
    elif name == "random":
        yield RandomPolicy(seed)
    elif name == "optimal" or (name in BASELINES and python is None):
        yield teacher(level, name)
    else:
        from qecwitness.gym.own_policies import open_own

        with open_own(name, level, python, prompt_style) as policy:
            yield policy
