"""A gadget's logical error rate and acceptance under depolarizing noise.

Shots are drawn at several strengths, at which a call has about as many faults as make it fail. The
chance of a shot depends only on its faults and its length, so the same shots serve every strength.
"""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np

from qecwitness.errors import InputError
from qecwitness.gadgets.sampling import FAILED, REJECTED
from qecwitness.gadgets.subject import GadgetSubject
from qecwitness.options import DEFAULT_SECONDS, RateOptions
from qecwitness.rates.hits import Floats
from qecwitness.rates.results import Rate
from qecwitness.rates.strata import spread
from qecwitness.search.driver import Search
from qecwitness.search.results import Finding, Run
from qecwitness.search.subject import Subject
from qecwitness.workers.endings import Ending
from qecwitness.workers.pool import Pool, Resident

_TASK_STEPS = 300_000  # about a third of a second
_TASKS = 4  # between looks at the error, whatever the number of workers
_LEAST_FAILURES = 30  # fewer give no trustworthy variance
_STRONGEST = 0.25  # of the noise that is sampled
_PROOF_SHARE = 0.3  # of the time
_THRESHOLDS = np.geomspace(1e-8, _STRONGEST, 600)

Counts = Counter[tuple[int, int, int]]
"""Shots by their outcome, their faults, and the steps that could have had one."""


class NoisyShots:
    """Drawn in equal numbers at each of `noises`."""

    def __init__(self, counts: Counts, noises: Sequence[float]) -> None:
        self.total, self._counts = counts.total(), np.array(list(counts.values()))
        self._outcomes, self.faults, self._steps = np.array(list(counts)).T
        self._drawn = np.logaddexp.reduce(list(map(self._log_chance, noises))) - math.log(
            len(noises)
        )
        self.failed = self._outcomes == FAILED
        self.failures = int(self._counts[self.failed].sum())

    def rate(self, noise: float) -> tuple[float, float, float]:
        """Among accepted shots; its relative standard error; and the acceptance."""
        weights = np.exp(self._log_chance(noise) - self._drawn)
        accepted = weights * (self._outcomes != REJECTED)
        kept = max(float(accepted @ self._counts), 1e-300)
        rate = float(weights * self.failed @ self._counts) / kept
        variance = (accepted * (self.failed - rate) / kept / max(rate, 1e-300)) ** 2 @ self._counts
        acceptance = kept / float(weights @ self._counts)
        return rate, math.sqrt(variance) if rate else math.inf, acceptance

    def leading_term(self) -> tuple[int, float, float]:
        """The fewest faults seen to fail, the coefficient of that power of p, and its error."""
        order = int(self.faults[self.failed].min())
        values: Floats = np.exp(-self._drawn) * (self.failed & (self.faults == order))
        total = float(values @ self._counts)
        return order, total / self.total, math.sqrt(values**2 @ self._counts) / total

    def unseen(self, noise: float, proved: int) -> float:
        """What weights with no failure so far, lighter than any seen, could add to the rate."""
        weights, rate = np.exp(self._log_chance(noise) - self._drawn), 0.0
        for count in range(
            proved + 1, int(self.faults[self.failed].min(initial=self.faults.max()))
        ):
            rate += 3 * float(weights[self.faults == count].max(initial=0)) / self.total
        return rate / max(self.rate(noise)[2], 1e-300)

    def pseudo_threshold(self, strongest: float) -> float | None:
        """The noise up to which the gadget fails less often than one step does."""
        noises = _THRESHOLDS[strongest >= _THRESHOLDS]
        worse = next((i for i, noise in enumerate(noises) if self.rate(noise)[0] >= noise), 0)
        return float(noises[worse]) if worse else None

    def _log_chance(self, noise: float) -> Floats:
        return np.asarray(
            self.faults * math.log(noise) + (self._steps - self.faults) * math.log1p(-noise)
        )


class ShotWorker(Resident):
    def __init__(self, subject: GadgetSubject) -> None:
        self._replayer = subject.open()
        self.close = self._replayer.close  # type: ignore[method-assign]

    def sample(self, noises: list[float], shots: int, seed: int) -> Counts:
        rows = self._replayer.sample(noises, shots, seed)
        return Counts({(outcome, faults, steps): count for outcome, faults, steps, count in rows})


