"""Doubtful answers, asked again of a used process and of a fresh one."""

import math

import numpy as np

from qecwitness.model.faults import Faults, fault_keys, fault_weights, join_faults
from qecwitness.search.searcher import PAST_THE_PROMISE
from qecwitness.search.strategies.near_misses import vary
from qecwitness.search.strategies.sampled import noise_of
from qecwitness.search.subject import Subject
from qecwitness.search.units import Outcome, Strategy, Unit

_MOST_ASKED = 512  # in one turn, so that most of a unit is left for ageing
_AGEING_ATOMS = 6000  # enough heavy shots to damage PyMatching 2.3.0's weights again
_SEEDS = 32  # few, so that each is varied many times
_EVERY_TURN = 60  # see `_asks_this_turn`


class SecondOpinions(Strategy):
    """Finds state that never goes away, which reordering the shots of one process cannot show.

    It asks about wrong answers that a better decoder might avoid, whose doubt is below 0.
    Where two answers then differ but are a tie, it asks about similar faults, since one of those
    may be no tie. Heavy shots come last, so that the new process is soon a used one again.
    """

    name = "second opinions"
    lag = 4
    time_share = 0.1
    persistence = 2  # PyMatching 2.3.0's leak shows in about one turn of twenty
    rebatch = True

    def __init__(self, subject: Subject) -> None:
        self._model, self._promise, self._admit = subject.model, subject.promise, subject.admit
        self._heaviest = subject.promise + PAST_THE_PROMISE
        self._waiting: dict[int, tuple[float, Faults]] = {}
        self._asked: set[int] = set()
        self._seeds: list[Faults] = []
        self._turn = 0
        self._noise = noise_of(subject.model, 10)

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        new = [row[row >= 0][None] for row in outcome.differing[:_SEEDS] if (row >= 0).any()]
        by_weight = sorted(new + self._seeds, key=lambda seed: max(seed.size, self._heaviest))
        self._seeds = by_weight[:_SEEDS]
        doubtful = (outcome.doubts < 0) & (fault_weights(outcome.wrong) <= self._heaviest)
        if unit.strategy != self.name and self._asks_this_turn(self._turn + 1):
            faults = -np.sort(-outcome.wrong[doubtful], axis=1)[:, : self._heaviest]
            scores = outcome.doubts[doubtful].tolist()
            for key, score, row in zip(fault_keys(faults).tolist(), scores, faults, strict=True):
                if key not in self._asked:
                    self._waiting[key] = score, row[None]
        if self._seeds:
            self.time_share = 0.4

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        self._turn += 1
        count = min(_MOST_ASKED, size // 3)
        if not count or not self._asks_this_turn(self._turn):
            return None
        batches = [
            vary(self._model, seed.repeat(copies, axis=0), self._promise + 1, rng)
            for seed in self._seeds
            if (copies := count * 3 // 4 // len(self._seeds))
        ]
        keys = sorted(self._waiting, key=lambda key: self._waiting[key][0])
        keys = keys[: count - sum(map(len, batches))]
        batches += [self._waiting[key][1] for key in keys]
        self._asked.update(keys)
        self._waiting = {}
        if not batches:
            return None
        faults = rng.permutation(np.unique(self._admit(join_faults(batches)), axis=0))
        self.restart_after = len(faults)
        ageing = min(size - 2 * len(faults), int(_AGEING_ATOMS / (1 + self._noise.mean_weight)))
        return join_faults([faults, faults, self._noise.sample(max(0, ageing), rng)])[:size]

    @staticmethod
    def _asks_this_turn(turn: int) -> bool:
        """Each turn restarts a process, so turns grow rarer to let long histories build up too."""
        return turn <= _EVERY_TURN or math.isqrt(turn) ** 2 == turn
