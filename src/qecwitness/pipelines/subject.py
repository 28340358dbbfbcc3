"""A pipeline as a subject."""

import math
import time
from collections import Counter
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from qecwitness.errors import StaleWitnessError
from qecwitness.model.codes import Code
from qecwitness.model.failures import Failure
from qecwitness.model.faults import Faults, stack_faults
from qecwitness.options import Options
from qecwitness.pipelines.concolic.fallback import Operands
from qecwitness.pipelines.definition import Pipeline
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.process import Definition, PipelineProcess, control_program
from qecwitness.pipelines.replayer import PipelineReplayer
from qecwitness.pipelines.rivals import Rivals
from qecwitness.pipelines.strategies import Again, Conditions, Endurance, Runs, Uniform
from qecwitness.reference.distance import QUICK_STEPS, Distance, find_distance
from qecwitness.search.calls import Calls
from qecwitness.search.replayer import loading
from qecwitness.search.results import Run
from qecwitness.search.strategies.clusters import Clusters
from qecwitness.search.strategies.exhaustive import Exhaustive
from qecwitness.search.strategies.logicals import LogicalParts
from qecwitness.search.subject import Subject
from qecwitness.search.units import Strategy
from qecwitness.search.witness import Limit, ReplayRequest, not_a_witness
from qecwitness.workers.endings import Ending
from qecwitness.workers.pool import Pool
from qecwitness.workers.program import Program

# Of the time: for tracing and solving, and for those and probes together. The rest is for blind
# faults, which find what both miss.
_CONCOLIC_SHARE, _GUIDED_SHARE = 0.4, 0.75
_UNIT_BITS = 64_000  # of syndromes, for each share: a replay takes time in proportion to them

_Atoms = list[dict[str, int | str]]


class PipelineCase(Struct, kw_only=True):
    """The `case` of a pipeline's witness; docs/formats.md describes each field."""

    pipeline: str | None
    label: str
    checks: list[str]
    errors: str
    sites: list[int]
    rounds: int
    deadline: Limit
    least_distance: int = 1
    memory_gb: Limit | None = None
    earlier: list[_Atoms] = []
    only_loads: bool = False
    shut_down: bool = False


