"""The order of a gadget's search: a proof weight by weight, and aimed search where that is slow."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from qecwitness.search.units import Draw, Outcome, Strategy, Survey, Unit

if TYPE_CHECKING:
    from qecwitness.gadgets.subject import GadgetSubject

_MOST_SHARES = 12  # more would each repeat too much of the others' work
_LONGEST_SHARE = 0.4  # of the time. After a slower one, the rest could not fit.
# The qubits of the aimed units before a proof, which find many mistakes in a tenth of its time.
_OPENING = (1, 1, 1, 1, 2, 2)
_AIMED_SECONDS, _AIMED_RUNS = 0.5, 40_000
_LAG = 8  # units, so that a few workers stay busy


class Surveys(Strategy):
    """It stops after the first weight that fails, so a finding is a lightest one."""

    name = "surveys"
    lag = 0

    def __init__(self, subject: "GadgetSubject") -> None:
        self._subject, self._searches = subject, self._in_order()
        self._rng = np.random.default_rng(subject.options.seed)
        self._gave_up = self._refuted = False

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        self._refuted |= any(s.problem not in self._subject.known for s in outcome.suspects)
        self._gave_up |= unit.completes_weight is not None and not outcome.complete

    def propose(self, size: int, rng: np.random.Generator) -> Draw | None:
        search = None if self._refuted else next(self._searches, None)
        self.exhausted = search is None
        return Draw(1, partial(_survey, search)) if search else None

    def _in_order(self) -> Iterator[dict[str, Any]]:
        subject = self._subject
        for weight in range(subject.promise + 1):
            shares, longest = 1, math.inf
            if weight > 1:
                yield from (self._aimed(weight, size) for size in _OPENING)
                shares = min(subject.outline.num_qubits + 1, _MOST_SHARES)
                longest = _LONGEST_SHARE * subject.options.time_limit
            for share in range(shares):
                is_last = share + 1 == shares
                # Whether a weight has failed has to be known before the next one starts.
                self.completed_weight, self.lag = weight - (not is_last), _LAG * (not is_last)
                limits = {"longest": longest, "most": self.budget_left}
                yield {"weight": weight, "share": [share, shares], "focus": [], **limits}
            while self._gave_up:
                if weight < 2:
                    return
                faults = int(self._rng.integers(weight, subject.promise + 1))
                yield self._aimed(faults, int(self._rng.integers(1, faults + 2)))

    def _aimed(self, weight: int, size: int) -> dict[str, Any]:
        """All faults lie near a few data qubits: of one check, or of a lightest logical."""
        self.completed_weight, self.lag = None, _LAG
        group = self._subject.groups[self._rng.integers(len(self._subject.groups))]
        focus = self._rng.permutation(group)[:size].tolist()
        limits = {"longest": _AIMED_SECONDS, "most": min(_AIMED_RUNS, self.budget_left)}
        return {"weight": weight, "share": [], "focus": focus, **limits}


def _survey(search: dict[str, Any], subject: Any, rng: np.random.Generator) -> Survey:
    seed = int(rng.integers(1 << 31))
    return lambda replayer, until: replayer.survey(until, seed=seed, **search)
