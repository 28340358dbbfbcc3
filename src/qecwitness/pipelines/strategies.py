"""Strategies for pipelines that need no view of the code."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from qecwitness.model.faults import Fault, FaultModel, Faults, stack_faults
from qecwitness.model.sparse import row_indices
from qecwitness.search.units import Outcome, Strategy, Unit

_MOST_REPEATS = 1500  # past what a byte can count, and quick even for a slow pipeline
_STREAKS = (20, 300)  # past what four bits and a byte can count
# One unit meets one process, so the last of these wraps 16 bits with any number of workers.
_LONG_RUNS = (2000, 10_000, 70_000)


class Listed(Strategy):
    """A strategy that is written as a generator of faults."""

    _source: Iterator[Fault] | None = None

    def faults(self, rng: np.random.Generator) -> Iterator[Fault]:
        raise NotImplementedError

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        if self._source is None:
            self._source = self.faults(np.random.default_rng(rng.integers(1 << 62)))
        batch = [fault for _, fault in zip(range(size), self._source, strict=False)]
        self.exhausted = len(batch) < size
        return stack_faults(batch) if batch else None


class Conditions(Listed):
    """Aims at each stabilizer condition that none of its faults meets yet, pair masks first.

    No solver is needed: any `count` of the atoms that touch a check meet (check, count).
    """

    name = "conditions"
    share = 2.0

    def __init__(self, model: FaultModel, most: int) -> None:
        self._model, self._touches = model, np.diff(model.touching.indptr)
        self._most = min(most, int(self._touches.max(initial=0)))

    def faults(self, rng: np.random.Generator) -> Iterator[Fault]:
        model = self._model
        planned: set[tuple[int, int]] = set()
        for count in sorted(range(1, self._most + 1), key=lambda count: count != 2):
            for check in np.flatnonzero(self._touches >= count).tolist():
                if (check, count) not in planned:
                    atoms = rng.permutation(row_indices(model.touching, check))[:count].tolist()
                    touched = [c for a in atoms for c in row_indices(model.detectors, a).tolist()]
                    planned.update((other, touched.count(other)) for other in touched)
                    yield tuple(atoms)


class Runs(Listed):
    """Runs of consecutive qubits. Those at either end of the code find off-by-one errors."""

    name = "runs"

    def __init__(self, sites: int, letters: int, promise: int) -> None:
        self._sites, self._letters, self._longest = sites, letters, min(promise, sites)

    def faults(self, rng: np.random.Generator) -> Iterator[Fault]:
        def run(start: int, length: int, letter: int) -> Fault:
            return tuple((start + step) * self._letters + letter for step in range(length))

        longest = self._longest
        if longest < 2:
            return
        for length in [longest, *rng.permutation(np.arange(2, longest)).tolist()]:
            for letter in range(self._letters):
                yield run(0, length, letter)
                yield run(self._sites - length, length, letter)
        for _ in range(4 * self._sites * self._letters):
            length = int(rng.integers(2, longest + 1))
            start = int(rng.integers(self._sites - length + 1))
            yield run(start, length, int(rng.integers(self._letters)))


class Uniform(Listed):
    """Random faults: half at the promised weight, and half spread over the lighter ones."""

    name = "uniform"

    def __init__(self, atoms: int, promise: int) -> None:
        self._atoms, self._promise = atoms, min(promise, atoms)

    def faults(self, rng: np.random.Generator) -> Iterator[Fault]:
        while self._promise:
            for weight in (self._promise, round(self._promise ** rng.random())):
                yield tuple(rng.choice(self._atoms, weight, replace=False).tolist())


class Again(Listed):
    """Faults again, in a new order and some twice in a row, to show state left between calls."""

    name = "again"

    def __init__(self, atoms: int, promise: int) -> None:
        self._atoms, self._promise = atoms, min(promise, atoms)

    def faults(self, rng: np.random.Generator) -> Iterator[Fault]:
        total = sum(math.comb(self._atoms, weight) for weight in range(min(self._promise, 3) + 1))
        for _ in range(min(_MOST_REPEATS, 6 * total**2)):
            weight = rng.integers(1, self._promise + 1) if self._promise else 0
            fault = tuple(rng.choice(self._atoms, weight, replace=False).tolist())
            yield from [() if rng.random() < 1 / 8 else fault] * int(1 + (rng.random() < 1 / 4))


class Endurance(Strategy):
    """Long runs of single faults, for as long as the stages' state keeps changing.

    Each starts with streaks: of one fault, of no fault, and of two faults in turn.

    Args:
        alone: whether the other strategies are done. Until then it leaves them most of the budget.
    """

    name = "endurance"
    share = 5000.0  # so that a run is not cut into units

    def __init__(self, atoms: int, alone: Callable[[], bool]) -> None:
        self._atoms, self._alone = atoms, alone
        self._lengths, self._quiet_units = list(_LONG_RUNS), math.inf

    @property
    def lag(self) -> int:  # type: ignore[override]
        return 0 if self._alone() else 16

    @property
    def time_share(self) -> float:  # type: ignore[override]
        return 1 if self._alone() else 0.15

    def learn(self, unit: Unit, outcome: Outcome) -> None:
        if outcome.extra is not None:
            self._quiet_units = 0 if outcome.extra.remembers else self._quiet_units + 1
        if unit.strategy == self.name and outcome.suspects:
            self._lengths.clear()

    def propose(self, size: int, rng: np.random.Generator) -> Faults | None:
        if not self._alone():
            size = int(min(size, self.budget_left / 4))
        if self._quiet_units > 1 or not self._lengths or size < min(self._lengths[0], 1000):
            return None
        run = rng.integers(self._atoms, size=min(size, self._lengths.pop(0)), dtype=np.int32)
        start = 0
        for length in _STREAKS:
            for pattern in ([run[0]], [-1], [run[0], run[-1]]):
                run[start : start + length] = np.resize(pattern, length)
                start += length + 1
        return run[:, None]