class PipelineSubject(Subject):
    """Making one loads the pipeline. With `tracing`, a second process does too, to be traced."""

    kind, corrects = "pipeline", True
    stays_here = ("resources", "process", "tracer", "concolic", "operands", "rivals")
    tracer: "Future[PipelineProcess] | None" = None
    concolic: Any = None
    operands: Operands | None = None

    def __init__(self, program: Program, options: Options, *, tracing: bool = True) -> None:
        started, self.program = time.time(), program
        with ExitStack() as stack:
            self.process = stack.enter_context(PipelineProcess(program, options.memory_gb))
            if tracing:
                tracer = stack.enter_context(
                    Pool(partial(PipelineProcess, program, options.memory_gb), 1, here=True)
                )
                self.tracer = tracer.submit(partial(_prepare_tracing, options.load_seconds))
            self.definition = _definition(self.process, options)
            self.space = space = self.definition.space
            super().__init__(program.label, program.label, space.model, options)
            self.started, self.resources = started, stack.pop_all()
        self.logical_model = space.data_model
        weights = options.max_weight, self.definition.max_weight
        self._given = next((weight for weight in weights if weight is not None), None)

    def open(self) -> PipelineReplayer:
        return PipelineReplayer(
            self, self.process or PipelineProcess(self.program, self.options.memory_gb)
        )

    @property
    def largest_unit(self) -> int:  # type: ignore[override]
        """Small while tracing needs many turns; then large, to keep workers busy during probes."""
        if self.concolic and self.concolic.exhausted:
            return Subject.largest_unit
        return int(np.clip(_UNIT_BITS // self.space.num_checks, 48, Subject.largest_unit))

    @cached_property
    def distance(self) -> Distance:
        # With a light promise given, the distance is only for the report, so a hurried run hurries.
        hurried = self.options.first and self._given is not None and self._given <= 2
        steps = QUICK_STEPS / 50 if hurried else QUICK_STEPS
        return find_distance(self.logical_model, sector=self.sector, steps=steps)

    @cached_property
    def promise(self) -> int:
        if self._given is not None:
            return self._given
        # No vote among R records survives more than (R - 1) // 2 wrong bits.
        votes = max(1, (self.space.rounds - 1) // 2) if self.space.rounds > 1 else math.inf
        return int(min(self.distance.correctable, votes))

    @cached_property
    def rivals(self) -> Rivals:
        return Rivals(self.space, self.distance.proved)

    def admit(self, faults: Faults) -> Faults:
        """Past the promise anything may happen, so those faults are not even tried."""
        return faults[self.promised(faults)]

    def strategies(self) -> list[Strategy]:
        from qecwitness.pipelines.concolic.strategy import Concolic  # it brings in the solver

        space, promise = self.space, min(self.promise, self.space.num_atoms)
        exhaustive, seconds = Exhaustive(space.num_atoms, promise), self.options.time_limit
        self.concolic = concolic = Concolic(self, _CONCOLIC_SHARE * seconds)

        def covered() -> bool:
            return exhaustive.completed_weight == promise

        blind: list[Strategy] = [exhaustive]
        if promise > 1:
            blind += [
                Conditions(space.model, promise),
                Runs(len(space.sites), len(space.errors), promise),
                Clusters(promise),
                Uniform(space.num_atoms, promise),
            ]
            if self.distance.logical and "decode" in self.definition.stages:
                blind.append(LogicalParts(self.sector, promise, margin=1))
                blind[-1].share = 1

        def left_for_probes() -> float:
            kept = 0 if concolic.exhausted else _CONCOLIC_SHARE / 2
            return min((_GUIDED_SHARE - kept) * seconds, _GUIDED_SHARE * seconds - concolic.spent)

        self.operands = Operands(self, left_for_probes)
        later = [*blind, self.operands]
        return [
            concolic.between(lambda: True, covered),
            *(each.between(lambda: not concolic.leading, covered) for each in later),
            Again(space.num_atoms, promise).between(covered, lambda: False),
            Endurance(space.num_atoms, covered).between(
                lambda: not concolic.leading or covered(), lambda: not promise
            ),
        ]

    def remark_on(self, run: Run, extras: set[Any]) -> None:
        if run.exhaustive_weight == self.space.num_atoms:  # No heavier fault exists.
            run.exhaustive_weight = max(run.exhaustive_weight, self.promise)
        run.notes += self.distance.caveats(self._given)
        modes = {behaviour.mode for behaviour in extras}
        if "frame" in self.definition.stages:
            run.notes.append("Each fault was simulated for several cycles, on the frame so far.")
        elif "live" in modes:  # One process that had to give up a proof outweighs others.
            run.notes.append(
                "No recording could stand in for extract, so each fault was simulated for several "
                "cycles."
            )
        elif modes == {"recorded"}:
            run.notes.append(
                "One symbolic run of extract proved it right on faults of every weight."
            )
        if self.concolic:
            run.counts |= +self.concolic.counts
            run.notes += self.concolic.notes()
        if self.operands:
            run.counts |= +Counter({"probes of operands": self.operands.own_replays})
            run.notes += self.operands.notes()

    def case(self, calls: Calls, failure: Failure) -> dict[str, Any]:
        space, faults = self.space, [fault for batch in calls.faults for fault in batch]
        case = PipelineCase(
            pipeline=self.program.name,
            label=self.label,
            checks=self.definition.checks,
            errors=space.errors,
            sites=list(space.sites),
            rounds=space.rounds,
            deadline=self.options.deadline,
            least_distance=self.distance.proved,
            memory_gb=self.options.memory_gb,
            earlier=[
                [*map(space.describe, f)] for f in faults[: calls.probe_number if faults else 0]
            ],
            only_loads=not faults,
            shut_down=calls.shut_down,
        )
        return dict(msgspec.to_builtins(case))

    @classmethod
    def restore(cls, request: ReplayRequest) -> tuple[Subject, Calls]:
        case, path = request.case(PipelineCase), request.path
        code = request.find(case.pipeline, case.label) if request.code is None else request.code
        program = control_program(code, request.python)
        request.announce(f"the pipeline {program}")
        listed = [] if case.only_loads else [*case.earlier, request.witness.fault]
        options = Options(
            max_weight=max(map(len, listed), default=0),
            deadline=request.deadline or case.deadline,
            memory_gb=case.memory_gb,
        )
        with ExitStack() as stack:
            subject = stack.enter_context(cls(program, options, tracing=False))
            space, loads = subject.space, bool(subject.definition.checks)
            if loads and listed and subject.definition.checks != case.checks:
                raise _stale(path, "was found on a code with other checks than this pipeline's")
            batches = tuple(stack_faults([_fault(space, atoms, path)]) for atoms in listed if loads)
            stack.pop_all()
        same_faults = space.errors == case.errors and list(space.sites) == case.sites
        subject.rivals = Rivals(space, case.least_distance if same_faults else 1)
        return subject, Calls(batches, shut_down=case.shut_down)


def _definition(process: PipelineProcess, options: Options) -> Definition:
    """One that dies on import has no checks. The search then meets that crash, as a finding."""
    try:
        with loading(process.program.label, options) as deadline:
            process.restart(deadline)
    except Ending:
        return Definition(FaultSpace.of(Pipeline(Code(["Z0*Z1"]), "X")), [], 0, {})
    return process.definition


def _prepare_tracing(seconds: float, process: PipelineProcess) -> PipelineProcess:
    process.restart(seconds)
    process.call("prepare_tracing", deadline=seconds)
    return process


def _fault(space: FaultSpace, atoms: _Atoms, path: Path) -> list[int]:
    try:
        found = [space.find(atom) for atom in atoms]
    except (KeyError, TypeError) as error:
        raise not_a_witness(path, f"an atom is incomplete ({error})") from None
    if None in found:
        atom = atoms[found.index(None)]
        raise _stale(path, f"holds the atom {atom}, which this pipeline does not allow")
    return sorted({atom for atom in found if atom is not None})


def _stale(path: Path, why: str) -> StaleWitnessError:
    return StaleWitnessError(f"{path} {why}. Run `qecwitness test` on it again.")
