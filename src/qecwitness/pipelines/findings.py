"""Puts a pipeline's failure into words, with its repair path beside the reference's."""

from qecwitness.model.failures import Failure, PathStep
from qecwitness.model.faults import Fault
from qecwitness.pipelines.cycles import STAGES, Divergence, RepairPath, brief, listed
from qecwitness.pipelines.faults import FaultSpace

_BUG_CLASSES = {
    "extraction": "syndrome extraction",
    "register": "register use",
    "decoder": "decoder dispatch",
    "recovery": "recovery",
}


def to_failure(
    space: FaultSpace, fault: Fault, path: RepairPath, divergence: Divergence
) -> Failure:
    kind, stage, message = divergence.kind, divergence.stage, divergence.message
    bug_class = _BUG_CLASSES[stage]
    if stage == "decoder" and kind in ("unhandled", "hang", "crash"):
        bug_class = "unhandled syndrome"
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


def _syndrome(space: FaultSpace, error: list[int]) -> list[int]:
    symptom = space.symptom(space.paulis[index] for index in error)
    return sorted(row for row in symptom if row < space.num_checks)


def _steps(space: FaultSpace, fault: Fault, path: RepairPath, first: Divergence) -> list[PathStep]:
    def step(name: str, stage: str, actual: str | None, reference: str) -> PathStep:
        late = STAGES.index(stage) > STAGES.index(first.stage)
        absent = "not reached" if late else "none" if stage == first.stage else reference
        return PathStep(name, absent if actual is None else actual, reference, stage == first.stage)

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
        PathStep("logical result", result, "restored"),
    ]
