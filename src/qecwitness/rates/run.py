"""Runs the estimator on one target, and turns what it found into results."""

import importlib
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np

from qecwitness.decoders.process import SeveralDecoders
from qecwitness.decoders.subject import DecoderSubject
from qecwitness.decoders.witness import atoms_of
from qecwitness.errors import InconclusiveError, InputError, QecWitnessError
from qecwitness.model.failures import Kind
from qecwitness.model.faults import Fault, Faults, fault_weights, join_faults
from qecwitness.model.target import TargetLike
from qecwitness.options import Options, RateOptions
from qecwitness.rates.error_budget import ErrorBudget
from qecwitness.rates.estimate import Estimate
from qecwitness.rates.estimator import Estimator
from qecwitness.rates.hits import Floats
from qecwitness.rates.results import Cost, Rate, Rates, Ratio, Suppression
from qecwitness.rates.strata import spread
from qecwitness.rates.worker import DecoderFailed, RateWorker, TimeUp
from qecwitness.search.results import to_findings
from qecwitness.search.witness import Witness
from qecwitness.workers.pool import Pool
from qecwitness.workers.program import Program

_BLAMED = 400  # failures of each stratum that are put to the verdict, for a share within 5%
_COST_MARGIN = 0.05  # of the rate; a failure that shrinks to a finding may also fail without it
_AFTERWARDS = 0.25  # of the time, which may be added for costs and for comparisons

Progress = Callable[[str], None]


