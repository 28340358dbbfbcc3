"""The parts that the search loop joins: strategies propose faults, examiners replay them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.faults import Faults
from qecwitness.search.witness import Witness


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
    faults: Faults
    rebatch: bool = False
    completes_weight: int | None = None
    restart_after: int = 0
    one_call: bool = False
    thorough: bool = False


@dataclass
class Suspect:
    """An input that seemed to fail. It becomes a finding only if `isolate` confirms it.

    Attributes:
        problem: equal for inputs that show the same problem; one witness is kept for each.
        inputs: a key for each input of the unit that shows the problem, to count distinct ones.
        evidence: whatever the examiner needs to reproduce the lightest of them.
        stall: it only took long, so nothing is left to explain if it does not recur.
    """

    problem: Hashable
    weight: int
    inputs: set[Hashable]
    evidence: Any
    stall: bool = False


@dataclass
class Outcome:
    """What the replay of one unit showed.

    Attributes:
        replays: inputs given to the subject.
        settled: for each fault, whether it was replayed and then found right, excused or suspect.
        counts: tallies that the run adds up, by name.
        observed: whatever strategies and coverage read; its type is the examiner's own.
        loading_seconds: the time spent starting the subject, which no strategy is charged for.
        halt: the subject cannot take any input, so the search should end.
    """

    replays: int
    settled: NDArray[np.bool_]
    suspects: list[Suspect] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    observed: Any = None
    loading_seconds: float = 0.0
    halt: bool = False


@dataclass
class Isolation:
    """The result of shrinking and confirming a suspect; no witness if it did not hold up."""

    witness: Witness | None
    replays: int
    minimal: bool = True


class Strategy(ABC):
    """Proposes faults.

    Attributes:
        share: its part of the replay budget, against the other strategies' shares.
        lag: None if it never reads results, and 0 if it reads every earlier unit. Otherwise the
            number of latest units that it has not yet seen when it proposes. That number grows
            with the index up to a limit, and never depends on how many workers there are.
        time_share: in a run limited by time, it stops after this part of that time.
    """

    name: str
    share: float = 1.0
    lag: int | None = None
    time_share: float = 1.0
    rebatch: bool = False
    restart_after: int = 0
    one_call: bool = False
    completed_weight: int | None = None
    exhausted: bool = False

    @abstractmethod
    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        """At most `size` faults, or None for none at present. Sets `exhausted` when it is done."""

    def learn(self, unit: Unit, outcome: Outcome) -> None:  # noqa: B027
        """Sees the result of each unit of every strategy, in index order."""


class Examiner(Protocol):
    """Replays faults on one live copy of the subject. One thread uses it at a time."""

    def prepare(self) -> None:
        """Loads the subject. Whatever goes wrong is kept for `examine` to report."""

    def examine(self, unit: Unit, seconds: float) -> Outcome:
        """Replays a unit, and gives up on the rest of it after `seconds`."""

    def isolate(self, suspect: Suspect, seconds: float) -> Isolation:
        """Shrinks a suspect, which any examiner of the job may have found, and confirms it."""

    def finish(self) -> Isolation:
        """Lets the subject shut down, which may itself fail."""

    def close(self) -> None:
        """Kills the subject's process. May be called from any thread, and more than once."""


class Job(Protocol):
    """A target with a subject. It can be pickled, to run on a cluster."""

    def open(self) -> Examiner: ...
