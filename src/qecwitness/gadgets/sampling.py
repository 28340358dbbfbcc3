"""Runs a gadget under depolarizing noise, at strengths where it fails often enough to count."""

import math
import time
from collections import Counter
from typing import Any

from qecwitness.gadgets.blocks import Block, Revived
from qecwitness.gadgets.rules import is_rejection
from qecwitness.gadgets.steps import STEP, Endless, waiting
from qecwitness.gadgets.survey import OutOfBudget, Surveyor
from qecwitness.gadgets.trails import NEXT_CALL, States, unwind
from qecwitness.gadgets.walker import Plan, Replanned, Start, Walker

REJECTED, PASSED, FAILED = range(3)


class NoisyWalker(Walker):
    """Carries one state, and strikes each step with the probability `noise`.

    Attributes:
        faults, exposed: the steps that were struck, and those that could have been.
    """

    noise, faults, exposed = 0.0, 0, 0

    def strike(self, block: Block, moved: States) -> None:
        if not self.noise:
            return
        sites, place = block.sites, -1
        self.exposed += len(sites)
        while (place := place + 1 + int(self.rng.expovariate(-math.log1p(-self.noise)))) < len(sites):
            effects = block.effects_at[sites[place]]
            code, (effect, (_, trail)) = self.rng.randrange(1, len(effects)), moved.popitem()
            moved[effect ^ effects[code]] = 0, (trail, STEP * sites[place] + code)
            self.faults += 1


class Sampler:
    """A correction fails if a clean call after it does not restore the state. A preparation fails
    if it accepts an output that is wrong on more qubits than the promise."""

    def __init__(self, surveyor: Surveyor) -> None:
        self._surveyor, self._rule = surveyor, surveyor.rule
        self._plan, self._inputs = Plan(covers_coins=False), waiting("input", range(self._rule.data))
        self._walker: NoisyWalker | None = None
        self._clean: dict[tuple[Start, int], tuple[Start, int]] = {}

    def sample(self, noises: list[float], seed: int, seconds: float, stall: float) -> dict[str, Any]:
        """Shots at each noise in turn. Gives how many had each (outcome, faults, exposed steps)."""
        counts, until = Counter[tuple[int, int, int]](), time.monotonic() + seconds
        try:
            while not counts or time.monotonic() < until:
                try:
                    counts.update(self._shots(noises, seed := seed + 1, stall))
                except (Replanned, Revived):
                    self._walker = None
                    self._clean.clear()
        except Endless as ending:
            self._walker = None
            return {"counts": [], "stopped": unwind(ending.args[0])}
        return {"counts": [[*key, count] for key, count in counts.items()], "stopped": None}

    def _shots(self, noises: list[float], seed: int, stall: float) -> list[tuple[int, int, int]]:
        surveyor = self._surveyor
        walker = self._walker = self._walker or NoisyWalker(surveyor.gadget, self._rule, self._plan, surveyor.memory)
        walker.rng.seed(seed)
        shots = []
        for noise in noises:
            walker.noise, walker.faults, walker.exposed = noise, 0, 0
            shots.append((self._shot(walker), walker.faults, walker.exposed))
        return shots

    def _shot(self, walker: NoisyWalker) -> int:
        """Past the promise anything may happen, so an exception is a failure and no finding."""
        start, states = walker.start, {walker.shapes.start[1]: (0, None)}
        if not self._rule.prepares:
            states = walker.through(walker.block(start.shape, self._inputs), states)
        answer, end, states = next(walker.call(start, states))
        walker.noise = 0
        if isinstance(answer, Exception):
            return FAILED
        if self._rule.prepares and is_rejection(answer):
            return REJECTED
        if not self._rule.prepares:
            answer, end, states = next(walker.call(end, states))
        watch = walker.block(end.shape, self._rule.watchers, last=True)
        [symptom] = walker.through(watch, states)
        wrong = isinstance(answer, Exception) or self._rule.verdict(symptom, self._surveyor.promise)
        return FAILED if wrong else PASSED
