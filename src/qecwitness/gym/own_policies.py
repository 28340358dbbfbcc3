"""A user's code as a policy: a decoder, an object with `answer`, or a function of prompts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from qecwitness.decoders.process import DecoderProcess, decoder_program, origin_of
from qecwitness.errors import InputError, QecWitnessError, UnsupportedModelError
from qecwitness.gym.bits import from_ints
from qecwitness.gym.levels import Level
from qecwitness.gym.options import PromptStyle
from qecwitness.gym.policies import BASELINES, DecoderPolicy, Policy, PromptPolicy
from qecwitness.model.faults import Packed
from qecwitness.workers.endings import Ending
from qecwitness.workers.errors import describe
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
            declined = isinstance(error, UnsupportedModelError)
            if python or fatal or declined or origin_of(place) != "own":
                raise
            try:
                found = _text_policy(place, level, style)
            except _Unanswered as failure:
                raise InputError(f"{error} Given a prompt instead, {failure}") from None
            if not found:
                raise
            policy = _Guarded(name, found)
        yield policy


class _Unanswered(Exception):
    """A function raised on a prompt too, which may be the error that its author needs to see."""


def _text_policy(name: str, level: Level, style: PromptStyle) -> Policy | None:
    (prompt,) = level.prompts(from_ints([0], level.num_detectors), style)
    try:
        found = load_object(name)
        if hasattr(found, "answer"):
            policy: Policy = found() if isinstance(found, type) else found
            return policy
        one_by_one: Callable[[str], Any] = cache(found)
    except (Exception, SystemExit):
        return None
    failure = None
    try:
        if isinstance(one_by_one(prompt), str):
            return PromptPolicy(lambda prompts: list(map(one_by_one, prompts)), style)
    except (Exception, SystemExit) as error:
        failure = _raised(error)
    with suppress(Exception, SystemExit):
        (reply,) = found([prompt])
        if isinstance(reply, str):
            return PromptPolicy(found, style)
    if failure:
        raise _Unanswered(f"it {failure}, on one with no detection events.")
    return None


def _raised(error: BaseException) -> str:
    return "raised {name}: {text} at {place}".format_map(describe(error))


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
            raise InputError(f"{self._name} {_raised(error)}. Correct it.") from error
