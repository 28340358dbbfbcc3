"""What passes between the driver and its workers: strategies propose units, which give outcomes."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.failures import Problem
from qecwitness.model.faults import Faults
from qecwitness.search.calls import Calls
from qecwitness.workers.endings import Ending

Steps = Generator[Faults, NDArray[np.bool_], None]

Survey = Callable[[Any, float], "Outcome"]
"""Searches by itself, given the replayer and the wall-clock time at which to give up."""


class Draw(NamedTuple):
    """So many faults, which the worker makes by calling `make(subject, rng)`. It is pickled.

    `make` gives `Faults`, or `Steps`: batches, of each of which it is sent which were answered
    wrongly. That spares a search of many short steps the lag of going through the driver. Where
    faults are too many to list, it gives a `Survey`.
    """

    size: int
    make: Callable[[Any, np.random.Generator], Any]


@dataclass(frozen=True)
class Unit:
    """One piece of the search. Its faults follow from the seed and the units before it.

    Attributes:
        rebatch: the faults stand twice, in two orders, and are to be cut into uneven batches.
        restart_after: if not 0, this many faults go first, and the rest to a fresh process.
        one_call: the faults are to go in a single call, however long that takes.
        thorough: a pass hangs on these faults, so none is given up to save effort.
        completes_weight: with this unit, every fault up to that weight has been proposed.
    """

    strategy: str
    index: int
    seed: int
    faults: Faults | Draw
    rebatch: bool = False
    completes_weight: int | None = None
    restart_after: int = 0
    one_call: bool = False
    thorough: bool = False


@dataclass
class Suspect:
    """An input that seemed to fail. It becomes a finding only if isolation confirms it.

    Attributes:
        calls: ways to show it again on the lightest such input, the likeliest first.
        inputs: a key for each input of the unit that shows the problem, to count distinct ones.
        first: the earliest of those in the unit.
        ending: a failure of a fresh process before any input, which needs no second showing.
    """

    problem: Problem
    calls: list[Calls]
    inputs: set[int] = field(default_factory=set)
    first: int = 0
    ending: Ending | None = None

    @property
    def weight(self) -> int:
        return len(self.calls[0].fault)


def _no_faults() -> Faults:
    return np.zeros((0, 1), np.int32)


@dataclass
class Outcome:
    """What the replay of one unit showed. It is small, whatever the size of the unit.

    A fault is *settled* once it was replayed and then found right, excused or suspect.

    Attributes:
        replays: inputs given to the subject.
        surveyed: the runs of the subject that a `Survey` made, which the budget pays for too.
        seconds: the time that it took, without that of starting the subject.
        singles: the settled faults of weight 0 and 1, unless the unit was a `Draw`.
        complete: whether every fault was settled.
        by_weight: for each weight, the faults that were answered and those answered wrongly.
        covered: the obligations of coverage that this worker had not met before.
        rulings: the keys of the faults that the verdict was asked about, by what it said.
        wrong, doubts: some light faults with wrong answers, and `Subject.doubt` of each.
        differing: some faults that got two different answers.
        extra: anything hashable that a replayer has to tell its subject and strategies.
    """

    replays: int = 0
    surveyed: int = 0
    seconds: float = 0
    suspects: list[Suspect] = field(default_factory=list)
    singles: Faults = field(default_factory=_no_faults)
    complete: bool = False
    by_weight: tuple[Counter[int], Counter[int]] = field(
        default_factory=lambda: (Counter(), Counter())
    )
    covered: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))
    rulings: dict[str, set[int]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    wrong: Faults = field(default_factory=_no_faults)
    doubts: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    differing: Faults = field(default_factory=_no_faults)
    extra: Any = None

    def count_in(self, earlier: "Outcome") -> None:
        """Adds an earlier step of the unit. Of each problem, the lightest suspect stays."""
        for mine, theirs in zip(self.by_weight, earlier.by_weight, strict=True):
            mine += theirs
        for label, keys in earlier.rulings.items():
            self.rulings.setdefault(label, set()).update(keys)
        by_weight = sorted(earlier.suspects + self.suspects, key=lambda suspect: -suspect.weight)
        if earlier.suspects:
            self.suspects = list({suspect.problem: suspect for suspect in by_weight}.values())
        self.counts += earlier.counts
        self.covered = np.append(earlier.covered, self.covered)


class Strategy(ABC):
    """Proposes faults. It lives in the driver, so anything costly belongs in a `Draw`.

    Attributes:
        share: its part of the replay budget, against the other strategies' shares.
        lag: None if it never reads results, and 0 if it reads every earlier unit. Otherwise the
            number of latest units that it has not yet seen when it proposes. That number grows
            with the index up to a limit, and never depends on how many workers there are.
        time_share: in a run limited by time, it stops after this part of that time.
        persistence: after a proof, it goes on for this many times `Subject.enough_rounds`.
        rebatch, restart_after, one_call, completed_weight: as in its next `Unit`.
        own_replays: the runs of the subject that it made itself, which the budget pays for too.
        budget_left: what the driver has left, when it asks for a unit.
    """

    name: str
    share: float = 1.0
    lag: int | None = None
    time_share: float = 1.0
    persistence: float = 1.0
    rebatch: bool = False
    restart_after: int = 0
    one_call: bool = False
    completed_weight: int | None = None
    exhausted: bool = False
    own_replays: int = 0
    budget_left: float = math.inf
    ready: Callable[[], bool] = staticmethod(lambda: True)
    done: Callable[[], bool] = staticmethod(lambda: False)

    @abstractmethod
    def propose(self, size: int, rng: np.random.Generator) -> Faults | Draw | None:
        """At most `size` faults, or None for none at present. Sets `exhausted` when it is done."""

    def learn(self, unit: Unit, outcome: Outcome) -> None:  # noqa: B027
        """Sees the result of each unit of every strategy, in index order."""

    def between(self, ready: Callable[[], bool], done: Callable[[], bool]) -> Self:
        """Lets it propose only from when `ready` holds until `done` does."""
        self.ready, self.done = ready, done
        return self
