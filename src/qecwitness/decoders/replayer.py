"""Runs a script of calls on a decoder, and says what is wrong with the outcome."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from qecwitness.decoders.process import DecoderProcess
from qecwitness.model.faults import Atom, Fault, Faults, as_fault, set_bits, stack_faults
from qecwitness.model.gf2 import ones
from qecwitness.model.target import with_fourth_coordinate
from qecwitness.model.traces import Failure, Kind, Step
from qecwitness.reference.likeliest import Effort, as_class
from qecwitness.reference.splits import BadSplit
from qecwitness.search.subject import Session, Setup
from qecwitness.workers.endings import Ending

PROOF_STEPS = 4000
"""The effort for one verdict: about a fifth of a second at most."""

DISCARD = "discard"


@dataclass(frozen=True)
class Script:
    """Calls to make on a freshly compiled decoder.

    Attributes:
        batches: the faults of each decode call, in order.
        probe: the shot of the last batch whose answer is judged.
        against_alone: compare that answer with the one that a fresh process gives to it alone.
        shut_down: end by letting the process exit.
    """

    batches: tuple[Faults, ...] = ()
    probe: int = 0
    against_alone: bool = False
    shut_down: bool = False

    @classmethod
    def single(cls, fault: Fault) -> Self:
        return cls((stack_faults([fault]),))

    @property
    def fault(self) -> Fault:
        return as_fault(self.batches[-1][self.probe]) if self.batches else ()

    @property
    def shots(self) -> int:
        return sum(map(len, self.batches))


class Answer(NamedTuple):
    """The reply to one shot. `flips` is None for a discard."""

    flips: int | None
    mutated: bool = False


class DecoderFailure(Failure, kw_only=True):
    """`expected` lists the observables that the right answer, or the reference's, flips."""

    expected: tuple[int, ...] = ()


class Bench:
    """A decoder, the reference decoder if there is one, and the verdict."""

    def __init__(self, setup: Setup, process: DecoderProcess | None = None) -> None:
        self.setup, self.model = setup, setup.target.model
        self.session = Session(setup, process or DecoderProcess(setup.decoder, setup.memory_gb))
        self.reference: Session | None = None
        if setup.reference:
            second = DecoderProcess(setup.reference, setup.memory_gb)
            self.reference = Session(setup, second, setup.rewrite)
        self._alone: dict[Fault, Answer | Ending] = {}

    def close(self) -> None:
        for session in filter(None, [self.session, self.reference]):
            session.process.close()

    def check(
        self,
        script: Script,
        *,
        kind: Kind | None = None,
        fresh: bool = True,
        deadline: float | None = None,
        steps: float = PROOF_STEPS,
    ) -> DecoderFailure | None:
        """The script's first failure, of `kind` if that is given. May raise `Undecided`.

        Without `fresh` the decoder is not restarted first, which is quicker but proves nothing.
        """
        target = self.setup.target
        if target.postselected and any(target.discards(batch).any() for batch in script.batches):
            return None
        deadline = deadline or self.setup.deadline
        outcome = _play(self.session, script, fresh, deadline)
        return self.judge(script, outcome, kind, steps)

    def judge(
        self,
        script: Script,
        outcome: Answer | Ending,
        kind: Kind | None = None,
        steps: float = PROOF_STEPS,
    ) -> DecoderFailure | None:
        return next(self._failures(script, outcome, kind, Effort(steps)), None)

    def _failures(
        self, script: Script, outcome: Answer | Ending, kind: Kind | None, effort: Effort
    ) -> Iterator[DecoderFailure]:
        fault, verdict = script.fault, self.setup.verdict
        truth = as_class(self.model.flips(stack_faults([fault]))[0])

        def failure(
            kind: Kind, message: str, cause: str = "", right: int = truth, why: str = ""
        ) -> DecoderFailure:
            reference = f"{_class_text(right)} ({why})" if why else _class_text(right)
            found = self._describe(script, outcome, truth, reference)
            found.kind, found.message, found.cause = kind, message, cause
            found.expected = tuple(ones(right))
            return found

        if isinstance(outcome, Ending):
            if kind in (None, outcome.kind):
                yield failure(outcome.kind, str(outcome), outcome.cause)
            return
        if not script.batches:
            return
        answer = outcome.flips
        if outcome.mutated and kind in (None, "mutates-input"):
            yield failure("mutates-input", "The decoder changed the array that it was given.")
        if script.against_alone and answer is not None and kind in (None, "unstable"):
            if fault not in self._alone or kind is None:
                self._alone[fault] = _play(
                    self.session, Script.single(fault), True, self.setup.deadline
                )
            alone = _flips(self._alone[fault])
            if alone not in (None, answer) and (
                better := verdict.tell_apart(fault, answer, alone, effort)
            ):
                message = (
                    f"The decoder answers this shot with {_class_text(alone)} when it is fresh, "
                    f"and with {_class_text(answer)} here."
                )
                yield failure("unstable", message, "", *better)
        asked = kind in (None, "unhandled", "miscorrection", "decomposition")
        promised = asked and answer != truth and self.setup.promises(fault)
        if promised and (blame := verdict.avoidable(fault, answer, effort)):
            verb, cause = ("discards", DISCARD) if answer is None else ("miscorrects", "")
            message = f"The decoder {verb} {self._size(fault)} that it had to correct."
            wrong: Kind = "unhandled" if answer is None else "miscorrection"
            if blame.split:
                wrong = "decomposition"
                message = (
                    f"The model's ^ parts lose distance, so matching gets {self._size(fault)} "
                    "wrong that could be corrected."
                )
            if kind in (None, wrong):
                found = failure(wrong, message, cause, truth, blame.reason)
                found.details |= _split_details(blame.split, self.setup.least_distance)
                yield found
        if self.reference and answer is not None and kind in (None, "mismatch"):
            other = _flips(_play(self.reference, Script.single(fault), False, self.setup.deadline))
            if other not in (None, answer) and (
                better := verdict.tell_apart(fault, answer, other, effort)
            ):
                label = self.reference.process.spec.label
                whom = "itself on an equivalent model" if self.setup.rewrite else label
                message = (
                    f"The decoder disagrees with {whom}, and that is no tie: "
                    f"{_class_text(better.flips)} is {better.reason}."
                )
                yield failure("mismatch", message, right=other)

    def _size(self, fault: Fault) -> str:
        heralds = self.setup.target.heralds
        erased = int(heralds.is_erasure[list(fault)].sum()) if heralds else 0
        return f"a fault of weight {len(fault)}" + f" ({erased} erased)" * bool(erased)

    def _describe(
        self, script: Script, outcome: Answer | Ending, truth: int, right: str
    ) -> DecoderFailure:
        fault, model = script.fault, self.model
        given = bool(script.batches) and not (
            isinstance(outcome, Ending) and outcome.before_any_input
        )
        atoms = [*map(model.atom, fault), *model.certain] if given else []
        syndrome = set_bits(model.syndromes(stack_faults([fault]))[0]) if given else []
        details = {}
        if isinstance(outcome, Ending):
            decision, result = outcome.message, "no recovery"
            if log := outcome.log.partition("Extension modules:")[0].strip():
                details["Last output" if outcome.fatal else "Traceback"] = "\n".join(
                    log.splitlines()[-12:]
                )
        elif outcome.flips is None:
            decision, result = "discard", "no recovery"
        else:
            decision = _class_text(outcome.flips)
            residual = outcome.flips ^ truth
            result = f"logical error on {_observables(residual)}" if residual else "preserved"
        lit = str(Atom(tuple(syndrome), ())) or "no detection events"
        mutated = isinstance(outcome, Answer) and outcome.mutated
        path = [
            Step("syndrome", f"{lit}, then overwritten" if mutated else lit, lit, mutated),
            Step("decision", decision, right, not mutated),
            Step("logical result", result, "preserved"),
        ]
        target = self.setup.target
        if marked := not target.postselected and with_fourth_coordinate(target.dem, syndrome):
            details["Post-selection"] = (
                f"D{marked[0]} has a 4th coordinate. If that marks shots to discard, "
                "give --postselect-detectors-with-non-zero-4th-coord."
            )
        if script.shots > 1:
            details["Calls"] = _calls_text(self, script)
        return DecoderFailure(
            kind="unhandled",
            stage="decoder",
            message="",
            fault=[atom.as_json() for atom in atoms],
            syndrome=syndrome,
            path=path if given else [],
            details=details,
        )


