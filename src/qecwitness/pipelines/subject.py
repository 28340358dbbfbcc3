"""Tests one pipeline."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import fault_weights
from qecwitness.pipelines.concolic.strategy import Concolic
from qecwitness.pipelines.handler import DECIDED, RECOVERED
from qecwitness.pipelines.process import PipelineProcess, PipelineSpec
from qecwitness.pipelines.replayer import Observed, PipelineJob
from qecwitness.pipelines.rivals import Promise
from qecwitness.pipelines.strategies import Again, Conditions, Promised, Runs, Uniform
from qecwitness.pipelines.witness import Case
from qecwitness.reference.distance import QUICK_STEPS, find_distance
from qecwitness.reference.sector import find_sector
from qecwitness.search.coverage import Coverage
from qecwitness.search.driver import Observer, Search
from qecwitness.search.results import Options, Run, to_finding
from qecwitness.search.strategies.clusters import Clusters
from qecwitness.search.strategies.exhaustive import Exhaustive
from qecwitness.search.strategies.logicals import LogicalParts
from qecwitness.search.units import Outcome, Strategy, Unit
from qecwitness.workers.pool import Lanes, LocalLanes, default_width

# The search spends at most this part of its time on tracing and solving.
_CONCOLIC_SHARE = 0.6


def run_pipeline(pipeline: object, options: Options, observer: Observer | None = None) -> Run:
    """Searches a `Pipeline`, or the one that `file.py:name` names, and writes its witnesses."""
    with PipelineSearch(pipeline, options) as search:
        return search.run(observer=observer)


class PipelineSearch:
    """One search of one pipeline, with its processes. It can be run once.

    Attributes:
        first_failing: the number of the first replay that failed, traced runs included.
        first_failing_seconds: the time until then, from the start of the processes.
        replay_times: the seconds that each replay on real values took, in batches.
    """

    def __init__(self, pipeline: object, options: Options, *, tracing: bool = True) -> None:
        self.started, self._options = time.time(), options
        spec = PipelineSpec.of(pipeline)
        with ExitStack() as stack:
            self._process = stack.enter_context(PipelineProcess(spec, options.memory_gb))
            self.tracer = None
            if tracing:
                self.tracer = stack.enter_context(PipelineProcess(spec, options.memory_gb))
                self.tracer.prepare_tracing()
            self._plan(spec)
            self._stack = stack.pop_all()
        self.first_failing: int | None = None
        self.first_failing_seconds = math.inf
        self.replay_times: list[NDArray[np.float32]] = []
        self._replayed: Counter[int] = Counter()
        self._wrong: Counter[int] = Counter()
        self._extraction: str | None = None
        self.concolic: Concolic | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _plan(self, spec: PipelineSpec) -> None:
        options, definition = self._options, self._process.load()
        self.space = space = definition.space
        self._sector = find_sector(space.data_model)
        given = next(
            (w for w in (options.max_weight, definition.max_weight) if w is not None), None
        )
        # With a light promise given, the distance is only for the report, so a hurried run hurries.
        hurried = options.first and given is not None and given <= 2
        steps = QUICK_STEPS / 50 if hurried else QUICK_STEPS
        self._distance = find_distance(space.data_model, sector=self._sector, steps=steps)
        by_distance = self._distance.correctable
        if space.rounds > 1:  # No vote among R records survives more than (R - 1) // 2 wrong bits.
            by_distance = min(by_distance, (space.rounds - 1) // 2)
        self.promise = max(1, by_distance) if given is None else given
        least = int(min(self._distance.lower_bound, 2 * space.num_atoms + 1))
        case = Case(
            pipeline=spec.name,
            label=spec.label,
            checks=definition.checks,
            errors=space.errors,
            sites=list(space.sites),
            rounds=space.rounds,
            deadline=options.deadline,
            least_distance=least,
            memory_gb=options.memory_gb,
        )
        promise = Promise(space, self.promise, least)
        self.job = PipelineJob(spec, definition, promise, case, [self._process])
        self.coverage = Coverage(space.model, self.promise, corrections=True)

    def make_concolic(self) -> Concolic:
        seconds = _CONCOLIC_SHARE * self._options.time_limit
        self.concolic = Concolic(
            self.tracer,
            self.job,
            seconds=seconds,
            queries=self._options.queries,
        )
        return self.concolic

    def default_strategies(self) -> list[Strategy]:
        space, promise = self.space, min(self.promise, self.space.num_atoms)
        concolic, exhaustive = self.make_concolic(), Exhaustive(space.num_atoms, promise)

        def covered() -> bool:
            return exhaustive.completed_weight == promise

        blind: list[Strategy] = [exhaustive]
        if promise > 1:
            blind += [
                Conditions(space.model, self.coverage, promise),
                Runs(len(space.sites), len(space.errors), promise),
                Clusters(space.model, promise),
                Uniform(space.num_atoms, promise),
            ]
            if self._distance.logical and "decode" in self.job.definition.stages:
                blind.append(LogicalParts(space.data_model, self._sector, promise, margin=1))
                blind[-1].share = 1
        return [
            Promised(concolic, promise, done=covered),
            *(
                Promised(s, promise, ready=lambda: not concolic.leading, done=covered)
                for s in blind
            ),
            Promised(Again(space.num_atoms, promise), promise, ready=covered),
        ]

    def run(
        self,
        strategies: Sequence[Strategy] | None = None,
        *,
        observer: Observer | None = None,
        lanes: Lanes | None = None,
    ) -> Run:
        """Searches, and writes the witnesses to `options.out`, even if it is interrupted."""
        options, label = self._options, self.job.spec.label
        strategies = strategies or self.default_strategies()
        faults = sum(math.comb(self.space.num_atoms, w) for w in range(min(self.promise, 3) + 1))
        # Starting another process takes longer than replaying a few thousand faults.
        width = options.workers or (default_width() if faults > 5000 else 1)
        with lanes or LocalLanes(self.job, width) as opened:
            self._search = search = Search(
                lanes=opened,
                strategies=strategies,
                atoms=self.space.num_atoms,
                promise=self.promise,
                overtime=options.may_overrun,
                seed=options.seed,
                seconds=options.time_limit,
                budget=options.replays,
                largest_unit=int(np.clip(64_000 // self.space.num_checks, 48, 512)),
                first=options.first,
                teardown=False,
                started=self.started,
                observer=observer,
                on_outcome=self._tally,
            )
            if self.concolic and options.replays:
                self.concolic.allowance = self._charge_trace
            try:
                search.run()
            finally:
                findings = [to_finding(*found, options.out) for found in search.witnesses()]
        logical, concolic = self._distance.logical, self.concolic
        exhaustive = search.exhaustive_weight
        if exhaustive == self.space.num_atoms:  # No heavier fault exists.
            exhaustive = max(exhaustive, self.promise)
        return Run(
            target=label,
            subject=label,
            missing=search.missing(),
            replays=search.replays + self._traces(),
            exhaustive_weight=exhaustive,
            findings=findings,
            promise=self.promise,
            seed=options.seed,
            coverage=self.coverage.summary(),
            seconds=round(time.time() - self.started, 3),
            distance=len(logical) if logical else None,
            distance_exact=self._distance.exact,
            lowest_failing_weight=min(
                [*+self._wrong, *(len(finding.fault) for finding in findings)], default=None
            ),
            by_weight={w: (self._replayed[w], self._wrong[w]) for w in sorted(self._replayed)},
            counts=dict(+(search.counts + (concolic.counts if concolic else Counter()))),
            notes=[*self._notes(), *(concolic.notes() if concolic else [])],
        )

    def _traces(self) -> int:
        return self.concolic.traces if self.concolic else 0

    def _charge_trace(self) -> bool:
        """A traced run comes out of the replay budget, and leaves room to replay what it finds."""
        search = self._search
        if search.budget is None or search.budget - search.search_replays < 2:
            return False
        search.budget -= 1
        return True

    def _tally(self, unit: Unit, outcome: Outcome) -> None:
        observed: Observed = outcome.observed
        if self.first_failing is None and observed.first_failing is not None:
            before = self._search.search_replays - outcome.replays + self._traces()
            self.first_failing = before + observed.first_failing + 1
            self.first_failing_seconds = time.time() - self.started
        weights = fault_weights(unit.faults)
        self._replayed.update(weights[observed.replayed].tolist())
        self._wrong.update(weights[observed.wrong].tolist())
        self.replay_times += observed.times
        if self._extraction != "live":  # One process that had to give up a proof outweighs others.
            self._extraction = (observed.last and observed.last.extraction) or self._extraction
        self.credit(unit, outcome)

    def credit(self, unit: Unit, outcome: Outcome) -> None:
        """Adds what the replays of a unit showed to the coverage."""
        observed: Observed = outcome.observed
        reached = observed.reached[observed.replayed]
        self.coverage.add(
            unit.faults[observed.replayed],
            observed.flips[observed.replayed],
            decided=reached & DECIDED > 0,
            recovered=reached & RECOVERED > 0,
        )

    def _notes(self) -> list[str]:
        notes = [
            f"Undecided: a suspected {key[0]} at the {key[1]} stage did not recur when it was "
            "replayed afresh."
            for key, problem in self._search.problems.items()
            if isinstance(key, tuple) and problem.failed_isolations and not problem.witness
        ]
        if self.job.definition.max_weight is None:
            notes += self._distance.caveats(self._options.max_weight)
        if self._extraction == "recorded":
            notes.append("One symbolic run of extract proved it right on faults of every weight.")
        if self._extraction == "live":
            notes.append(
                "No recording could stand in for extract, so each fault was simulated for several "
                "cycles."
            )
        return notes
