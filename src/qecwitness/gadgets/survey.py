"""One piece of a gadget's search, inside its worker: a share of a proof, or an aimed search."""

import gc
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal

from qecwitness.gadgets.blocks import Revived, Sites
from qecwitness.gadgets.definition import Gadget
from qecwitness.gadgets.memory import Memory
from qecwitness.gadgets.plan import Plan, Replanned
from qecwitness.gadgets.playback import Playback, Played
from qecwitness.gadgets.proof import Proof
from qecwitness.gadgets.rules import Rule
from qecwitness.gadgets.steps import CALL, COIN, STEP, Endless, Step
from qecwitness.gadgets.straight import Straight
from qecwitness.gadgets.summaries import SummarisingWalker, WatchedWalker
from qecwitness.gadgets.trails import unwind
from qecwitness.gadgets.walker import Walker
from qecwitness.model.failures import Problem
from qecwitness.workers.loading import is_users

_TICK_SECONDS = 0.02
_TRIAL_STALL = 0.125  # of a stall, for a run that only tries whether a shortcut applies
_AFTER_A_FINDING = 0.3  # seconds in which to meet other problems of the same weight
_ANCILLA_SITES = 8  # every other aimed search allows one in so many steps that touch no data
# Sampled coins are drawn again so often, within the seconds, so that a lucky pass is unlikely.
_REDRAWS, _REDRAW_SECONDS = 2000, 0.5


@dataclass(frozen=True)
class Share:
    """Allows one share of the steps. Faults on one data qubit merge, so they stay together."""

    number: int
    shares: int
    data: int

    def __call__(self, step: Step) -> bool:
        qubit = min(step.qubits, default=0)
        return (qubit if qubit < self.data else self.shares - 1) % self.shares == self.number


@dataclass(frozen=True)
class Focus:
    """Allows the steps on a few data qubits, in any round, and some that touch no data."""

    qubits: frozenset[int]
    data: int
    salt: int

    def __call__(self, step: Step) -> bool:
        if min(step.qubits, default=0) < self.data:
            return not self.qubits.isdisjoint(step.qubits)
        return self.salt % 2 == 0 == hash((*step.qubits, self.salt)) % _ANCILLA_SITES


class OutOfBudget(BaseException):
    pass


