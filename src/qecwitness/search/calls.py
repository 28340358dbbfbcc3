"""The calls that show a failure: what is shrunk, and what a witness stores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qecwitness.model.faults import Fault, Faults, as_fault, stack_faults


@dataclass(frozen=True)
class Calls:
    """Calls to make on a freshly loaded subject.

    Attributes:
        batches: the faults of each call, in order.
        probe: the shot of the last batch whose answer is judged.
        against_alone: compare that answer with the one that a fresh process gives to it alone.
        shut_down: end by letting the process exit.
    """

    batches: tuple[Faults, ...] = ()
    probe: int = 0
    against_alone: bool = False
    shut_down: bool = False

    @classmethod
    def single(cls, fault: Sequence[int]) -> Self:
        return cls((stack_faults([fault]),))

    @property
    def fault(self) -> Fault:
        return as_fault(self.batches[-1][self.probe]) if self.batches else ()

    @property
    def faults(self) -> list[list[Fault]]:
        return [[as_fault(row) for row in batch] for batch in self.batches]

    @property
    def shots(self) -> int:
        return sum(map(len, self.batches))

    @property
    def size(self) -> tuple[int, int]:
        return self.shots, sum(int((batch >= 0).sum()) for batch in self.batches)

    @property
    def probe_number(self) -> int:
        """Counted across all batches."""
        return self.shots - len(self.batches[-1]) + self.probe

    def with_shots(self, numbers: Sequence[int]) -> Self:
        """Keeps the probe and the shots with these numbers."""
        keep = np.zeros(self.shots, bool)
        keep[[*numbers, self.probe_number]] = True
        masks = np.split(keep, np.cumsum([len(batch) for batch in self.batches])[:-1])
        batches = tuple(b[mask] for b, mask in zip(self.batches, masks, strict=True) if mask.any())
        return replace(self, batches=batches, probe=int(masks[-1][: self.probe].sum()))

    def with_fault(self, call: int, shot: int, atoms: list[int]) -> Self:
        faults = [as_fault(row) for row in self.batches[call]]
        faults[shot] = tuple(atoms)
        batches = (*self.batches[:call], stack_faults(faults), *self.batches[call + 1 :])
        return replace(self, batches=batches)
