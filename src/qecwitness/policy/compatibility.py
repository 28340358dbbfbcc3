"""Whether a level or a noise model is the one that a policy was trained on."""

import math

from qecwitness.gym.levels import Level
from qecwitness.model.faults import FaultModel

# Stim prints a circuit's probabilities with six digits, and users round further.
_TOLERANCE = 1e-3


def level_difference(expected: Level, given: Level) -> str | None:
    """Also whether a frame means the same on both, which a noise model does not say."""
    if problem := difference(expected.target.model, given.target.model):
        return problem
    ours, theirs = expected.readout, given.readout
    if not (ours and theirs):
        return (
            "has other answers: frames in one, observables in the other" if ours or theirs else None
        )
    if (ours.checks, ours.observables) != (theirs.checks, theirs.observables):
        return "numbers its data qubits in another way"
    return None if ours.bases == theirs.bases else "reads its data qubits out in another basis"


def difference(expected: FaultModel, given: FaultModel) -> str | None:
    """How `given` differs, in words. The order of errors and their `^` parts do not count."""
    for what in ("detectors", "observables", "atoms"):
        theirs, ours = getattr(given, f"num_{what}"), getattr(expected, f"num_{what}")
        if theirs != ours:
            return f"has {theirs} {what}, not {ours}"
    chances = {expected.atom(i): p for i, p in enumerate(expected.probabilities.tolist())}
    atoms = list(map(given.atom, range(given.num_atoms)))
    if chances.keys() != set(atoms) or set(expected.certain) != set(given.certain):
        return "has errors that flip other detectors or observables"
    for atom, p in zip(atoms, given.probabilities.tolist(), strict=True):
        if not math.isclose(p, chances[atom], rel_tol=_TOLERANCE):
            return f"has other error probabilities, such as {p:.4g} for {chances[atom]:.4g}"
    return None
