"""Puts a decoder's failure into words, with its repair path beside the reference's."""

from typing import TYPE_CHECKING, NamedTuple

from qecwitness.decoders.witness import NamedDecoder
from qecwitness.model.failures import Failure, PathStep, Problem
from qecwitness.model.faults import Atom, set_bits, stack_faults
from qecwitness.model.gf2 import ones
from qecwitness.reference.likeliest import as_class
from qecwitness.reference.verdict import Blame, Preference
from qecwitness.search.calls import Calls
from qecwitness.workers.endings import Ending

if TYPE_CHECKING:
    from qecwitness.decoders.subject import DecoderSubject

DISCARD = "discard"


class Answer(NamedTuple):
    """The reply to one shot. `flips` is None for a discard."""

    flips: int | None
    mutated: bool


class DecoderFailure(Failure, kw_only=True):
    """`expected` lists the observables that the right answer, or the reference's, flips."""

    expected: list[int] = []  # noqa: RUF012
    decoder: NamedDecoder | None = None
    reference: NamedDecoder | None = None


class Explainer:
    """For the probe of some calls. `truth` is its class."""

    def __init__(self, subject: "DecoderSubject", calls: Calls, outcome: Answer | Ending) -> None:
        self._subject, self._calls, self._outcome = subject, calls, outcome
        self.truth = as_class(subject.model.flips(stack_faults([calls.fault]))[0])

    def ending(self, ending: Ending) -> DecoderFailure:
        failure = self.failure(ending.problem, str(ending))
        failure.details = ending.details | failure.details
        return failure

    def instability(self, alone: int, better: Preference) -> DecoderFailure:
        message = (
            f"The decoder answers this shot with {self._class_text(alone)} when it is fresh, "
            f"and with {self._decision()[0]} here."
        )
        return self.failure(Problem("unstable"), message, *better)

    def mismatch(self, other: int, better: Preference) -> DecoderFailure:
        reference = self._subject.reference
        whom = reference.label if reference and not self._subject.rewrite else None
        message = (
            f"The decoder disagrees with {whom or 'itself on an equivalent model'}, and that is "
            f"no tie: {self._class_text(better.flips)} is {better.reason}."
        )
        return self.failure(Problem("mismatch"), message, other)

    def wrong_class(self, problem: Problem, blame: Blame) -> DecoderFailure:
        fault, heralds = self._calls.fault, self._subject.stim_target.heralds
        erased = int(heralds.is_erasure[list(fault)].sum()) if heralds else 0
        size = f"a fault of weight {len(fault)}" + f" ({erased} erased)" * bool(erased)
        verb = "discards" if problem.cause == DISCARD else "miscorrects"
        message = f"The decoder {verb} {size} that it had to correct."
        failure = self.failure(problem, message, self.truth, blame.reason)
        if split := blame.split:
            failure.message = (
                f"The model's ^ parts lose distance, so matching gets {size} wrong that could be "
                "corrected."
            )
            failure.details |= {
                "Bad split": f"{split.error} is written as {' ^ '.join(map(str, split.parts))}",
                "Short logical": f"{' ^ '.join(map(str, split.logical))}, where whole errors need "
                f"at least {self._subject.least_distance}",
                "Remedy": "Check the detectors of that error: none may be declared twice or "
                "compare two different checks. If they are right, write its ^ parts by hand so "
                "that each is an error that also happens alone, or use a decoder that reads whole "
                "errors.",
            }
        return failure

    def failure(
        self, problem: Problem, message: str, right: int | None = None, why: str = ""
    ) -> DecoderFailure:
        calls, outcome, target = self._calls, self._outcome, self._subject.stim_target
        right, model = self.truth if right is None else right, target.model
        failure = DecoderFailure(**problem._asdict(), message=message, expected=ones(right))
        if not calls.batches or (isinstance(outcome, Ending) and outcome.before_any_input):
            return failure
        failure.fault = [
            target.describe(a) for a in (*map(model.atom, calls.fault), *model.certain)
        ]
        failure.syndrome = set_bits(model.syndromes(stack_faults([calls.fault]))[0])
        lit = str(Atom(tuple(failure.syndrome), ())) or "no detection events"
        if target.is_matrix:
            lit = f"rows {' '.join(map(str, failure.syndrome))}" if failure.syndrome else "no row"
        mutated, (decision, result) = (
            isinstance(outcome, Answer) and outcome.mutated,
            self._decision(),
        )
        failure.path = [
            PathStep("syndrome", f"{lit}, then overwritten" if mutated else lit, lit, mutated),
            PathStep(
                "decision", decision, self._class_text(right) + f" ({why})" * bool(why), not mutated
            ),
            PathStep("logical result", result, "preserved"),
        ]
        if calls.shots > 6:
            counts = f"{calls.shots:,} shots in {len(calls.batches):,} batches"
            failure.details["Calls"] = f"{counts}, listed in the witness"
        elif calls.shots > 1:
            shots = ([set_bits(row) for row in model.syndromes(batch)] for batch in calls.batches)
            failure.details["Calls"] = "\n".join(f"decode {batch}" for batch in shots)
        return failure

    def _named(self, flips: int) -> str:
        """A classical code has an observable for each column."""
        target = self._subject.stim_target
        if target.is_matrix and target.model.num_observables == target.dem.num_errors:
            return "columns " + " ".join(map(str, ones(flips)))
        return " ".join(f"L{k}" for k in ones(flips))

    def _class_text(self, flips: int) -> str:
        return f"flip {self._named(flips)}" if flips else "no flip"

    def _decision(self) -> tuple[str, str]:
        """With its logical result."""
        outcome = self._outcome
        if isinstance(outcome, Ending) or outcome.flips is None:
            return outcome.message if isinstance(outcome, Ending) else "discard", "no recovery"
        residual = outcome.flips ^ self.truth
        result = f"logical error on {self._named(residual)}" if residual else "preserved"
        return self._class_text(outcome.flips), result