def _play(session: Session, script: Script, fresh: bool, deadline: float) -> Answer | Ending:
    answer = Answer(0)
    try:
        if not session.live or (fresh and session.history):
            session.start()
        for batch in script.batches[:-1]:
            try:
                session.decode(batch, deadline)
            except Ending:
                if not session.live:  # an exception is part of the history, but this ends it
                    raise
        if script.batches:
            reply = session.decode(script.batches[-1], deadline)
            flips = as_class(reply.predictions[script.probe])
            answer = Answer(
                None if script.probe in reply.discarded else flips, script.probe in reply.mutated
            )
        if script.shut_down:
            session.shut_down()
    except Ending as error:
        return error
    return answer


def _split_details(split: BadSplit | None, distance: int) -> dict[str, str]:
    if split is None:
        return {}
    return {
        "Bad split": f"{split.error} is written as {' ^ '.join(map(str, split.parts))}",
        "Short logical": f"{' ^ '.join(map(str, split.logical))}, where whole errors need "
        f"at least {distance}",
        "Remedy": "Check the detectors of that error: none may be declared twice or compare two "
        "different checks. If they are right, write its ^ parts by hand so that each is an error "
        "that also happens alone, or use a decoder that reads whole errors.",
    }


def _flips(outcome: Answer | Ending) -> int | None:
    return outcome.flips if isinstance(outcome, Answer) else None


def _observables(flips: int) -> str:
    return " ".join(f"L{k}" for k in ones(flips))


def _class_text(flips: int) -> str:
    return f"flip {_observables(flips)}" if flips else "no flip"


def _calls_text(bench: Bench, script: Script) -> str:
    if script.shots > 6:
        return f"{script.shots:,} shots in {len(script.batches):,} batches, listed in the witness"
    return "\n".join(
        f"decode {[set_bits(row) for row in bench.model.syndromes(batch)]}"
        for batch in script.batches
    )
