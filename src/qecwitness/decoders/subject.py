"""A decoder on a circuit or model, as a subject."""

import math
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from qecwitness.decoders.findings import DecoderFailure
from qecwitness.decoders.process import DecoderProcess, decoder_program
from qecwitness.decoders.replayer import DecoderReplayer
from qecwitness.decoders.script import script_text
from qecwitness.decoders.strategies.defaults import decoder_strategies
from qecwitness.decoders.witness import (
    DecoderCase,
    Rewrite,
    Symptom,
    atoms_of,
    is_about,
    read_calls,
    read_case,
)
from qecwitness.model.failures import Failure
from qecwitness.model.faults import Faults, fault_weights
from qecwitness.model.target import Target, TargetLike, load_target
from qecwitness.options import Options
from qecwitness.reference.verdict import Verdict, verdict_for
from qecwitness.search.calls import Calls
from qecwitness.search.results import Run
from qecwitness.search.subject import Subject
from qecwitness.search.units import Strategy
from qecwitness.search.witness import ReplayRequest, Witness
from qecwitness.workers.program import Program

_UNIT_BYTES = 2 << 20  # of syndromes, for each share


class DecoderSubject(Subject):
    """`options.reference`, if there is one, is a `Program` too.

    Attributes:
        before, after: other models that the same decoder object compiles around the target's.
        rewrite: what the decoder, as its own reference, compiles in place of the target's model.
    """

    kind = "decoder"
    first_unit = 2  # so that a slow decoder still meets every strategy
    enough_rounds = (
        24  # for the large batch, and all pairs of a distance-3 memory several times over
    )
    stays_here = ("resources", "process", "verdict", "model", "logical_model")
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    rewrite: Rewrite | None = None

    def __init__(self, target: Target, decoder: Program, options: Options) -> None:
        super().__init__(target.name, decoder.label, target.model, options)
        self.stim_target, self.decoder, self.logical_model = target, decoder, target.unheralded
        self.largest_unit = int(
            np.clip(_UNIT_BYTES // (self.model.num_detectors // 8 + 1), 16, 8192)
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.model, self.logical_model = self.stim_target.model, self.stim_target.unheralded

    @classmethod
    def load(cls, source: TargetLike, decoder: Program, options: Options, name: str | None) -> Self:
        """The decoder's process starts up while the target loads."""
        started = time.time()
        with ExitStack() as stack:
            process = None
            if not options.cluster:
                process = stack.enter_context(DecoderProcess(decoder, options.memory_gb))
            subject = cls(load_target(source, name=name, **options.loading), decoder, options)
            subject.started, subject.process, subject.resources = started, process, stack.pop_all()
        return subject

    def open(self) -> DecoderReplayer:
        return DecoderReplayer(
            self, self.process or DecoderProcess(self.decoder, self.options.memory_gb)
        )

    @property
    def reference(self) -> Program | None:
        return self.decoder if self.rewrite else self.options.reference

    @property
    def models(self) -> list[str]:
        return [*self.before, self.stim_target.dem_text, *self.after]

    @cached_property
    def least_distance(self) -> int:
        return self.distance.proved

    @cached_property
    def erasures(self) -> int:
        """So many erasures are promised too, with one other fault for each two of them."""
        heralds = self.stim_target.heralds
        if self.options.max_weight is not None or not (heralds and heralds.detectors):
            return 0
        most = 2 * self.model.num_atoms if heralds.ordinary else len(heralds.outcomes)
        return max(1, min(self.least_distance - 1, most))

    @cached_property
    def promise(self) -> int:
        heralds = self.stim_target.heralds
        return (
            self.erasures if self.erasures and heralds and not heralds.ordinary else super().promise
        )

    @cached_property
    def verdict(self) -> Verdict:
        return verdict_for(
            self.stim_target, strict=self.options.strict, distance=self.least_distance
        )

    def promised(self, faults: Faults) -> NDArray[np.bool_]:
        inside, heralds = super().promised(faults), self.stim_target.heralds
        if heralds and self.erasures:
            erased = heralds.is_erasure[faults].sum(axis=1)
            inside |= 2 * fault_weights(faults) - erased <= self.erasures
        return inside

    def is_proved(self, weight: int) -> bool:
        return weight >= max(self.promise, self.erasures) and not self.reference

    def admit(self, faults: Faults) -> Faults:
        return self.stim_target.admit(faults)

    def doubt(self, faults: Faults) -> NDArray[np.float64]:
        return self.verdict.doubt(faults)

    def probability(self, failure: Failure) -> float:
        atoms = (self.model.find(a) for a in atoms_of(failure) if a not in self.model.certain)
        return math.prod(float(self.model.probabilities[a]) for a in atoms if a is not None)

    def strategies(self) -> list[Strategy]:
        return decoder_strategies(self)

    def remark_on(self, run: Run, extras: set[Any]) -> None:
        super().remark_on(run, extras)
        run.promised_erasures = self.erasures

    @property
    def code(self) -> Program:
        return self.decoder

    def likeness(self, witness: Witness, path: Path) -> int:
        """Of several decoders on one target, each has its own witnesses."""
        if not (super().likeness(witness, path) or is_about(witness, path, self.stim_target)):
            return 0
        return 1 + (Path(read_case(witness, path).decoder.label).name == Path(self.label).name)

    def case(self, calls: Calls, failure: Failure) -> dict[str, Any]:
        assert isinstance(failure, DecoderFailure) and failure.decoder
        target, options, faults = self.stim_target, self.options, calls.faults
        used = sorted({atom for batch in faults for fault in batch for atom in fault})
        number = {atom: index for index, atom in enumerate(used)}
        case = DecoderCase(
            decoder=failure.decoder,
            reference=failure.reference,
            rewrite=self.rewrite if failure.reference else None,
            expected=failure.expected,
            promise=self.promise,
            erasures=self.erasures,
            least_distance=self.least_distance,
            heralds=target.heralds.detectors if target.heralds else [],
            postselected=target.postselected,
            strict=options.strict,
            deadline=options.deadline,
            memory_gb=options.memory_gb,
            atoms=[Symptom(*map(list, self.model.atom(atom))) for atom in used],
            batches=[[[number[atom] for atom in fault] for fault in batch] for batch in faults],
            probe=calls.probe,
            against_alone=calls.against_alone,
            shut_down=calls.shut_down,
            tested_model=len(self.before),
            models=self.models,
            is_matrix=target.is_matrix,
            returns=options.returns,
            circuit=None if target.circuit is None else str(target.circuit),
        )
        return dict(msgspec.to_builtins(case))

    @classmethod
    def restore(cls, request: ReplayRequest) -> tuple[Self, Calls]:
        case = read_case(request.witness, request.path)
        code = case.decoder.find(request) if request.code is None else request.code
        decoder = decoder_program(code, request.python)
        reference = None
        if case.reference and not case.rewrite:
            reference = request.reference or case.reference.find(request)
        request.announce(" and ".join(map(str, filter(None, [decoder, reference]))))
        target, calls = read_calls(case, request.witness.target, request.path)
        options = Options(
            reference=reference,
            strict=case.strict,
            returns=case.returns,
            deadline=request.deadline or case.deadline,
            memory_gb=case.memory_gb,
        )
        subject = cls(target, decoder, options)
        subject.erasures, subject.least_distance = case.erasures, case.least_distance
        subject.promise, subject.rewrite = case.promise, case.rewrite
        subject.before = tuple(case.models[: case.tested_model])
        subject.after = tuple(case.models[case.tested_model + 1 :])
        return subject, calls

    @staticmethod
    def script(witness: Witness) -> str | None:
        return script_text(witness, Path()) if witness.case["decoder"]["name"] else None
