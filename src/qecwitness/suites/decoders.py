"""Tests one decoder on one target."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from qecwitness.errors import InputError
from qecwitness.model.faults import fault_weights
from qecwitness.model.target import TargetLike, load_target
from qecwitness.search.decoders.examiner import DecoderJob, Observed
from qecwitness.search.distance import Distance, find_distance
from qecwitness.search.lanes import Lanes, LocalLanes, default_width
from qecwitness.search.loop import Observer, Search
from qecwitness.search.sector import find_sector
from qecwitness.search.strategies.defaults import default_strategies, largest_unit
from qecwitness.search.units import Job, Outcome, Unit
from qecwitness.subject.decoder import DecoderProcess, DecoderSpec
from qecwitness.subject.session import Setup
from qecwitness.suites.run import Options, Run, to_finding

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
        target = load_target(source)
        model, sector = target.model, find_sector(target.model)
        distance = find_distance(model, sector=sector)
        setup = Setup(
            target=target,
            decoder=decoder,
            reference=reference,
            promise=promise(distance, options),
            strict=options.strict,
            deadline=options.deadline,
            memory_gb=options.memory_gb,
        )
        job, tally = DecoderJob(setup, spare), Tally()
        search = Search(
            lanes=stack.enter_context(open_lanes(job) if open_lanes else LocalLanes(job, width)),
            strategies=default_strategies(
                model, sector, promise=setup.promise, margin=setup.verdict.margin, wrong=_wrong
            ),
            seed=options.seed,
            seconds=options.time_limit,
            budget=options.replays,
            largest_unit=largest_unit(model),
            first=options.first,
            started=started,
            observer=observer,
            on_outcome=tally.add,
        )
        try:
            search.run()
        finally:
            findings = [to_finding(*found, options.out) for found in search.witnesses()]
    if not findings and not tally.replayed:
        raise InputError(
            f"{decoder.label} answered no input of {target.name} in time, so nothing was tested. "
            "Raise --seconds or --deadline."
        )
    return Run(
        target=target.name,
        subject=decoder.label,
        replays=search.replays,
        exhaustive_weight=search.exhaustive_weight,
        findings=findings,
        promise=setup.promise,
        seed=options.seed,
        seconds=round(time.time() - started, 3),
        distance=len(distance.logical) if distance.logical else None,
        distance_exact=distance.exact,
        lowest_failing_weight=min(+tally.wrong, default=None),
        by_weight={w: (tally.replayed[w], tally.wrong[w]) for w in sorted(tally.replayed)},
        counts=dict(+(search.counts + tally.counts())),
        notes=[
            f"Suspected {key[0]} did not recur in a fresh process under the full deadline."
            for key, problem in search.problems.items()
            if isinstance(key, tuple) and problem.failed_isolations and not problem.witness
        ],
    )


def promise(distance: Distance, options: Options) -> int:
    if options.max_weight is not None:
        return options.max_weight
    return max(1, (len(distance.logical or ()) - 1) // 2)


def _wrong(outcome: Outcome) -> NDArray[np.bool_] | None:
    observed: Observed | None = outcome.observed
    return observed.wrong if observed else None


class Tally:
    """Adds up the units of a run."""

    def __init__(self) -> None:
        self.replayed: Counter[int] = Counter()
        self.wrong: Counter[int] = Counter()
        self._faults: dict[str, set[int]] = {
            name: set() for name in ("excused", "ties", "undecided", "proved")
        }

    def add(self, unit: Unit, outcome: Outcome) -> None:
        observed: Observed | None = outcome.observed
        if observed is None:
            return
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
