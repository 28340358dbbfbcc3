"""A gadget as a subject. Its atoms depend on the path, so its `model` lists none."""

import time
from contextlib import ExitStack
from functools import cached_property
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from qecwitness.errors import StaleWitnessError
from qecwitness.gadgets.process import QASM_SUFFIXES, GadgetProcess, Outline, program_of
from qecwitness.gadgets.replayer import GadgetReplayer
from qecwitness.gadgets.steps import CALL, COIN, STEP
from qecwitness.gadgets.strategy import Surveys
from qecwitness.model import gf2
from qecwitness.model.codes import Code
from qecwitness.model.failures import Failure
from qecwitness.model.faults import FaultModel, Faults, stack_faults
from qecwitness.options import Options
from qecwitness.pipelines.definition import Pipeline
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.reference.distance import Distance, find_distance
from qecwitness.search.calls import Calls
from qecwitness.search.replayer import loading
from qecwitness.search.results import Run
from qecwitness.search.subject import Subject
from qecwitness.search.units import Strategy
from qecwitness.search.witness import Limit, ReplayRequest
from qecwitness.workers.endings import Ending
from qecwitness.workers.program import Program

_CAVEATS = {
    "sampled coins": "Random results were only sampled: one function sees too many of them to "
    "try both values of each. A helper that returns just what matters of them is covered whole.",
    "hidden state": "The gadget keeps state that cannot be put back between runs, such as an "
    "iterator or a random generator, so nothing is proved.",
    "random code": "The gadget does different things on the same results, so nothing is proved.",
}

_Call = Annotated[int, msgspec.Meta(ge=0, lt=(1 << 31) // CALL)]
_Step = Annotated[int, msgspec.Meta(ge=0, lt=CALL // STEP)]


class GadgetCase(Struct, kw_only=True):
    """The `case` of a gadget's witness; docs/formats.md describes each field."""

    gadget: str | None
    label: str
    checks: list[str]
    strict: bool
    promise: Annotated[int, msgspec.Meta(ge=0)]
    atoms: list[tuple[_Call, _Step, Annotated[int, msgspec.Meta(ge=1, lt=COIN)]]]
    coins: list[tuple[_Call, _Step, bool]]
    deadline: Limit
    memory_gb: Limit | None = None
    only_loads: bool = False
    shut_down: bool = False


class GadgetSubject(Subject):
    """Making one loads the gadget."""

    kind = "gadget"

    def __init__(self, program: Program, options: Options) -> None:
        started, self.program, self.options = time.time(), program, options
        with ExitStack() as stack:
            self.process = stack.enter_context(self._new_process())
            try:
                with loading(program.label, options) as deadline:
                    self.process.restart(deadline)
                self.outline: Outline = self.process.outline
            except Ending:  # the search then meets that crash, as a finding
                self.outline = Outline([], 1, 0, False, ("", 0))
            nothing = gf2.matrix_of([], 0)
            super().__init__(
                program.label, program.label, FaultModel(nothing, nothing, np.zeros(0)), options
            )
            self.started, self.resources = started, stack.pop_all()
        weights = options.max_weight, self.outline.max_weight
        self._given = next((weight for weight in weights if weight is not None), None)

    def open(self) -> GadgetReplayer:
        return GadgetReplayer(self, self.process or self._new_process())

    def _new_process(self) -> GadgetProcess:
        return GadgetProcess(self.program, self.options.memory_gb, self.options.strict)

    @cached_property
    def _code(self) -> Code:
        return Code(self.outline.checks or ["Z0"], num_qubits=self.outline.num_qubits)

    @cached_property
    def distance(self) -> Distance:
        """Of the code. A state that its checks alone fix has none."""
        if not self._code.num_logicals:
            return Distance()
        return find_distance(FaultSpace.of(Pipeline(self._code)).data_model)

    @cached_property
    def promise(self) -> int:
        return self.distance.correctable if self._given is None else self._given

    @cached_property
    def groups(self) -> list[list[int]]:
        """Sets of data qubits on which faults can conspire. A third of them are a logical's."""
        checks = [[qubit for _, qubit in pairs] for pairs in self._code.supports if pairs]
        logical = sorted({atom // len("XYZ") for atom in self.distance.logical or ()})
        return checks + [logical] * (bool(logical) * len(checks) // 2)

    def promised(self, faults: Faults) -> NDArray[np.bool_]:
        """A run leaves out any atom that is past the promise."""
        return np.ones(len(faults), bool)

    def singles(self) -> Faults:
        return np.zeros((0, 1), np.int32)

    def strategies(self) -> list[Strategy]:
        return [Surveys(self)]

    def remark_on(self, run: Run, extras: set[Any]) -> None:
        caveats = frozenset().union(*extras)
        run.notes += [note for caveat, note in _CAVEATS.items() if caveat in caveats]
        run.notes += self.distance.caveats(self._given) if self.distance.logical else []
        distance = len(self.distance.logical or ())
        if run.findings and not self.outline.prepares and 0 < distance <= 2 * self.promise:
            run.notes.append(
                f"No gadget can pass: a code of distance {distance} cannot correct every fault of "
                f"weight {self.promise}. To try bit flips alone, write a Pipeline with errors='X'."
            )
        if run.findings and run.exhaustive_weight < self.promise:
            run.notes.append("The search stopped at the first weight that fails.")
        run.coverage = {}
        run.distance = None if self.outline.prepares else run.distance
        run.distance_exact &= not self.outline.prepares
        if run.missing and caveats - {"sampled coins"}:
            run.missing = "Make run(q) depend only on its results and on plain Python state."

    def case(self, calls: Calls, failure: Failure) -> dict[str, Any]:
        numbers = [(n // CALL, n % CALL // STEP, n % STEP) for n in calls.fault]
        case = GadgetCase(
            gadget=self.program.name,
            label=self.label,
            checks=self.outline.checks,
            strict=self.options.strict,
            promise=self.promise,
            atoms=[number for number in numbers if number[2] < COIN],
            coins=[(call, step, code > COIN) for call, step, code in numbers if code >= COIN],
            deadline=self.options.deadline,
            memory_gb=self.options.memory_gb,
            only_loads=not calls.batches,
            shut_down=calls.shut_down,
        )
        return dict(msgspec.to_builtins(case))

    @classmethod
    def restore(cls, request: ReplayRequest) -> tuple[Subject, Calls]:
        case, code = request.case(GadgetCase), request.code
        if code is None:
            is_qasm = (case.gadget or "").lower().endswith(QASM_SUFFIXES)
            code = (
                request.find_file(case.gadget or "", case.label)
                if is_qasm
                else request.find(case.gadget, case.label)
            )
        program = program_of(code, request.python)
        request.announce(f"the gadget {program}")
        options = Options(
            max_weight=case.promise,
            strict=case.strict,
            deadline=request.deadline or case.deadline,
            memory_gb=case.memory_gb,
        )
        numbers = case.atoms + [(call, step, COIN + value) for call, step, value in case.coins]
        fault = sorted({CALL * call + STEP * step + code for call, step, code in numbers})
        subject = cls(program, options)
        if case.checks and subject.outline.checks not in ([], case.checks):
            subject.resources.close()
            raise StaleWitnessError(
                f"{request.path} was found on a code with other checks than this gadget's. "
                "Run `qecwitness test` on it again."
            )
        batches = () if case.only_loads else (stack_faults([fault]),)
        return subject, Calls(batches, shut_down=case.shut_down)
