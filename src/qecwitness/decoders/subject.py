"""Tests one decoder on one target."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecwitness.decoders.erasures import Erasures
from qecwitness.decoders.large_batch import LargeBatch
from qecwitness.decoders.process import DecoderProcess, DecoderSpec
from qecwitness.decoders.second_opinions import SecondOpinions
from qecwitness.model.faults import fault_weights
from qecwitness.model.target import Target, TargetLike, load_target
from qecwitness.reference.distance import find_distance
from qecwitness.reference.sector import find_sector
from qecwitness.search.coverage import Coverage
from qecwitness.search.driver import Observer, Search
from qecwitness.search.results import Options, Run, to_finding
from qecwitness.search.review import DecoderJob, Observed
from qecwitness.search.strategies.defaults import default_strategies, largest_unit
from qecwitness.search.strategies.logicals import LogicalParts
from qecwitness.search.subject import Setup
from qecwitness.search.units import Job, Outcome, Strategy, Unit
from qecwitness.search.witness import Witness
from qecwitness.workers.pool import Lanes, LocalLanes, default_width

_MOST_TALLIED = 1_000_000


def run_decoder(
    source: TargetLike,
    decoder: DecoderSpec,
    options: Options,
    *,
    reference: DecoderSpec | None = None,
    observer: Observer | None = None,
    open_lanes: Callable[[Job], Lanes] | None = None,
) -> Run:
    """Searches, and writes the witnesses to `options.out`, even if it is interrupted."""
    started = time.time()
    with ExitStack() as stack:
        width = options.workers or default_width()
        # These start up while the target loads.
        spare = [
            stack.enter_context(DecoderProcess(decoder, options.memory_gb))
            for _ in range(0 if open_lanes else width)
        ]
        target = load_target(
            source, postselect=options.postselect_detectors_with_non_zero_4th_coord
        )
        plan = Plan(target, decoder, options, reference=reference)
        job = DecoderJob(plan.setup, spare)
        lanes = stack.enter_context(open_lanes(job) if open_lanes else LocalLanes(job, width))
        return plan.run(lanes, started=started, observer=observer)


class Plan:
    """A search of one target, worked out up to the point where it needs the decoder."""

    def __init__(
        self, target: Target, decoder: DecoderSpec, options: Options, **extra: Any
    ) -> None:
        """`extra` holds further fields of `Setup`."""
        self._options = options
        self._sector = find_sector(target.unheralded)
        self._distance = distance = find_distance(target.unheralded, sector=self._sector)
        promise, erasures = distance.correctable, 0
        if options.max_weight is not None:
            promise = options.max_weight
        elif target.heralds and target.heralds.detectors:
            erasures = min(distance.proved - 1, 2 * target.model.num_atoms)
            if not target.heralds.ordinary:
                promise = erasures = max(1, min(erasures, len(target.heralds.outcomes)))
        self.setup = Setup(
            target=target,
            decoder=decoder,
            promise=promise,
            erasures=erasures,
            least_distance=distance.proved,
            load_seconds=options.load_seconds,
            strict=options.strict,
            first=options.first,
            deadline=options.deadline,
            memory_gb=options.memory_gb,
            **extra,
        )

    def run(
        self,
        lanes: Lanes,
        *,
        started: float,
        observer: Observer | None = None,
        teardown: bool = True,
        refine: Callable[[Witness], Witness] = lambda witness: witness,
    ) -> Run:
        setup, options, logical = self.setup, self._options, self._distance.logical
        model, tally = setup.target.model, Tally(setup)
        search = Search(
            lanes=lanes,
            strategies=self._strategies(),
            atoms=model.num_atoms,
            promise=setup.promise,
            admit=setup.target.admit,
            overtime=options.may_overrun,
            seed=options.seed,
            seconds=options.time_limit,
            budget=options.replays,
            first_unit=2,  # so that a slow decoder still meets every strategy
            largest_unit=largest_unit(model),
            first=options.first,
            teardown=teardown,
            started=started,
            observer=observer,
            on_outcome=tally.add,
        )
        try:
            search.run()
        except BaseException:
            for found in search.witnesses():
                to_finding(*found, options.out)
            raise
        findings = [to_finding(refine(w), others, options.out) for w, others in search.witnesses()]
        return Run(
            target=setup.target.name,
            subject=setup.decoder.label,
            missing=search.missing(),
            replays=search.replays,
            exhaustive_weight=search.exhaustive_weight,
            findings=findings,
            promise=setup.promise,
            promised_erasures=setup.erasures,
            seed=options.seed,
            seconds=round(time.time() - started, 3),
            distance=len(logical) if logical else None,
            distance_exact=self._distance.exact,
            lowest_failing_weight=min(+tally.wrong, default=None),
            by_weight={w: (tally.replayed[w], tally.wrong[w]) for w in sorted(tally.replayed)},
            coverage=tally.coverage.summary(),
            counts=dict(+(search.counts + tally.counts())),
            notes=[
                f"Undecided: a suspected {key[0]} did not recur when it was checked afresh."
                for key, problem in search.problems.items()
                if isinstance(key, tuple) and problem.failed_isolations and not problem.witness
            ]
            + self._distance.caveats(options.max_weight),
        )

    def _strategies(self) -> list[Strategy]:
        model, promise, verdict = self.setup.target.model, self.setup.promise, self.setup.verdict
        differences, most, erasures = self.setup.target.differences, self.setup.erasures, []
        for weight in sorted({max(1, promise), most} - {0}) if differences else ():
            assert differences
            if differences.model.num_atoms:
                parts = LogicalParts(differences.model, self._sector, weight, verdict.margin)
                name = f"up to {weight} erasures"
                erasures.append(Erasures(name, parts, differences, self.setup.promised))
        opinions = SecondOpinions(
            model,
            promise,
            wrong=_wrong,
            differing=_differing,
            doubt=verdict.doubt,
            admit=self.setup.target.admit,
        )
        return [
            *default_strategies(
                model,
                self._sector,
                promise=promise,
                margin=verdict.margin,
                wrong=_wrong,
                doubt=verdict.doubt,
                erasures=erasures if differences else None,
            ),
            opinions,
            LargeBatch(model, largest_unit(model)),
        ]


def _wrong(outcome: Outcome) -> NDArray[np.bool_] | None:
    observed: Observed | None = outcome.observed
    return observed.wrong if observed else None


def _differing(outcome: Outcome) -> NDArray[np.bool_] | None:
    observed: Observed | None = outcome.observed
    return observed.differing if observed else None


class Tally:
    """Adds up the units of a run."""

    def __init__(self, setup: Setup) -> None:
        self.coverage = Coverage(setup.target.model, setup.promise)
        self.replayed: Counter[int] = Counter()
        self.wrong: Counter[int] = Counter()
        self._faults: dict[str, set[int]] = {
            name: set() for name in ("excused", "ties", "undecided", "proved")
        }

    def add(self, unit: Unit, outcome: Outcome) -> None:
        observed: Observed | None = outcome.observed
        if observed is None:
            return
        answered = slice(None) if observed.answered.all() else observed.answered
        self.coverage.add(unit.faults[answered], observed.predictions[answered])
        weights = fault_weights(unit.faults)
        for counter, mask in ((self.replayed, observed.answered), (self.wrong, observed.wrong)):
            counts = np.bincount(weights[mask])
            counter.update({int(w): int(counts[w]) for w in np.flatnonzero(counts)})
        for name, keys in self._faults.items():
            if len(keys) < _MOST_TALLIED:
                keys |= getattr(observed, name)

    def counts(self) -> Counter[str]:
        excused, ties, undecided, proved = self._faults.values()
        return Counter(
            {
                "wrong answers inside the promise that were not avoidable": len(excused),
                "differing answers that are ties": len(ties),
                "wrong or differing answers left undecided": len(
                    undecided - excused - ties - proved
                ),
            }
        )
