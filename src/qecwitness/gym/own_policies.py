"""A user's code as a policy: a decoder, an object with `answer`, or a function of prompts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from qecwitness.decoders.process import DecoderProcess, decoder_program, origin_of
from qecwitness.errors import InputError, QecWitnessError
from qecwitness.gym.bits import from_ints
from qecwitness.gym.levels import Level
from qecwitness.gym.options import PromptStyle
from qecwitness.gym.policies import BASELINES, DecoderPolicy, Policy, PromptPolicy
from qecwitness.model.faults import Packed
from qecwitness.workers.endings import Ending
from qecwitness.workers.loading import load_object


@contextmanager
def open_own(name: str, level: Level, python: str | None, style: PromptStyle) -> Iterator[Policy]:
    """A decoder runs in a process of its own. What proves to be none is tried on text, here."""
    program = decoder_program(name, python)
    with ExitStack() as stack:
        policy: Policy
        try:
            decoder = stack.enter_context(DecoderProcess(program))
            decoder.compile(level.target.dem_text)
            policy = DecoderPolicy(decoder.predict, baseline=name in BASELINES)
        except (InputError, Ending) as error:
            stack.close()
            place, fatal = program.name or "", isinstance(error, Ending) and error.fatal
            if python or fatal or origin_of(place) != "own":
                raise
            if not (found := _text_policy(place, level, style)):
                raise
            policy = _Guarded(name, found)
        yield policy


def _text_policy(name: str, level: Level, style: PromptStyle) -> Policy | None:
    (prompt,) = level.prompts(from_ints([0], level.num_detectors), style)
    with suppress(Exception, SystemExit):
        found = load_object(name)
        if hasattr(found, "answer"):
            policy: Policy = found() if isinstance(found, type) else found
            return policy
        one_by_one: Callable[[str], Any] = cache(found)
        with suppress(Exception):
            if isinstance(one_by_one(prompt), str):
                return PromptPolicy(lambda prompts: list(map(one_by_one, prompts)), style)
        (reply,) = found([prompt])
        if isinstance(reply, str):
            return PromptPolicy(found, style)
    return None


class _Guarded:
    """Makes an exception in the user's code their error, and not a bug of ours."""

    def __init__(self, name: str, policy: Policy) -> None:
        self._name, self._policy = name, policy

    def answer(self, level: Level, events: Packed) -> Sequence[str]:
        try:
            return self._policy.answer(level, events)
        except QecWitnessError:
            raise
        except Exception as error:
            raise InputError(f"{self._name} raised {error!r:.300}. Correct it.") from error
