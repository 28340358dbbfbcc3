"""Witnesses of pipelines: how a failure is written down, and how it is replayed."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from qecwitness.errors import InconclusiveError, InputError, StaleWitnessError
from qecwitness.model.codes import multiply
from qecwitness.model.faults import Fault, stack_faults
from qecwitness.model.traces import Failure, Step
from qecwitness.pipelines.cycles import STAGES, Divergence, RepairPath, brief, listed
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.process import Definition, Died, PipelineProcess, PipelineSpec
from qecwitness.pipelines.rivals import Promise
from qecwitness.reference.likeliest import Undecided
from qecwitness.search.witness import Limit, Witness, failure_fields, find_code, not_a_witness

_BUG_CLASSES = {
    "extraction": "syndrome extraction",
    "register": "register use",
    "decoder": "decoder dispatch",
    "recovery": "recovery",
}


class Case(msgspec.Struct, kw_only=True):
    """`Witness.case`.

    Attributes:
        pipeline: `file.py:name`, or None if it had no such name. `label` is the same as given.
        earlier: faults to replay first, in the same process.
        least_distance: a proved lower bound on the distance under these errors and sites.
    """

    pipeline: str | None
    label: str
    checks: list[str]
    errors: str
    sites: list[int]
    rounds: int
    deadline: Limit
    least_distance: int = 1
    memory_gb: Limit | None = None
    earlier: list[list[dict[str, int | str]]] = []


def first_divergence(path: RepairPath, promise: Promise) -> Divergence | None:
    """The first one that the fault does not excuse. Raises `Undecided`."""
    for divergence in path.divergences:
        decision = None if path.decision is None else multiply(path.decision)
        if not (divergence.excusable and promise.has_rival(tuple(path.error), decision)):
            return divergence
    return None


def run_afresh(
    process: PipelineProcess, earlier: Sequence[Fault], fault: Fault, deadline: float
) -> RepairPath:
    """Replays `earlier` and then `fault` in a process that has seen nothing else."""
    process.restart()
    waiting = stack_faults([*earlier, fault])
    try:
        while len(waiting) > 1:
            done = process.replay(waiting[:-1], seconds=0.5, deadline=deadline)
            waiting = waiting[len(done.reached) :]
        # With a history, a second run would meet another state, so it gets no details.
        if earlier:
            diverged = process.replay(waiting, seconds=0, deadline=deadline).diverged
            return diverged[0][1] if diverged else RepairPath()
        return process.inspect(fault, deadline)
    except Died as death:
        if earlier:
            return death.path
        # A stage may have died of an earlier stage's wrong output, which a plain replay stops at.
        with contextlib.suppress(Died):
            for _, path in process.replay(waiting, seconds=0, deadline=deadline / 8).diverged:
                return path
        return death.path


def to_failure(
    space: FaultSpace, fault: Fault, path: RepairPath, divergence: Divergence, earlier: int = 0
) -> Failure:
    kind, stage, message = divergence.kind, divergence.stage, divergence.message
    bug_class = _BUG_CLASSES[stage]
    if stage == "decoder" and kind in ("unhandled", "hang", "crash"):
        bug_class = "unhandled syndrome"
    if earlier:
        kind = "unstable" if kind not in ("crash", "hang") else kind
        message = f"After {earlier} earlier {'fault' if earlier == 1 else 'faults'}: {message}"
    return Failure(
        kind=kind,
        stage=stage,
        message=message,
        cause=divergence.cause,
        fault=[space.describe(atom) for atom in fault],
        syndrome=_syndrome(space, space.error_by(fault, space.rounds - 1)),
        path=_steps(space, fault, path, divergence),
        details={"bug class": bug_class},
    )


def to_witness(failure: Failure, case: Case) -> Witness:
    fields = failure_fields(failure)
    return Witness(**fields, target=case.label, subject="pipeline", case=msgspec.to_builtins(case))


def describe(
    witness: Witness, path: Path, *, subject: object = None, python: str | None = None
) -> str:
    """Which code a replay is about to run."""
    spec = _spec(_case(witness, path), path, subject, python)
    return f"the pipeline {spec.name or spec.label}" + (f" under {python}" if python else "")


def replay(
    witness: Witness,
    path: Path,
    *,
    subject: object = None,
    python: str | None = None,
    deadline: float | None = None,
) -> Failure | None:
    """The way in which the pipeline fails on the witness's fault now, if it still does."""
    case = _case(witness, path)
    with PipelineProcess(_spec(case, path, subject, python), case.memory_gb) as process:
        definition = process.load()
        space = definition.space
        *earlier, fault = (
            _find(definition, case, atoms, path) for atoms in [*case.earlier, witness.fault]
        )
        shown = run_afresh(process, earlier, fault, deadline or case.deadline)
    same_faults = space.errors == case.errors and list(space.sites) == case.sites
    try:
        divergence = first_divergence(
            shown, Promise(space, len(fault), case.least_distance if same_faults else 1)
        )
    except Undecided:
        raise InconclusiveError(
            f"{path}: the pipeline does not correct the fault, and whether it has to is undecided. "
            "Run `qecwitness test` on it again."
        ) from None
    return to_failure(space, fault, shown, divergence, len(earlier)) if divergence else None


