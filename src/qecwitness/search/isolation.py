"""Turns a suspect into a witness: the smallest calls that show it in a fresh process."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from qecwitness.model.failures import Failure, Problem
from qecwitness.model.faults import Fault, as_fault
from qecwitness.reference.likeliest import Effort, Undecided
from qecwitness.search.calls import Calls
from qecwitness.search.replayer import THOROUGH_EFFORT, Replayer
from qecwitness.search.shrink import shrink
from qecwitness.search.units import Suspect
from qecwitness.search.witness import Witness
from qecwitness.workers.endings import Ending

_LONGEST_SECONDS = 120.0  # in a run with no time limit
# Where a bug needs a huge batch, no shot can go, and each try replays them all.
_MOST_REPLAYS = 2_000_000
_RANDOM_ATTEMPTS = 20  # enough for a failure in one run of five
_RANDOM_SECONDS = 5.0  # at least, for those attempts: a short first try must not lose a finding
# A hang must outlast this many times the slowest answer to a part of its fault.
_HANG_FACTOR = 20
_LIGHT_HANG = 3  # atoms, up to which trying its parts is quicker than one more stall


class Isolation(NamedTuple):
    """The result of shrinking and confirming a suspect; no witness if it did not hold up.

    Attributes:
        minimal: nothing more can be dropped.
        unconfirmed: a problem that was met on the way, and did not recur.
        unfinished: from where shrinking can go on, if it ran out of time or replays.
    """

    witness: Witness | None
    replays: int
    minimal: bool = True
    unconfirmed: Problem | None = None
    unfinished: Suspect | None = None


class _OutOfTime(Exception):
    pass


class Isolator:
    def __init__(self, replayer: Replayer, seconds: float) -> None:
        self._replayer, self._pace = replayer, replayer.pace
        self._until = time.monotonic() + min(seconds, _LONGEST_SECONDS)
        self._replays_before = replayer.replays
        self._best: tuple[Calls, Failure] | None = None
        self._minimal = True
        self._is_random = False

    def isolate(self, suspect: Suspect) -> Isolation:
        problem = self._problem = suspect.problem
        if suspect.ending:
            failure = self._replayer.judge(Calls(), suspect.ending, problem, Effort(0))
            self._best = (Calls(), failure) if failure else None
            return self._result()
        if problem.kind == "hang" and self._settles_light_hang(suspect.calls[0].fault):
            return self._result()
        if problem.kind == "unstable" or not self._isolate_alone(suspect.calls[0].fault):
            self._problem = self._replayer.with_history(problem)
            unstable = self._problem.kind == "unstable"
            if any(self._reproduce(replace(c, against_alone=unstable)) for c in suspect.calls):
                if self._best and problem.kind == "hang":
                    self._outlasts(self._best[0], self._replayer.deadline)  # or merely pauses
                self._shrink_history()
            elif problem.kind != "hang":
                self._isolate_random(suspect)
        if self._best and problem.kind == "hang":
            self._confirm_hang(self._best[0])
        if self._best and not self._minimal:
            return self._result()._replace(unfinished=Suspect(problem, [self._best[0]]))
        return self._result()

    def check_teardown(self) -> Isolation:
        """Some teardowns go wrong only after a call, so a process that has had none gets one."""
        if not (self._replayer.live and self._replayer.history):
            with suppress(Undecided):
                self._replayer.check(Calls.single(()))
            self._replays_before = self._replayer.replays
        history = tuple(self._replayer.history)
        try:
            if self._replayer.live:
                self._replayer.shut_down()
        except Ending as error:
            self._problem, ways = error.problem, [Calls(), Calls.single(()), Calls(history)]
            if any(self._shows(replace(calls, shut_down=True)) for calls in ways):
                self._shrink_history()
            else:
                return self._result()._replace(unconfirmed=error.problem)
        return self._result()

    def _shows(self, calls: Calls, *, fresh: bool = True, deadline: float | None = None) -> bool:
        """Whether the calls show the problem; if so, they become the best so far.

        By default it waits only for a stall, which keeps shrinking quick where inputs hang.
        """
        deadline = deadline or self._pace.stall_seconds("", max(map(len, calls.batches), default=0))
        effort = THOROUGH_EFFORT if len(calls.fault) <= 1 else 1
        with suppress(Undecided):
            check = partial(self._replayer.check, fresh=fresh, deadline=deadline, effort=effort)
            if failure := check(calls, self._problem):
                self._best = calls, failure
                return True
        return False

    def _shrink(self, items: list[int], rebuild: Callable[..., Calls], fresh: bool = True) -> None:
        def still_fails(kept: list[int]) -> bool:
            replays = self._replayer.replays - self._replays_before
            if time.monotonic() > self._until or replays > _MOST_REPLAYS:
                raise _OutOfTime
            return self._shows(rebuild(kept), fresh=fresh)

        try:
            shrink(items, still_fails)
        except _OutOfTime:
            self._minimal = False

    def _settles_light_hang(self, fault: Fault) -> bool:
        """Waits once, for the full deadline. False if it ends alone, and so may need a history."""
        if len(fault) > _LIGHT_HANG:
            return False
        self._shrink(list(fault), Calls.single, fresh=False)
        self._confirm_hang(self._best[0] if self._best else Calls.single(fault))
        return bool(self._best)

    def _isolate_alone(self, fault: Fault) -> bool:
        """Shrinks without restarts, and falls back on them if state turns out to matter."""
        for fresh in (False, True):
            if self._shows(Calls.single(fault), fresh=fresh):
                self._shrink(list(fault), Calls.single, fresh)
                assert self._best
                # A crash or hang leaves a fresh process behind, but may not have started in one.
                if fresh or self._shows(self._best[0]):
                    return True
        self._best = None
        return False

    def _reproduce(self, calls: Calls) -> bool:
        """Tries ever more of the shots around the probe, since the nearest usually suffice."""
        reach, probe, shots = 16, calls.probe_number, calls.shots
        while not self._shows(
            calls.with_shots(range(max(0, probe - reach), min(shots, probe + reach)))
        ):
            if reach >= shots:
                return False
            reach = shots if time.monotonic() > self._until else 4 * reach
        return True

    def _shrink_history(self) -> None:
        """Drops shots, then atoms of the remaining shots, until nothing more can go."""
        size = None
        while self._best and self._minimal and size != (size := self._best[0].size):
            calls = self._best[0]
            if not calls.batches:
                return
            probe = calls.probe_number
            self._shrink([n for n in range(calls.shots) if n != probe], calls.with_shots)
            self._drop_probe(self._best[0])
            for call, batch in enumerate(self._best[0].batches):
                for shot in range(len(batch) if self._minimal else 0):
                    rebuild = partial(self._best[0].with_fault, call, shot)
                    self._shrink(list(as_fault(batch[shot])), rebuild)

    def _drop_probe(self, calls: Calls) -> None:
        """Where a whole call failed, the probe was a guess, and another shot may be the cause."""
        rest = np.delete(calls.batches[-1], calls.probe, axis=0)
        if len(rest) and not calls.against_alone:
            self._shows(replace(calls, batches=(*calls.batches[:-1], rest), probe=len(rest) - 1))

    def _isolate_random(self, suspect: Suspect) -> None:
        """Randomised code may show the problem only in some runs of the same calls."""
        self._problem, unstable = suspect.problem, suspect.problem.kind == "unstable"
        calls = replace(Calls.single(suspect.calls[0].fault), against_alone=unstable)
        until = max(self._until, time.monotonic() + _RANDOM_SECONDS)
        for _ in range(_RANDOM_ATTEMPTS):
            if time.monotonic() > until or self._shows(calls):
                break
        if self._best:
            self._best[1].details["Random"] = "It fails on this input only in some runs."
            self._is_random = True

    def _confirm_hang(self, calls: Calls) -> None:
        """So far it has only stalled. Now it gets the full deadline, and more if it is slow."""
        replayer, fault, slowest = self._replayer, calls.fault, 0.0
        for dropped in range(min(len(fault), 8)):
            part = Calls.single(fault[:dropped] + fault[dropped + 1 :])
            hangs_too = self._shows(part, fresh=False) and not self._minimal
            self._best, slowest = None, max(slowest, replayer.seconds)
            try:
                slow = not replayer.subject.promises(fault) and self._pace.is_slow(replayer.seconds)
                if hangs_too or (slow and replayer.is_slow_on(part.batches[0])):
                    return
            except Ending:
                return
        longest = max(map(len, calls.batches))
        self._outlasts(calls, max(replayer.deadline, _HANG_FACTOR * slowest * longest))

    def _outlasts(self, calls: Calls, deadline: float) -> None:
        """Keeps a stall only if it lasts this long. Otherwise the search learns to wait."""
        self._best = None
        if not self._shows(calls, deadline=deadline):
            self._pace.patience = max(self._pace.patience, 3 * self._replayer.seconds)

    def _result(self) -> Isolation:
        replayer, witness = self._replayer, None
        if self._best:
            calls, failure = self._best[0], replayer.elaborate(*self._best)
            if not self._minimal:
                failure.details["Not minimal"] = "Shrinking ran out of time or replays."
            elif self._is_random and len(calls.fault) > 1:
                failure.details["Not minimal"] = "A random failure is not shrunk."
            witness = replayer.subject.witness(calls, failure)
        minimal = not (witness and "Not minimal" in witness.details)
        return Isolation(witness, replayer.replays - self._replays_before, minimal)