class Surveyor:
    """Keeps what is learnt of a gadget from one survey to the next."""

    def __init__(self, gadget: Gadget, strict: bool) -> None:
        self.gadget, self.rule, self.promise = gadget, Rule(gadget, strict), 0
        self.plan, self.memory = Plan(), Memory(gadget.run)
        self.on_run: Callable[[list[int]], None] | None = None
        self.known: set[Problem] = set()
        self._walker: Walker | None = None
        self._proofs: dict[int, Proof] = {}
        self._straight: Straight | Literal[False] | None = None
        self._trials = 0
        self._runs, self._until, self._stalled, self._playing = 0, 0.0, False, False

    @property
    def runs(self) -> int:
        return self._runs + (self._walker.runs if self._walker else 0)

    def watch(self, on_run: Callable[[list[int]], None]) -> None:
        """It is told of each fault before the code runs on it, so that a crash can be traced."""
        self.on_run = on_run
        self._start_again()

    def play(
        self, fault: list[int], most_calls: float = math.inf, *, locate: bool = False
    ) -> Played:
        self._runs += 1
        if self.on_run:
            self.on_run(fault)
        self.memory.restore(0)
        self._playing = True
        try:
            return Playback(self.gadget, self.rule, self.promise, fault).run(
                most_calls, locate=locate
            )
        finally:
            self._playing = False

    def survey(
        self,
        weight: int,
        sites: Share | Focus,
        seed: int,
        seconds: float,
        most: float,
        stall: float,
    ) -> tuple[dict[Problem, list[int]], bool]:
        """The faults that Stim confirms, and whether all were tried. `most` limits the runs."""
        found: dict[Problem, list[int]] = {}
        self._until = time.monotonic() + seconds
        try:
            with self.watchdog(self.runs + most, stall):
                while True:
                    try:
                        return found, self._search(weight, sites, seed, found)
                    except (Replanned, Revived):
                        self._start_again()
        except OutOfBudget:
            self._proofs.clear()
        except Endless as endless:
            self._start_again()
            hang, fault = Problem("hang", "gadget"), unwind(endless.args[0])
            if self._stalled:  # waiting for it again is left to the driver
                found[hang] = fault
            else:
                self._confirm(hang, fault, found)
        return found, False

    def _search(
        self, weight: int, sites: Sites, seed: int, found: dict[Problem, list[int]]
    ) -> bool:
        walker = self._walker = self._walker or self._new_walker()
        if self._straight is None:
            may_be = self.rule.prepares and self.memory.complete and not self.on_run
            self._straight = (may_be and Straight.of(self.gadget, self.rule, self._trial)) or False
        walker.interruption, self._stalled = None, False
        walker.rng.seed(seed)
        if straight := self._straight:
            fault = isinstance(sites, Share) and not sites.number and straight.suspect(weight)
            return not fault or self._confirm(Problem("spread", "gadget"), fault, found)
        is_share, started = isinstance(sites, Share), time.monotonic()
        walker.allow([None if is_share else sites] * weight + [sites])
        for _ in range(1 if self.plan.covers_coins or weight > 1 else _REDRAWS):
            proof = Proof(walker, weight)
            if is_share and self.plan.covers_coins:
                proof = self._proofs.setdefault(weight, proof)
            for problem, trail in proof.suspects():
                if problem not in found and not self._confirm(problem, unwind(trail), found):
                    self._doubt_shortcuts()
                    return False
            if found or time.monotonic() > started + _REDRAW_SECONDS:
                break
        return True

    def _trial(self) -> None:
        self._trials += 1
        self.memory.restore(0)

    def _confirm(self, problem: Problem, fault: list[int], found: dict[Problem, list[int]]) -> bool:
        """Most failures need neither particular coins nor an empty call, which only clutter."""
        atoms = [number for number in fault if number % STEP < COIN]
        earlier = [atom - CALL for atom in atoms if min(atoms) >= CALL]
        for tried in [earlier] * bool(earlier) + [atoms, fault]:
            if (shown := self.play(tried).problem) == problem or (shown and tried is fault):
                found[shown or problem] = found[problem] = tried
                if problem not in self.known:
                    self._until = min(self._until, time.monotonic() + _AFTER_A_FINDING)
                return True
        return False

    def _doubt_shortcuts(self) -> None:
        """A failure that Stim does not show may come from a copy that behaves differently."""
        if self.plan.sealed or self.plan.forgetful:
            self.plan.sealed = self.plan.forgetful = False
            raise Replanned

    def _new_walker(self) -> Walker:
        self.memory.restore(0)
        if (on_run := self.on_run) is None:
            return SummarisingWalker(self.gadget, self.rule, self.plan, self.memory)
        walker = WatchedWalker(self.gadget, self.rule, self.plan, self.memory)
        walker.watch = lambda trail: on_run(unwind(trail))
        return walker

    def _start_again(self) -> None:
        self._runs, self._walker = self.runs, None
        self._proofs.clear()

    @contextmanager
    def watchdog(self, most_runs: float, stall: float) -> Iterator[None]:
        """Ends the search at its budget, and a run that takes `stall` seconds of processor time."""
        begun, ticks, self._stalled = (0, 0), 0, False

        def tick(_: int, frame: FrameType | None) -> None:
            nonlocal begun, ticks
            before, begun = begun, (self.runs, self._trials)
            ticks = ticks * (begun == before) + _in_users_code(frame)
            if self._walker is None or self._playing:
                return
            is_trial = self._straight is None and self._trials > 1  # the first may compile code
            if ticks * _TICK_SECONDS > stall * (_TRIAL_STALL if is_trial else 1):
                self._stalled, ticks = True, 0
                self._walker.interrupt(Endless(self._walker.trail))
            if ticks < 2 and (time.monotonic() > self._until or self.runs > most_runs):
                self._walker.interrupt(OutOfBudget())

        before = signal.signal(signal.SIGVTALRM, tick)
        signal.setitimer(signal.ITIMER_VIRTUAL, _TICK_SECONDS, _TICK_SECONDS)
        gc.disable()  # millions of trails hold no cycle, and walking them would double the time
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, before)
            gc.freeze()
            gc.enable()


def _in_users_code(frame: Any) -> bool:
    while frame and not is_users(frame.f_code.co_filename):
        if frame.f_globals.get("__name__") in (Walker.__module__, WatchedWalker.__module__):
            return False
        frame = frame.f_back
    return frame is not None