def _case(witness: Witness, path: Path) -> Case:
    try:
        return msgspec.convert(witness.case, Case)
    except msgspec.ValidationError as error:
        raise not_a_witness(path, error) from None


def _spec(case: Case, path: Path, subject: object, python: str | None) -> PipelineSpec:
    if subject is not None:
        return PipelineSpec.of(subject, python)
    if case.pipeline is not None:
        return PipelineSpec.of(find_code(case.pipeline, case.label, path), python)
    raise InputError(
        f"{path} is a witness of a pipeline object that has no name. "
        "Name the pipeline with --decoder file.py:name."
    )


def _find(definition: Definition, case: Case, atoms: list[dict[str, Any]], path: Path) -> Fault:
    if definition.checks != case.checks:
        raise StaleWitnessError(
            f"{path} was found on a code with other checks than this pipeline's. "
            "Run `qecwitness test` on it again."
        )
    try:
        found = [definition.space.find(atom) for atom in atoms]
    except (KeyError, TypeError) as error:
        raise not_a_witness(path, f"an atom is incomplete ({error})") from None
    if None in found:
        raise StaleWitnessError(
            f"{path} holds the atom {atoms[found.index(None)]}, which this pipeline's errors, "
            "sites and rounds do not allow. Run `qecwitness test` on it again."
        )
    return tuple(sorted({atom for atom in found if atom is not None}))


def _syndrome(space: FaultSpace, error: list[int]) -> list[int]:
    symptom = space.symptom(space.paulis[index] for index in error)
    return sorted(row for row in symptom if row < space.num_checks)


def _steps(space: FaultSpace, fault: Fault, path: RepairPath, first: Divergence) -> list[Step]:
    def step(name: str, stage: str, actual: str | None, reference: str) -> Step:
        late = STAGES.index(stage) > STAGES.index(first.stage)
        absent = "not reached" if late else "none" if stage == first.stage else reference
        return Step(name, absent if actual is None else actual, reference, stage == first.stage)

    def checks(fired: list[int] | None) -> str | None:
        return None if fired is None else listed(fired)

    steps = []
    for round_ in range(space.rounds):
        produced = path.produced[round_] if round_ < len(path.produced) else None
        right = _syndrome(space, space.error_by(fault, round_))
        name = "produced syndrome" + f", round {round_}" * (space.rounds > 1)
        if wrong_bits := set(space.wrong_bits(fault, round_)):
            right = sorted(wrong_bits.symmetric_difference(right))
            produced = (
                None if produced is None else sorted(wrong_bits.symmetric_difference(produced))
            )
        steps.append(step(name, "extraction", checks(produced), listed(right)))
    error = path.error or space.error_by(fault, space.rounds - 1) * (path.consumed is None)
    correction = brief([space.paulis[index] for index in error])
    decision = None if path.decision is None else brief(path.decision)
    recovery, result = None, "not reached"
    if path.residue is not None:
        recovery = "not only Paulis" if path.recovery is None else brief(path.recovery)
        result = "logical error" if path.residue else "restored"
        if path.residue and path.residue[0] < space.num_checks:
            result = "outside the code space"
    return [
        *steps,
        step(
            "consumed syndrome", "register", checks(path.consumed), listed(_syndrome(space, error))
        ),
        step("decision", "decoder", decision, correction),
        step(
            "recovery",
            "recovery",
            recovery,
            decision if first.stage == "recovery" and decision else correction,
        ),
        Step("logical result", result, "restored"),
    ]
