"""Runs a gadget under depolarizing noise, at strengths where it fails often enough to count."""

import math
from collections import Counter
from contextlib import suppress

from qecwitness.gadgets.blocks import Block, Revived
from qecwitness.gadgets.plan import Plan, Replanned
from qecwitness.gadgets.rules import is_rejection
from qecwitness.gadgets.steps import STEP, Endless, waiting
from qecwitness.gadgets.survey import Surveyor
from qecwitness.gadgets.trails import States
from qecwitness.gadgets.walker import Walker

REJECTED, PASSED, FAILED = range(3)


class NoisyWalker(Walker):
    """Carries one state, and strikes each step with the probability `noise`.

    Attributes:
        faults, exposed: the steps that were struck, and those that could have been.
    """

    noise: float | None = None
    faults = exposed = 0

    def strike(self, block: Block, moved: States) -> None:
        if self.noise is None:
            return
        sites, place = block.sites, -1
        self.exposed += len(sites)
        while self.noise and (
            place := place + 1 + int(self.rng.expovariate(-math.log1p(-self.noise)))
        ) < len(sites):
            effects = block.effects_at[sites[place]]
            code, (effect, (_, trail)) = self.rng.randrange(1, len(effects)), moved.popitem()
            moved[effect ^ effects[code]] = 0, (trail, STEP * sites[place] + code)
            self.faults += 1


class NoisySampler:
    """A correction fails if a clean call after it does not restore the state. A preparation fails
    if it accepts an output that is wrong on more qubits than the promise."""

    def __init__(self, surveyor: Surveyor) -> None:
        self._surveyor, self._rule = surveyor, surveyor.rule
        self._plan, self._inputs = (
            Plan(covers_coins=False),
            waiting("input", range(self._rule.data)),
        )
        self._walker: NoisyWalker | None = None

    def sample(self, noises: list[float], shots: int, seed: int) -> list[list[int]]:
        """So many shots at each noise, counted in rows of outcome, faults, steps and number."""
        while True:
            surveyor, counts = self._surveyor, Counter[tuple[int, int, int]]()
            walker = self._walker or NoisyWalker(
                surveyor.gadget, self._rule, self._plan, surveyor.memory
            )
            self._walker = None
            walker.rng.seed(seed)
            with suppress(Replanned, Revived):
                for noise in noises * shots:
                    walker.noise, walker.faults, walker.exposed, walker.interruption = (
                        noise,
                        0,
                        0,
                        None,
                    )
                    try:
                        outcome = self._shot(walker)
                    except Endless:
                        outcome = FAILED
                    counts[outcome, walker.faults, walker.exposed] += 1
                self._walker = walker
                return [[*key, count] for key, count in counts.items()]

    def _shot(self, walker: NoisyWalker) -> int:
        """Past the promise anything may happen, so an exception only counts as a failure."""
        start = walker.start
        states: States = {walker.shapes.start[1]: (0, None)}
        if not self._rule.prepares:
            states = walker.through(walker.block(start.shape, self._inputs), states)
        answer, end, states = next(walker.call(start, states))
        walker.noise = None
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
