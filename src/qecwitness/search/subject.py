"""What a kind of subject has to give the driver. docs/architecture.md says how to add one."""

import math
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from qecwitness.model.failures import Failure, Problem
from qecwitness.model.faults import Fault, FaultModel, Faults, fault_weights, stack_faults
from qecwitness.options import Options
from qecwitness.reference.distance import Distance, find_distance
from qecwitness.reference.sector import Sector, find_sector
from qecwitness.search.calls import Calls
from qecwitness.search.results import Run
from qecwitness.search.strategies.clusters import Clusters
from qecwitness.search.strategies.exhaustive import Exhaustive
from qecwitness.search.units import Strategy
from qecwitness.search.witness import ReplayRequest, Witness, failure_fields

if TYPE_CHECKING:
    from qecwitness.search.replayer import Replayer


class Subject(ABC):
    """The code to test, with the faults that it has to correct. Workers get a pickled copy.

    Attributes:
        kind: what its witnesses call this kind of subject.
        target, label: what reports call the target, and the code.
        model: the atoms.
        logical_model: the model in which the distance is measured.
        corrects: a decision is a whole correction, and not only a logical class.
        first_unit, largest_unit: the faults in a unit of a strategy whose share is 1.
        enough_rounds: the turns at that largest size that each strategy gets before a run with no
            budget may end on a proof. By default, a run ends when its strategies are done.
        stays_here: the attributes that are not sent to workers.
        process: one that was started early, for the first replayer to borrow.
        known: the problems that a baseline accepts, which do not cut a search short.
        resources: what is closed with the subject, such as that process.
    """

    kind: ClassVar[str]
    corrects = False
    first_unit, largest_unit = 16, 512
    enough_rounds = math.inf
    stays_here: ClassVar[tuple[str, ...]] = ("resources", "process")
    process: Any = None
    known: frozenset[Problem] = frozenset()

    def __init__(
        self, target: str, label: str, model: FaultModel, options: Options | None = None
    ) -> None:
        self.target, self.label, self.options = target, label, options or Options()
        self.model = self.logical_model = model
        self.started, self.resources = time.time(), ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self.stays_here}

    @abstractmethod
    def open(self) -> "Replayer":
        """A live copy of the code. Each worker opens one."""

    @cached_property
    def sector(self) -> Sector:
        return find_sector(self.logical_model)

    @cached_property
    def distance(self) -> Distance:
        return find_distance(self.logical_model, sector=self.sector)

    @cached_property
    def promise(self) -> int:
        """The weight up to which every fault must be corrected."""
        given = self.options.max_weight
        return self.distance.correctable if given is None else given

    def promised(self, faults: Faults) -> NDArray[np.bool_]:
        return fault_weights(faults) <= self.promise

    def promises(self, fault: Fault) -> bool:
        return bool(self.promised(stack_faults([fault]))[0])

    def is_proved(self, weight: int) -> bool:
        """Whether every fault up to this weight is all that it is being tested for."""
        return weight >= self.promise

    def admit(self, faults: Faults) -> Faults:
        """Makes proposed faults possible, and leaves out those that the code must never see."""
        return faults

    def singles(self) -> Faults:
        """What a pass needs replayed. With none, it needs units that complete weight 1."""
        atoms = self.model.num_atoms * min(1, self.promise)
        return self.admit(np.arange(-1, atoms, dtype=np.int32)[:, None])

    def doubt(self, faults: Faults) -> NDArray[np.float64]:
        """Scores faults with wrong answers: the further below 0, the likelier that is needless."""
        return np.zeros(len(faults))

    def probability(self, failure: Failure) -> float | None:
        """That all atoms of its fault happen, or None if the subject has no noise model."""
        return None

    def strategies(self) -> list[Strategy]:
        return [Exhaustive(self.model.num_atoms, self.promise), Clusters(self.promise)]

    def remark_on(self, run: Run, extras: set[Any]) -> None:
        """Adds to the result what only this kind of subject knows, as from `Outcome.extra`."""
        run.notes += self.distance.caveats(self.options.max_weight)

    @property
    def code(self) -> object:
        """What `restore` takes, to replay a witness on this subject's code."""
        return getattr(self, "program", self)

    def likeness(self, witness: Witness, path: Path) -> int:
        """How closely a witness of this kind is about this subject; 0 if not at all."""
        return int(Path(witness.target).name == Path(self.target).name)

    def case(self, calls: Calls, failure: Failure) -> dict[str, Any]:
        """What a witness needs for `restore`, as plain data."""
        return {"batches": calls.faults, "probe": calls.probe, "shut_down": calls.shut_down}

    @classmethod
    def restore(cls, request: ReplayRequest) -> tuple["Subject", Calls]:
        """The subject and calls of a witness. By default, the caller gives the subject."""
        case, subject = request.witness.case, request.code
        assert isinstance(subject, cls)
        batches = tuple(map(stack_faults, case["batches"]))
        return subject, Calls(batches, case["probe"], shut_down=case["shut_down"])

    @staticmethod
    def script(witness: Witness) -> str | None:
        """A stand-alone script to save beside the witness, if it can have one."""
        return None

    def witness(self, calls: Calls, failure: Failure) -> Witness:
        case = self.case(calls, failure)
        failure.num_detectors = self.model.num_detectors or None
        return Witness(**failure_fields(failure), target=self.target, subject=self.kind, case=case)