class RateRun:
    """All decoders and scales on one target. `witnesses` are by their paths."""

    def __init__(
        self,
        options: Options,
        rate_options: RateOptions,
        scales: Sequence[float],
        witnesses: dict[str, Witness],
        progress: Progress,
    ) -> None:
        self._options, self._rate_options, self._scales = options, rate_options, scales
        self._witnesses, self._progress = witnesses, progress

    def run(self, name: str, source: Any, decoders: list[Program]) -> Rates:
        """A decoder that gives no answer has its finding, and the others start again without it."""
        results, self._name = Rates(), name
        while decoders:
            try:
                if isinstance(source, InputError):
                    raise source
                found = self._attempt(source, decoders)
                return Rates(rates=found.rates + results.rates, comparisons=found.comparisons)
            except DecoderFailed as error:
                why, place = error.why, slice(error.decoder, error.decoder + 1)
                [failed], decoders = decoders[place], decoders.copy()
                decoders[place] = why.programs if isinstance(why, SeveralDecoders) else []
                if not isinstance(why, SeveralDecoders):
                    results.rates += self._unrated(failed, why)
            except InputError as error:
                results.rates += [rate for each in decoders for rate in self._unrated(each, error)]
                break
        return results

    def _unrated(self, decoder: Program, why: Witness | QecWitnessError) -> list[Rate]:
        rates = [Rate(target=self._name, subject=decoder.label, scale=s) for s in self._scales]
        for rate in rates:
            if isinstance(why, Witness):
                rate.findings = to_findings([(why, 0)], self._options.out, DecoderSubject.script)
            elif isinstance(why, InconclusiveError):
                rate.missing = str(why)
            else:
                rate.error = str(why)
        return rates

    def _attempt(self, source: TargetLike, decoders: list[Program]) -> Rates:
        options, results, started = self._options, Rates(), time.time()
        with ExitStack() as stack:
            first = stack.enter_context(
                DecoderSubject.load(source, decoders[0], options, self._name)
            )
            self._subjects = [
                first,
                *(DecoderSubject(first.stim_target, d, options) for d in decoders[1:]),
            ]
            for subject in self._subjects[1:]:
                subject.sector, subject.distance = first.sector, first.distance
            self._budget: ErrorBudget | None = None
            make = partial(RateWorker, self._subjects)
            pool = stack.enter_context(Pool(make, options.workers, options.cluster, here=True))
            # These would each hold up all workers later, and now the decoders are still loading.
            _ = first.promise, importlib.import_module("scipy.special")
            self._seeds = self._read_witnesses()
            goal, seeds = self._rate_options.rel_error, list(self._seeds.values())
            estimator = Estimator(self._subjects, pool, goal, seeds, self._report)
            for done, scale in enumerate(self._scales):
                left = (
                    self._rate_options.seconds
                    - sum(r.seconds for r in results.rates[:: len(decoders)])
                    - (time.time() - started)
                )
                seconds = max(
                    left / (len(self._scales) - done),
                    self._rate_options.seconds / 2 / len(self._scales),
                )
                estimate = estimator.run(scale, seconds)
                estimator.until = time.time() + max(1, _AFTERWARDS * seconds)
                rates = [self._rate(estimator, estimate, scale, d) for d in range(len(decoders))]
                results.comparisons += self._comparisons(estimator, estimate, rates)
                took, started = time.time() - started, time.time()
                for decoder, rate in enumerate(rates):
                    rate.seconds = round(took, 3)
                    rate.missing = self._missing(estimate, decoder, took)
                results.rates += rates
        return results

    def _read_witnesses(self) -> dict[str, Fault]:
        """Those whose atoms this target has."""
        model, faults = self._subjects[0].model, {}
        for path, witness in self._witnesses.items():
            atoms = [model.find(atom) for atom in atoms_of(witness) if atom not in model.certain]
            if None not in atoms:
                faults[path] = tuple(sorted(atom for atom in atoms if atom is not None))
        return faults

    def _report(self, estimate: Estimate) -> None:
        rates = ", ".join(f"{rate:.2g}" for rate in estimate.rates)
        error = math.sqrt(max(0, np.diag(estimate.covariance()).max()))
        self._progress(f"{self._name}: {rates}, within {error:.0%}")

    def _rate(self, estimator: Estimator, estimate: Estimate, scale: float, decoder: int) -> Rate:
        subject, mass = self._subjects[decoder], max(estimate.masses[decoder], 1e-300)
        faults, weights = _failures(estimate, decoder)
        shares = np.bincount(fault_weights(faults), weights / mass)
        rate = Rate(
            target=self._name,
            subject=subject.label,
            scale=scale,
            rate=float(estimate.rates[decoder]),
            interval=estimate.interval(decoder),
            converged=not (estimate.doubt(decoder) or estimate.contradiction(decoder)),
            replays=estimator.replays,
            method=estimate.method,
            kept=float(estimate.kept_shares[decoder]),
            distance=len(subject.distance.logical or ()) or None,
            exhaustive_weight=estimate.exact_weight,
            by_weight={int(w): float(shares[w]) for w in np.flatnonzero(shares)},
            notes=list(estimate.notes),
        )
        if estimate.method in ("paths", "annealing"):
            likeliest = np.sort(estimate.hits.rates)[::-1][: estimate.exact_weight + 1]
            rate.unseen = float(np.prod(likeliest))
        rate.notes += [
            f"{path} is not about this target."
            for path in self._witnesses
            if path not in self._seeds
        ]
        if self._seeds or min([estimate.lightest_mode, *rate.by_weight]) <= subject.promise:
            with suppress(TimeUp):
                rate.costs = self._costs(estimator, estimate, decoder)
        if self._rate_options.error_budget and len(faults):
            if subject.stim_target.circuit is None:
                rate.notes.append("An error budget needs a circuit.")
            else:
                self._budget = self._budget or ErrorBudget(subject.stim_target)
                rate.error_budget = self._budget(_derivatives(subject, estimate, scale, decoder))
        return rate

    def _missing(self, estimate: Estimate, decoder: int, seconds: float) -> str | None:
        if doubt := estimate.doubt(decoder):
            needed = estimate.shortfall(decoder) * seconds * len(self._scales)
            remedy = (
                f"It would take about --seconds {needed:.0f}"
                if needed < math.inf
                else "Raise --seconds or --scale"
            )
            return f"{doubt}. {remedy}."
        contradiction = estimate.contradiction(decoder)
        return contradiction and f"{contradiction}. Give a witness from `test` with --witness."

    def _costs(self, estimator: Estimator, estimate: Estimate, decoder: int) -> list[Cost]:
        """A failure counts as fixed if it shrinks to a finding of the kind."""
        rng, witnesses = np.random.default_rng(self._options.seed), dict[Kind, Witness]()
        blamed: dict[Kind, list[tuple[float, float]]] = defaultdict(list)
        masses = [(stratum, float(stratum.mean[decoder])) for stratum in estimate.strata]
        for stratum, mass in masses:
            faults, weights = stratum.failures(decoder)
            if len(faults):
                chosen = rng.choice(len(faults), _BLAMED, p=weights / weights.sum())
                kinds, found = estimator.ask("avoidable", decoder, faults[chosen])
                witnesses = found | witnesses
                for kind, count in kinds.items():
                    blamed[kind].append((mass, count / _BLAMED))
        given = {path: self._witnesses[path].kind for path in self._seeds}
        costs, total = [], max(sum(mass for _, mass in masses), 1e-300)
        for kind in dict.fromkeys([*given.values(), *blamed]):
            paths = [path for path in given if given[path] == kind]
            if not paths and kind in witnesses:
                [saved] = to_findings(
                    [(witnesses[kind], 0)], self._options.out, DecoderSubject.script
                )
                paths = [saved.witness] if saved.witness else []
            left = max(0.0, total - sum(mass * share for mass, share in blamed[kind]))
            costs.append(
                Cost(
                    kind=kind,
                    if_fixed=float(estimate.rates[decoder] * left / total),
                    margin=float(_COST_MARGIN * estimate.rates[decoder]),
                    witnesses=paths,
                )
            )
        return sorted(costs, key=lambda cost: cost.if_fixed)

    def _comparisons(
        self, estimator: Estimator, estimate: Estimate, rates: list[Rate]
    ) -> Iterator[Ratio]:
        covariance, base, target = estimate.covariance(), rates[0], self._subjects[0].stim_target
        for index, rate in enumerate(rates[1:], start=1):
            if not (rate.rate and base.rate):
                continue
            variance = covariance[0, 0] + covariance[index, index] - 2 * covariance[0, index]
            ratio = rate.rate / base.rate
            comparison = Ratio(
                target=self._name,
                scale=rate.scale,
                subject=rate.subject,
                baseline=base.subject,
                ratio=ratio,
                interval=spread(ratio, math.sqrt(max(0, variance)), estimate.observations),
            )
            faults = join_faults([_failures(estimate, decoder)[0] for decoder in (0, index)])
            lightest = faults[np.argsort(fault_weights(faults), kind="stable")[: 2 * _BLAMED]]
            with suppress(TimeUp):
                if found := estimator.ask("difference", 0, index, lightest):
                    comparison.fault = [
                        target.describe(target.model.atom(atom)) for atom in found[0]
                    ]
                    comparison.wrong = rates[found[1]].subject
            yield comparison


