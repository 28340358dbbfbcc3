"""What `rate` returns, and prints as JSON. docs/rates.md describes each field."""

from typing import Any

from msgspec import Struct

from qecwitness.model.failures import EXIT_STATUSES, Kind, Status
from qecwitness.search.results import Finding


class Cost(Struct, kw_only=True):
    """What one kind of avoidable failure adds. `if_fixed` is the rate with it answered rightly.

    That is the rate less a sampled share of it, so it is only good to a `margin`.
    """

    kind: Kind
    if_fixed: float
    margin: float = 0.0
    witnesses: list[str] = []


class Rate(Struct, kw_only=True):
    """The chance per kept shot that any observable is predicted wrongly, with a 95% interval.

    Both are None if the decoder gave a finding, or if the input was refused.
    """

    target: str
    subject: str
    scale: float
    rate: float | None = None
    interval: tuple[float, float] | None = None
    converged: bool = False
    replays: int = 0
    seconds: float = 0
    method: str = ""
    missing: str | None = None
    kept: float = 1.0
    distance: int | None = None
    exhaustive_weight: int = -1
    unseen: float | None = None
    by_weight: dict[int, float] = {}
    error_budget: dict[str, dict[str, float]] = {}
    costs: list[Cost] = []
    noise: float | None = None
    leading_order: int | None = None
    leading_coefficient: float | None = None
    pseudo_threshold: float | None = None
    findings: list[Finding] = []
    notes: list[str] = []
    error: str | None = None

    @property
    def status(self) -> Status:
        if self.findings or self.error:
            return "failed" if self.findings else "refused"
        return "passed" if self.converged else "inconclusive"


class Ratio(Struct, kw_only=True):
    """`subject`'s rate over `baseline`'s on the same faults, and a small one where they differ."""

    target: str
    scale: float
    subject: str
    baseline: str
    ratio: float
    interval: tuple[float, float]
    fault: list[dict[str, Any]] = []
    wrong: str | None = None


class Suppression(Struct, kw_only=True):
    """How many times the rate falls in each two steps of distance between two targets."""

    subject: str
    scale: float
    targets: tuple[str, str]
    factor: float
    interval: tuple[float, float]


class Rates(Struct, kw_only=True):
    format: int = 1
    rates: list[Rate] = []
    comparisons: list[Ratio] = []
    suppression: list[Suppression] = []

    @property
    def status(self) -> Status:
        seen = {rate.status for rate in self.rates}
        return next((status for status in EXIT_STATUSES if status in seen), "refused")

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES[self.status]
