"""Guesses faults from the numbers that code looks for, where no symbol reaches.

A decision is close to the fault that caused it, and a list of fired checks is its syndrome. So when
code compares plain values with {3, 40, 77}, those checks or qubits are worth a try, even behind a
compiled decoder.
"""

from collections.abc import Iterator

import numpy as np

from qecwitness.model import gf2
from qecwitness.model.faults import Fault
from qecwitness.pipelines.concolic.formula import Formula, Parity
from qecwitness.pipelines.concolic.solving import Solver
from qecwitness.pipelines.faults import FaultSpace


class Guesser:
    def __init__(self, space: FaultSpace, promise: int) -> None:
        self._space, self._promise = space, promise
        self._solver = Solver(Formula(len(space.paulis)), promise)
        rows = gf2.row_lists(space.data_model.touching)
        self._checks: list[Parity] = [tuple(atom + 1 for atom in row) for row in rows]

    def guesses(
        self, numbers: list[int], fault: Fault, rng: np.random.Generator
    ) -> Iterator[tuple[Fault, str | None]]:
        """Legal faults. One that is worth tracing comes with what it took the numbers for."""
        space = self._space
        error = space.error_by(fault, space.rounds - 1)
        for guess, reading in self._guesses(numbers, error, rng):
            if guess is not None and len(guess) <= self._promise:
                yield tuple(sorted(guess)), reading

    def _guesses(
        self, numbers: list[int], error: list[int], rng: np.random.Generator
    ) -> Iterator[tuple[Fault | None, str | None]]:
        space, count = self._space, len(self._space.paulis)
        symptom = space.symptom(space.paulis[atom] for atom in error)
        fired = {check for check in symptom if check < space.num_checks}
        if len(numbers) > 1 and set(numbers) in (fired, {space.paulis[atom][1] for atom in error}):
            return  # This is the run's own data, and not what the code looks for.
        for letter in space.errors:
            atoms = {space.pauli_index.get((letter, qubit), -1) for qubit in numbers}
            if -1 not in atoms:
                yield tuple(atoms.union(error)), f"{letter} on qubits"
                yield tuple(atoms), None
        if max(numbers) < space.num_checks:
            yield self._firing(fired.union(numbers)), "checks"
            yield self._firing(set(numbers)), None
            if len(numbers) > 1:
                yield self._firing(set(numbers), only=True), None
        if len(numbers) == 1:  # It may be a count: of atoms, or of the checks that they fire.
            for weight in sorted(
                {numbers[0], numbers[0] + 1, numbers[0] // 2, numbers[0] // 2 + 1}
            ):
                if 1 < weight <= min(self._promise, count):
                    yield tuple(rng.choice(count, weight, replace=False).tolist()), None

    def _firing(self, checks: set[int], *, only: bool = False) -> Fault | None:
        goal = [self._checks[check] for check in sorted(checks)]
        if only:
            goal += [(0, *bit) for check, bit in enumerate(self._checks) if check not in checks]
        answer = self._solver.by_algebra(goal)
        return answer and answer.fault
