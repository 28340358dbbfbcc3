"""A proof weight by weight, and beside it an aimed search for where the proof is too slow."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from qecwitness.search.units import Draw, Outcome, Strategy, Survey, Unit

if TYPE_CHECKING:
    from qecwitness.gadgets.subject import GadgetSubject

_MOST_SHARES = 12  # more would each repeat too much of the others' work
_LONGEST_SHARE = 0.4  # of the time. After a slower one, the rest could not fit.
_AIMED_SECONDS, _AIMED_RUNS = 0.5, 30_000


class Prover(Strategy):
    """Splits the faults of a weight by where the first one is. It stops at a weight that fails."""

    name = "proof"
    lag = 0

    def __init__(self, subject: "GadgetSubject") -> None:
        self._promise, self._data = subject.promise, subject.outline.num_qubits
        self._longest = _LONGEST_SHARE * subject.options.time_limit
        self.completed_weight, self.weight, self._share = -1, 0, 0
        self.gave_up = self.refuted = self.proved = False

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        self.refuted |= bool(outcome.suspects)
        if unit.strategy == self.name:
            self.gave_up |= not outcome.complete
            self.proved = unit.completes_weight == self._promise and not self.gave_up

    def propose(self, size: int, rng: np.random.Generator) -> Draw | None:
        self.exhausted = self.refuted or self.gave_up or self.weight > self._promise
        if self.exhausted:
            return None
        weight, share = self.weight, self._share
        shares = min(self._data + 1, _MOST_SHARES) if weight > 1 else 1
        self._share = (share + 1) % shares
        # Whether a weight has failed has to be known before the next one starts.
        self.lag = 2 * _MOST_SHARES if self._share else 0
        if not self._share:
            self.completed_weight, self.weight = weight, weight + 1
        search = {"weight": weight, "share": [share, shares], "focus": [], "most": self.budget_left}
        return Draw(1, partial(_survey, search | {"longest": self._longest if weight > 1 else math.inf}))


class Aimed(Strategy):
    """Puts all faults near a few data qubits: of one check, or of a lightest logical operator."""

    name = "aimed"
    lag = 4
    time_share = 0.05

    def __init__(self, subject: "GadgetSubject", prover: Prover) -> None:
        self._prover, self._promise, self._groups = prover, subject.promise, subject.groups
        self._refuted = False

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        self._refuted |= bool(outcome.suspects)
        if unit.strategy == self._prover.name and not outcome.complete:
            self.time_share = 1

    def propose(self, size: int, rng: np.random.Generator) -> Draw | None:
        prover = self._prover
        self.exhausted = self._refuted or prover.refuted or prover.proved
        if self.exhausted or not (prover.gave_up or (prover.weight > 1 and prover.lag)):
            return None
        weight = int(rng.integers(min(max(1, prover.weight - 1), self._promise), self._promise + 1))
        group = self._groups[rng.integers(len(self._groups))]
        focus = rng.permutation(group)[: rng.integers(1, weight + 2)].tolist()
        search = {"weight": weight, "share": [], "focus": focus, "longest": _AIMED_SECONDS}
        return Draw(1, partial(_survey, search | {"most": min(_AIMED_RUNS, self.budget_left)}))


def _survey(search: dict[str, Any], subject: Any, rng: np.random.Generator) -> Survey:
    seed = int(rng.integers(1 << 31))
    return lambda replayer, until: replayer.survey(until, seed=seed, **search)
