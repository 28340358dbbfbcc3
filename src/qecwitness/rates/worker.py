"""What each worker of an estimate does: it draws faults, and has the real decoders answer them."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecwitness.decoders.subject import DecoderSubject
from qecwitness.errors import InconclusiveError, QecWitnessError
from qecwitness.model.failures import Kind
from qecwitness.model.faults import (
    Fault,
    Faults,
    as_fault,
    cancel_repeats,
    fault_keys,
    fault_weights,
    join_faults,
    stack_faults,
)
from qecwitness.rates.annealing import anneal
from qecwitness.rates.hits import Hits, trimmed
from qecwitness.rates.modes import Mode, Modes, cores, find_modes
from qecwitness.rates.paths import Network, PathSampler
from qecwitness.rates.strata import Division, Method, Sample
from qecwitness.reference.likeliest import Undecided
from qecwitness.search.calls import Calls
from qecwitness.search.isolation import Isolator
from qecwitness.search.review import Review
from qecwitness.search.units import Draw, Suspect, Unit
from qecwitness.search.witness import Witness
from qecwitness.workers.endings import Ending
from qecwitness.workers.pool import Resident

_TRIES = 3  # at a batch in which a stall or a crash did not recur
_MOST_SHRUNK = 16  # failing faults of one batch of a search, the least expected first
_ISOLATION_SECONDS = 10.0  # as in a default `test`
_ORDINARY = 30  # times the rate: the weight of a failure that the path sampler draws often enough


class TimeUp(InconclusiveError):
    """The batch was not finished, and none of it counts."""


class DecoderFailed(QecWitnessError):
    """One decoder gave no answer, as a witness shows, or could not be run."""

    def __init__(self, decoder: int, why: Witness | QecWitnessError) -> None:
        super().__init__(decoder, why)
        self.decoder, self.why = decoder, why


class RateWorker(Resident):
    """Live copies of several decoders on one target. Each task is a method, called through `do`."""

    def __init__(self, subjects: Sequence[DecoderSubject]) -> None:
        self.subject, self._replayers = subjects[0], [subject.open() for subject in subjects]
        self.hits = lru_cache(2)(partial(Hits, self.subject.stim_target))
        self._built: tuple[int, Modes, PathSampler | None] | None = None
        self._failed: DecoderFailed | None = None
        self._until, self._discards = 0.0, np.zeros(len(subjects))

    def prepare(self) -> bool:
        try:
            for index, replayer in enumerate(self._replayers):
                if not (replayer.loading_seconds or self._failed):
                    self._guarded(index, replayer.start)
        except DecoderFailed as error:
            self._failed = error
        return not self._failed

    def close(self) -> None:
        for replayer in self._replayers:
            replayer.close()

    def do(self, task: str, until: float, seed: Sequence[int], *arguments: Any) -> tuple[Any, int]:
        """Also gives the replays. A task raises `TimeUp` at the wall-clock time `until`."""
        if not self.prepare() and self._failed:
            raise self._failed
        self._until, self._rng = until, np.random.default_rng(seed)
        before = self._replays()
        return getattr(self, task)(*arguments), self._replays() - before

    def has_paths(self) -> bool:
        return self._network is not None

    def sample(self, division: Division, method: Method, count: int) -> Sample:
        hits, (modes, paths) = self.hits(division.scale), self._samplers(division)
        sampler, copies = {"paths": paths, "modes": modes}.get(method), np.ones(count)
        if isinstance(sampler, PathSampler):
            drawn, copies = sampler.sample(count, self._rng)
        else:
            drawn = (sampler or hits).sample(count, self._rng)
        if method != "kept":
            inside = self._belongs(drawn, division, method)
            drawn, copies = drawn[inside], copies[inside]
        faults, self._discards = hits.faults(drawn), np.zeros(len(self._replayers))
        if method == "kept":
            wrong = np.repeat(self._admitted(faults)[:, None], len(self._replayers), axis=1)
        else:
            wrong = self._wrong_by_each(faults)
        failing = np.asarray(wrong.any(axis=1))
        weights = sampler.weights(drawn[failing]) if sampler else np.ones(failing.sum())
        values = wrong[failing] * (weights * copies[failing])[:, None]
        return Sample(count, values, trimmed(faults[failing]), values, count, self._discards.copy())

    def exact(self, scale: float, light: Faults) -> Sample:
        hits = self.hits(scale)
        wrong = self._wrong_by_each(faults := hits.faults(light))
        failing = np.asarray(wrong.any(axis=1))
        values = wrong[failing] * hits.probabilities(light[failing])[:, None]
        return Sample(0, values, faults[failing], values, len(light))

    def top(self, scale: float, decoder: int, shots: int, share: float) -> float | None:
        """The least multiple of the noise, in steps, at which this share of shots fails."""
        hits = self.hits(scale)
        for factor in (1.5**step for step in itertools.count()):
            if self._fails(hits, decoder)(hits.sample(shots, self._rng, factor)).mean() >= share:
                return float(factor)
            if factor * np.median(hits.rates) > 1:  # every atom is by now a coin toss
                break
        return None

    def population(self, division: Division, size: int) -> Sample:
        hits, faults, weights, before = self.hits(division.scale), [], [], self._replays()
        for decoder, top in enumerate(division.tops):
            fails = self._fails(hits, decoder)
            chance, members = anneal(self.subject.model, hits, fails, top, size, self._rng)
            weights.append(np.zeros((len(members), len(division.tops))))
            weights[-1][:, decoder] = self._belongs(members, division, "annealing") * chance
            weights[-1] /= max(1, len(members))
            faults.append(hits.faults(members))
        joined = np.concatenate(weights)
        return Sample(
            1, joined.sum(axis=0)[None], join_faults(faults), joined, self._replays() - before
        )

    def seeds(self, division: Division, decoder: int, draw: Draw) -> list[Fault]:
        """Minimal failing hits, from those of the drawn ones that the sampler least expects."""
        fails, paths = self._fails(self.hits(division.scale), decoder), self._samplers(division)[1]
        drawn = draw.make(self.subject, self._rng)
        drawn = drawn[fails(drawn)]
        surprise = paths.weights(drawn) if paths else -fault_weights(drawn)
        chosen = drawn[np.argsort(-surprise, kind="stable")[: min(_MOST_SHRUNK, draw.size // 16)]]
        return list(map(as_fault, cores(chosen, fails, self._rng)))

    def modes(
        self, division: Division, decoder: int, seeds: list[Fault], rate: float, seconds: float
    ) -> list[Mode]:
        hits, until = self.hits(division.scale), time.time() + seconds
        fails, rows = self._fails(hits, decoder), stack_faults(seeds)
        if paths := self._samplers(division)[1]:  # it needs no help with what it often draws
            rows = rows[paths.weights(rows) > _ORDINARY * rate]
        seeds = list(map(as_fault, cores(rows[fails(rows)], fails, self._rng)))
        return find_modes(self.subject.model, hits, fails, seeds, rate, paths, until, self._rng)

    def avoidable(self, decoder: int, faults: Faults) -> tuple[Counter[Kind], dict[Kind, Witness]]:
        """How many of these failures hold a finding of each kind, and a witness of each."""
        replayer, kinds, suspects = self._replayers[decoder], Counter[Kind](), dict[Kind, Suspect]()
        light = cores(faults, lambda some: self._wrong(decoder, some), self._rng)
        distinct = Counter(filter(replayer.subject.promises, map(as_fault, light)))
        for fault, count in sorted(distinct.items(), key=lambda pair: len(pair[0])):
            with suppress(Undecided):
                if time.time() < self._until and (
                    failure := replayer.check(Calls.single(fault), fresh=False)
                ):
                    kinds[failure.kind] += count
                    suspects.setdefault(
                        failure.kind, Suspect(failure.problem, [Calls.single(fault)])
                    )
        found = {kind: self._isolate(decoder, suspect) for kind, suspect in suspects.items()}
        return kinds, {kind: witness for kind, witness in found.items() if witness}

    def difference(self, one: int, other: int, faults: Faults) -> tuple[Fault, int] | None:
        """A smallest fault on which two decoders differ, and the one that is wrong on it."""

        def differ(some: Faults) -> NDArray[np.bool_]:
            return np.logical_xor(self._wrong(one, some), self._wrong(other, some))

        if not len(faults := faults[differ(faults)][: 4 * _MOST_SHRUNK]):
            return None
        light = cores(faults, differ, self._rng)
        best = light[[np.lexsort((self.subject.model.fault_costs(light), fault_weights(light)))[0]]]
        return as_fault(best[0]), one if self._wrong(one, best)[0] else other

    @cached_property
    def _network(self) -> Network | None:
        return None if self.subject.stim_target.heralds else Network.of(self.subject.sector)

    def _samplers(self, division: Division) -> tuple[Modes, PathSampler | None]:
        if self._built is None or self._built[0] != division.key:
            hits, paths = self.hits(division.scale), None
            if self._network:
                paths = PathSampler(self._network, self.subject.sector, hits, division.suspects)
            self._built = division.key, Modes(division.modes, hits), paths
        return self._built[1:]

    def _belongs(self, drawn: Faults, division: Division, method: Method) -> NDArray[np.bool_]:
        """Whether hits lie in the method's stratum."""
        heavy: NDArray[np.bool_] = np.ones(len(drawn), bool)
        if division.exact_weight >= 0:
            heavy = fault_weights(cancel_repeats(drawn)) > division.exact_weight
        if method != "modes":
            heavy &= self._samplers(division)[0].ways(drawn) == 0
        return heavy

    def _fails(self, hits: Hits, decoder: int) -> Callable[[Faults], NDArray[np.bool_]]:
        """Searches and populations repeat themselves, so each distinct fault is replayed once."""

        def fails(drawn: Faults) -> NDArray[np.bool_]:
            faults = hits.faults(drawn)
            _, first, same = np.unique(fault_keys(faults), return_index=True, return_inverse=True)
            return self._wrong(decoder, faults[first])[same]

        return fails

    def _admitted(self, faults: Faults) -> NDArray[np.bool_]:
        """Possible, and not discarded by post-selection."""
        target, admitted = self.subject.stim_target, np.ones(len(faults), bool)
        if target.heralds:
            admitted &= (target.heralds.exclusive(faults) == faults).all(axis=1)
        return admitted & ~target.discards(faults) if target.postselected else admitted

    def _wrong_by_each(self, faults: Faults) -> NDArray[np.bool_]:
        return np.column_stack(
            [self._wrong(index, faults) for index in range(len(self._replayers))]
        )

    def _wrong(self, decoder: int, faults: Faults) -> NDArray[np.bool_]:
        wrong, rows = np.zeros(len(faults), bool), np.flatnonzero(self._admitted(faults))
        if len(rows):
            answers = self._guarded(decoder, partial(self._answers, decoder, faults[rows]))
            differs = (answers["flips"] != self.subject.model.flips(faults[rows])).any(axis=1)
            wrong[rows] = (differs | answers["invalid"]) & ~answers["discarded"]
            self._discards[decoder] += answers["discarded"].sum()
        return wrong

    def _answers(self, decoder: int, faults: Faults) -> dict[str, Any]:
        """Every fault gets an answer, or none counts: leaving out the hard ones would be a bias."""
        unit = Unit("rate", 1, 0, faults, thorough=True)
        for _ in range(_TRIES):
            review = Review(self._replayers[decoder], unit, faults, self._until - time.time())
            for suspect in review.outcome.suspects:
                if witness := self._isolate(decoder, suspect):
                    raise DecoderFailed(decoder, witness)
            if review.replies.answered.all():
                return review.replies.answers
            if not (review.replies.endings or review.replies.too_slow):
                raise TimeUp
        raise InconclusiveError("Some faults got no answer in time. Raise --deadline.")

    def _guarded(self, decoder: int, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except (TimeUp, DecoderFailed):
            raise
        except Ending as error:
            witness = self._isolate(decoder, Suspect(error.problem, [Calls()], ending=error))
            raise DecoderFailed(decoder, witness or error) from None
        except QecWitnessError as error:
            raise DecoderFailed(decoder, error) from None

    def _isolate(self, decoder: int, suspect: Suspect) -> Witness | None:
        return Isolator(self._replayers[decoder], _ISOLATION_SECONDS).isolate(suspect).witness

    def _replays(self) -> int:
        return self._replayers[0].replays