def _failures(estimate: Estimate, decoder: int) -> tuple[Faults, Floats]:
    faults, weights = zip(*(s.failures(decoder) for s in estimate.strata), strict=True)
    return join_faults(faults), np.concatenate(weights)


def _derivatives(subject: DecoderSubject, estimate: Estimate, scale: float, decoder: int) -> Floats:
    """Of the log rate by each atom's log probability: how much oftener failures hold the atom."""

    def presence(faults: Faults, weights: Floats) -> Floats:
        shots, slots = np.nonzero(faults >= 0)
        return np.bincount(faults[shots, slots], weights[shots], len(p)) / float(weights.sum())

    p = subject.model.probabilities * scale
    usual = presence(*estimate.kept.failures(decoder)) if estimate.kept else p
    return np.asarray((presence(*_failures(estimate, decoder)) - usual) / np.maximum(1 - p, 1e-9))


def suppression(rates: list[Rate]) -> Iterator[Suppression]:
    """Between each target and the next more distant one, for each decoder and scale."""
    groups = defaultdict(list)
    for rate in rates:
        if rate.rate and rate.interval and rate.distance:
            half = math.log(rate.rate / rate.interval[0])
            groups[rate.subject, rate.scale].append((rate.distance, rate.target, rate.rate, half))
    for (subject, scale), group in groups.items():
        for (d, name, high, error), (next_d, next_name, low, next_error) in itertools.pairwise(
            sorted(group)
        ):
            if next_d > d:
                power = 2 / (next_d - d)
                factor, width = (
                    (high / low) ** power,
                    math.exp(power * math.hypot(error, next_error)),
                )
                interval = factor / width, factor * width
                yield Suppression(
                    subject=subject,
                    scale=scale,
                    targets=(name, next_name),
                    factor=factor,
                    interval=interval,
                )
