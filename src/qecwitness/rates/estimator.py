"""Estimates the rates of several decoders on one target: it picks the method, and when to stop."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from qecwitness.decoders.subject import DecoderSubject
from qecwitness.model.faults import Fault, as_fault, combinations
from qecwitness.rates.estimate import Estimate
from qecwitness.rates.hits import Hits
from qecwitness.rates.strata import Division, Stratum
from qecwitness.rates.worker import RateWorker, TimeUp
from qecwitness.search.strategies.bursts import draw_bursts
from qecwitness.search.strategies.logicals import LogicalParts
from qecwitness.search.units import Draw
from qecwitness.workers.pool import Pool

_PILOT_SHOTS = {True: 256, False: 8192}  # of plain sampling, with paths to turn to and without
_PILOT_FAILURES = 5  # of those, past which sampling is as quick as anything
_PILOT_PATHS = 1500  # enough to know the rate within a factor of two
_MOST_EXACT = 30_000  # light faults, whose replay then takes a small part of any run
_BURSTS_PER_DETECTOR = 6  # which light the detectors of 98.7% of triples of neighbours
_EXTRA_BURSTS = 8000  # up to as many again, where that takes a matcher under a second
_LOGICAL_PARTS = 12_000  # about the median replays to the witness of a removed edge
_SEARCH_SHARE = 0.12  # of the time, for each of the pilot, the exact sum, the search and the modes
_TASK_HITS = 100_000  # in one task, which then takes a fast decoder a tenth of a second
_TOP_SHOTS, _TOP_SHARE = 128, 0.1  # annealing starts where a population's worth fails quickly
_FIRST_POPULATION, _POPULATIONS = 64, 8  # it grows while so many differ widely


class Estimator:
    """`progress` is told of each new estimate. Methods raise `DecoderFailed`."""

    def __init__(
        self,
        subjects: Sequence[DecoderSubject],
        pool: Pool[RateWorker],
        rel_error: float,
        seeds: Sequence[Fault],
        progress: Callable[[Estimate], None],
    ) -> None:
        self._subject, self._count, self._pool = subjects[0], len(subjects), pool
        self._rel_error, self._progress = rel_error, progress
        self._given, self._found = list(seeds), list[list[Fault]]()
        self._numbers, self.replays, self.until = itertools.count(), 0, math.inf

    def run(self, scale: float, seconds: float) -> Estimate:
        """The time starts once a decoder has loaded."""
        self._hits, self.until = Hits(self._subject.stim_target, scale), math.inf
        has_paths, self.replays = self.ask("has_paths"), 0
        self.until, self._share = time.time() + seconds, _SEARCH_SHARE * seconds
        self._division = Division(next(self._numbers), scale)
        plain = Stratum("sampling", self._count)
        self._estimate = estimate = Estimate(self._hits, plain, self._rel_error)
        with suppress(TimeUp):
            if self._subject.stim_target.postselected:
                estimate.kept = Stratum("kept", self._count)
                self._extend(estimate.kept, _PILOT_SHOTS[False])
            with self._for_a_while():
                while (
                    plain.count < _PILOT_SHOTS[has_paths] and plain.nonzero.min() < _PILOT_FAILURES
                ):
                    self._extend(plain, max(16, plain.count))
                while self._discards_are_uncertain(plain):
                    self._extend(plain, plain.count)
            # A slow decoder could not carry a population down in the time.
            slow = plain.count < _PILOT_SHOTS[has_paths] / 2 and not has_paths
            common = plain.nonzero.min() >= (1 if slow else _PILOT_FAILURES)
            if not common or 2 ** len(self._hits.rates) <= _MOST_EXACT:
                self._divide(has_paths)
            while additions := estimate.wanted():
                for stratum, more in additions:
                    self._extend(stratum, more)
                self._progress(estimate)
        return estimate

    def ask(self, task: str, *arguments: Any) -> Any:
        return next(self._ask_all([(task, *arguments)]))

    def _discards_are_uncertain(self, plain: Stratum) -> bool:
        """The share that a decoder discards has to be known much better than the rate."""
        lost = float(plain.discards.max())
        return lost > (self._rel_error / 5) ** 2 * plain.count * (plain.count - lost) > 0

    def _divide(self, has_paths: bool) -> None:
        estimate, decoders = self._estimate, range(self._count)
        main = Stratum("paths" if has_paths else "annealing", self._count)
        estimate.strata = [exact := self._sum_light_faults()]
        if all(map(estimate.is_summed, decoders)):
            return
        estimate.strata = [estimate.plain]  # until there is something better
        self._redivide(exact_weight=estimate.exact_weight)
        if not has_paths:
            tops = self._ask_all(
                ("top", self._division.scale, d, _TOP_SHOTS, _TOP_SHARE) for d in decoders
            )
            self._redivide(tops=tuple(top or 1.0 for top in tops))
        estimate.strata, estimate.population = [exact, main], _FIRST_POPULATION
        while main.count < (_PILOT_PATHS if has_paths else _POPULATIONS):
            self._extend(main, max(16 if has_paths else _POPULATIONS, main.count // 2))
        self._progress(estimate)
        rates, modes = exact.mean + main.mean, []
        self._search()
        for decoder in decoders:
            seeds = [
                *self._given,
                *self._found[decoder],
                *map(as_fault, exact.failures(decoder)[0]),
            ]
            if seeds:
                modes += self.ask(
                    "modes", self._division, decoder, seeds, rates[decoder], self._share
                )
        if modes:  # the pilot chose them, so it cannot count
            self._redivide(modes=tuple(modes), suspects=self._suspects(modes))
            estimate.lightest_mode = min(map(len, modes))
            estimate.strata[1:] = [Stratum(main.method, self._count), Stratum("modes", self._count)]

    def _sum_light_faults(self) -> Stratum:
        """Whole weights, as far as they are few."""
        atoms, exact, total = len(self._hits.rates), Stratum("exact", self._count), 0
        exact.count = 1
        with self._for_a_while():
            for weight in range(atoms + 1):
                if (total := total + (count := math.comb(atoms, weight))) > _MOST_EXACT:
                    break
                light = combinations(np.arange(count), atoms, weight)
                parts = np.array_split(light, math.ceil(count / 4096))
                for sample in list(
                    self._ask_all(("exact", self._division.scale, p) for p in parts)
                ):
                    exact.add(sample)
                self._estimate.exact_weight = weight
        return exact

    def _search(self) -> None:
        """Once for all scales, since a fault fails at any noise or at none."""
        if self._found:
            return
        subject, self._found = self._subject, [[] for _ in range(self._count)]
        bursts = _BURSTS_PER_DETECTOR * subject.model.num_detectors
        bursts += min(bursts, _EXTRA_BURSTS)
        draws = [Draw(n, partial(draw_bursts, n)) for n in _growing(bursts, subject.largest_unit)]
        if subject.logical_model is subject.model and self._estimate.exact_weight < subject.promise:
            logicals = LogicalParts(subject.sector, subject.promise, margin=0)
            rng = np.random.default_rng([subject.options.seed, next(self._numbers)])
            draws += filter(
                None, (logicals.propose(n, rng) for n in _growing(_LOGICAL_PARTS, 4096))
            )
            draws.sort(key=lambda draw: draw.size)
        tasks = [("seeds", self._division, d, draw) for draw in draws for d in range(self._count)]
        with self._for_a_while(2):
            for task, seeds in zip(tasks, self._ask_all(tasks), strict=True):
                self._found[task[2]] += seeds
            return
        self._estimate.notes.append("The search for light failures was cut short. Raise --seconds.")

    def _suspects(self, modes: Sequence[Any]) -> dict[int, float]:
        """The edges that recur in modes, such as one that a decoder has lost."""
        edge_of = self._subject.sector.of_atom
        counts = Counter(
            edge for mode in modes for edge in {int(edge_of[slot[-1]]) for slot in mode}
        )
        squares = {edge: count**2 for edge, count in counts.most_common(32) if edge >= 0}
        return {edge: square / sum(squares.values()) for edge, square in squares.items()}

    def _redivide(self, **changes: Any) -> None:
        self._division = replace(self._division, key=next(self._numbers), **changes)

    def _extend(self, stratum: Stratum, count: int) -> None:
        tasks: list[tuple[Any, ...]]
        if stratum.method == "annealing":
            tasks = [("population", self._division, self._estimate.population)] * count
        else:
            # A task that the time limit cuts off is lost, so each is a small part of the whole.
            most = min(_TASK_HITS / (self._hits.mean + 10), max(8, (stratum.count + count) / 8))
            tasks = [
                ("sample", self._division, stratum.method, n)
                for n in _sizes(count, math.ceil(most))
            ]
        for sample in self._ask_all(tasks):
            stratum.add(sample)

    def _ask_all(self, tasks: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """In order, so that the number of workers changes nothing."""
        seed = self._subject.options.seed
        futures = [
            self._pool.submit(
                methodcaller("do", name, self.until, [seed, next(self._numbers)], *rest)
            )
            for name, *rest in tasks
        ]
        try:
            for future in futures:
                result, replays = future.result()
                self.replays += replays
                yield result
        finally:
            for future in futures:
                future.cancel()

    @contextmanager
    def _for_a_while(self, shares: float = 1) -> Iterator[None]:
        """A step that may be cut short, and leaves time for the rest."""
        until, self.until = self.until, min(self.until, time.time() + shares * self._share)
        try:
            with suppress(TimeUp):
                yield
        finally:
            self.until = until


def _sizes(total: int, most: int) -> list[int]:
    return [min(most, total - start) for start in range(0, total, most)]


def _growing(total: int, most: int) -> Iterator[int]:
    """Small ones first, so that a slow decoder finishes some."""
    size = 4
    while total > 0:
        yield (size := min(4 * size, most, 2048, total))
        total -= size
