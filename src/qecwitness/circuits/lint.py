"""What is suspect in a circuit's noise and detectors, short of a wrong distance."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from qecwitness.circuits.missing_noise import MissingNoise
from qecwitness.circuits.records import Records
from qecwitness.circuits.redundant_detectors import redundant_detectors
from qecwitness.model.target import Target
from qecwitness.options import DistanceOptions
from qecwitness.reference.distance import Distance
from qecwitness.reference.splits import Splits

_MOST_LISTED = 100
_MOST_TERMS = 8  # a redundant check gives a sum over every round

LintKind = Literal[
    "noiseless-two-qubit-gate",
    "noiseless-measurement",
    "duplicate-detector",
    "decomposition",
    "noiseless-one-qubit-gate",
    "noiseless-idle",
    "dependent-detector",
    "unused-measurement",
]
Severity = Literal["warning", "advice"]

# Advice is for what sound circuits often have, such as those that Stim generates.
_RULES: dict[LintKind, tuple[Severity, str]] = {
    "noiseless-two-qubit-gate": (
        "warning",
        "Two-qubit gates with no noise may hide hook errors. Add noise to them, or give "
        "--allow-noiseless-gates.",
    ),
    "noiseless-measurement": (
        "warning",
        "Measurements with no noise may hide a need for more rounds. Give each a flip "
        "probability, or give --allow-noiseless-gates.",
    ),
    "duplicate-detector": (
        "warning",
        "Detectors that repeat another make errors look larger than they are. Remove them.",
    ),
    "decomposition": (
        "warning",
        "These ^ parts make a logical error that is lighter than the distance, so a matching "
        "decoder corrects less than the code can. Split the errors differently, or use a decoder "
        "that takes hyperedges.",
    ),
    "noiseless-one-qubit-gate": ("advice", "One-qubit gates or resets have no noise."),
    "noiseless-idle": ("advice", "Qubits wait through a tick with no noise."),
    "dependent-detector": ("advice", "Detectors are sums of others."),
    "unused-measurement": ("advice", "No detector, observable or gate reads these measurements."),
}


class Lint(Struct):
    """One kind of suspect thing.

    Attributes:
        severity: only a warning fails `--strict`.
        items: the first 100 of `count`, such as "CX 0 1" or "D7 = D2 + D3".
    """

    kind: LintKind
    severity: Severity
    message: str
    count: int
    items: list[str]


def lint(target: Target, found: Distance, options: DistanceOptions) -> tuple[list[Lint], list[str]]:
    """Warnings first; and notes on what was not checked."""
    records = Records.of(target.circuit) if target.circuit else None
    rows = records.detectors if records else target.model.touching
    redundant = redundant_detectors(rows, options.thorough)
    suspects: dict[LintKind, Sequence[object]] = {
        "duplicate-detector": _sums(redundant.duplicates),
        "dependent-detector": _sums(redundant.dependent),
        "unused-measurement": records.unused.tolist() if records else (),
        "decomposition": _short_cut(target, found),
        **dict(_noise(target, options)),
    }
    lints = [
        Lint(kind, severity, message, len(items), [*map(str, items[:_MOST_LISTED])])
        for kind, (severity, message) in _RULES.items()
        if len(items := suspects.get(kind, ()))
    ]
    note = "The search for dependent detectors was cut short; use --thorough."
    return lints, [] if redundant.complete else [note]


def _noise(target: Target, options: DistanceOptions) -> Iterator[tuple[LintKind, Sequence[object]]]:
    if target.circuit and not options.allow_noiseless_gates:
        missing = MissingNoise(target.circuit)
        yield "noiseless-two-qubit-gate", missing.two_qubit_gates
        yield "noiseless-measurement", missing.measurements
        yield "noiseless-one-qubit-gate", missing.one_qubit_gates
        yield "noiseless-idle", missing.idle_qubits


def _sums(terms: dict[int, list[int]]) -> list[str]:
    def written(some: list[int]) -> str:
        more = [f"{len(some) - _MOST_TERMS:,} more"] * (len(some) > _MOST_TERMS)
        return " + ".join([*(f"D{detector}" for detector in some[:_MOST_TERMS]), *more])

    return [f"D{detector} = {written(some)}" for detector, some in terms.items()]


def _short_cut(target: Target, found: Distance) -> Sequence[object]:
    """A logical of parts that is lighter than what is proved of whole errors."""
    # The distance then leaves out erasures that the parts still hold.
    discards_erasures = target.differences and target.postselected
    if discards_erasures or not target.decomposition.matchable:
        return []
    logical = Splits(target.model, target.decomposition, found.lower_bound).short_cut
    return [target.decomposition.parts.atom(part) for part in logical or ()]