def gadget_rates(
    subject: Subject,
    name: str,
    options: RateOptions,
    scales: Sequence[float],
    progress: Callable[[str], None],
) -> list[Rate]:
    """A short proof comes first: it finds what leaves no rate, and rules out light failures."""
    if not isinstance(subject, GadgetSubject):
        raise InputError(
            f"{name} has no noise model, so it has no rate. Give a circuit or a gadget."
        )
    if options.noise * max(scales) >= 1:
        raise InputError(f"The noise would be {options.noise * max(scales):g}. Keep it below 1.")
    rates = [Rate(target=name, subject=name, scale=scale, method="faults") for scale in scales]
    until = time.time() + options.seconds
    seconds = min(DEFAULT_SECONDS, _PROOF_SHARE * options.seconds)
    subject.options = replace(subject.options, seconds=seconds)
    proof = Search(subject, teardown=False).run()
    findings = [found for found in proof.findings if found.kind in ("crash", "hang", "unhandled")]
    subject.process = None  # the search has closed it
    try:
        if not findings:
            _estimate(subject, proof, rates, options, until, progress)
    except Ending as error:
        message = f"Past its promise, the gadget {error.message}."
        findings = [Finding(kind=error.kind, stage="gadget", cause=error.cause, message=message)]
    for rate in rates:
        rate.seconds = round(time.time() - subject.started, 3)
        if findings:
            rate.findings, rate.rate, rate.interval, rate.converged = findings, None, None, False
    return rates


def _estimate(
    subject: GadgetSubject,
    proof: Run,
    rates: list[Rate],
    options: RateOptions,
    until: float,
    progress: Callable[[str], None],
) -> None:
    lightest = min((len(finding.fault) for finding in proof.findings), default=math.inf)
    proved, seeds = (
        int(min(proof.exhaustive_weight, lightest - 1)),
        itertools.count(subject.options.seed << 32),
    )
    wanted, counts = [options.noise * rate.scale for rate in rates], Counts()
    with Pool(
        partial(ShotWorker, subject), subject.options.workers, subject.options.cluster, here=True
    ) as pool:
        [(_, _, steps)] = pool.submit(methodcaller("sample", [0.0], 1, 0)).result()
        steps = max(1, steps)
        means = [faults / steps for faults in range(max(1, proved), subject.promise + 3)]
        noises = [min(mean, _STRONGEST) for mean in means] + [p for p in wanted if p > means[0]]
        shots = math.ceil(_TASK_STEPS / (steps + 100) / len(noises))
        while not all(rate.converged for rate in rates) and (not counts or time.time() < until):
            tasks = [methodcaller("sample", noises, shots, next(seeds)) for _ in range(_TASKS)]
            for future in list(map(pool.submit, tasks)):
                counts += future.result()
            drawn = NoisyShots(counts, noises)
            for rate, noise in zip(rates, wanted, strict=True):
                _fill_in(
                    rate, drawn, noise, proved, options.rel_error, time.time() - subject.started
                )
            progress(f"{rates[0].target}: {rates[0].rate:.2g}")
    threshold = drawn.pseudo_threshold(max(noises))
    for rate in rates:
        rate.pseudo_threshold, rate.exhaustive_weight = threshold, proved
        rate.replays += proof.replays
        rate.notes += [f"`test` has a finding: {finding.message}" for finding in proof.findings]


def _fill_in(
    rate: Rate, shots: NoisyShots, noise: float, proved: int, goal: float, seconds: float
) -> None:
    rate.noise, rate.replays = noise, shots.total
    rate.rate, error, rate.kept = shots.rate(noise)
    unseen = shots.unseen(noise, proved)
    if not shots.failures:
        rate.interval = 0.0, min(1.0, unseen or 1)
        rate.missing = "No failure was seen. Raise --seconds."
        return
    low, high = spread(rate.rate, error)
    rate.interval = low, min(1.0, high + unseen)
    rate.leading_order, rate.leading_coefficient, term_error = shots.leading_term()
    lacking = max(error / goal, term_error / goal / 2) ** 2, unseen / goal / max(rate.rate, 1e-300)
    shortfall = max(*lacking, _LEAST_FAILURES / shots.failures)
    rate.converged, rate.missing = shortfall <= 1, None
    if not rate.converged:
        why = f"The relative error is {error:.0%}, and that of the leading term {term_error:.0%}"
        why = why if shortfall != lacking[1] else "Lighter failures could be unseen"
        rate.missing = f"{why}. It would take about --seconds {max(1.5, shortfall) * seconds:.0f}."
