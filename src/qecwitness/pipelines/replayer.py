"""Gives faults to a pipeline, and finds the first stage that they do not excuse."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from qecwitness.errors import InconclusiveError
from qecwitness.model.failures import Failure, Problem
from qecwitness.model.faults import Fault, Faults
from qecwitness.pipelines.cycles import FUNCTIONS, Divergence, RepairPath
from qecwitness.pipelines.findings import to_failure
from qecwitness.pipelines.process import PipelineProcess
from qecwitness.reference.likeliest import Effort, Undecided
from qecwitness.search.calls import Calls
from qecwitness.search.replayer import Answers, Replayer, Reply
from qecwitness.search.review import Review
from qecwitness.workers.endings import Ending

if TYPE_CHECKING:
    from qecwitness.pipelines.subject import PipelineSubject

_MOST_LINES = 8  # the last few are where the run went wrong


class Behaviour(NamedTuple):
    """`Outcome.extra`: what was learnt of the stages.

    Attributes:
        mode: how `extract` is run, if there is one.
        container: the type of its record, if the recording proved it right.
        suspect: a Pauli on which the recording predicts that it goes wrong.
        remembers: whether the stages' Python state changed during the last call.
    """

    mode: str | None
    container: str | None
    suspect: int | None
    remembers: bool


class PipelineReplayer(Replayer):
    subject: "PipelineSubject"
    process: PipelineProcess
    # Few faults have a rival, and no cheaper test stands before this one.
    proof_steps, unit_steps = 40_000, math.inf

    def load(self, deadline: float) -> None:
        super().load(deadline)
        if self.process.definition.checks != self.subject.definition.checks:
            raise InconclusiveError(f"{self.subject.label} loads differently each time.")

    def replay(self, faults: Faults, deadline: float, careful: bool) -> Answers:
        answers: Answers = self.process.run("replay", deadline, faults=faults, thorough=careful)
        self._behaviour = Behaviour._make([*answers.pop("extraction"), answers.pop("remembers")])
        answers["wrong"], answers["path"] = (
            np.zeros(len(faults), bool),
            np.empty(len(faults), object),
        )
        for index, path in msgspec.convert(answers.pop("diverged"), list[tuple[int, RepairPath]]):
            answers["wrong"][index], answers["path"][index] = True, path
        return answers

    def review(self, review: Review) -> None:
        def rule(shot: int, effort: Effort) -> Problem | None:
            first = self.subject.rivals.first_divergence(answers["path"][shot], effort)
            return Problem(first.kind, first.stage, first.cause) if first else None

        answers, review.outcome.extra = review.replies.answers, self._behaviour
        review.wrong, review.decided = answers["wrong"], answers["decided"]
        review.recovered = answers["recovered"]
        cleared = "faults left uncorrected that have a rival no heavier"
        review.decide(np.flatnonzero(review.wrong), rule, cleared)

    def judge(
        self, calls: Calls, reply: Reply, problem: Problem | None, effort: Effort
    ) -> Failure | None:
        if isinstance(reply, Ending):
            who = FUNCTIONS[reply.stage] if reply.phase == "call" else "The pipeline"
            first = Divergence(reply.kind, reply.stage, f"{who} {reply.message}.", reply.cause)
            failure = to_failure(self.subject.space, calls.fault, RepairPath(), first)
            failure.details |= reply.details
            failure.path = failure.path if reply.phase == "call" else []
            return failure
        path = reply["path"]
        found = path and self.subject.rivals.first_divergence(path, effort)
        return to_failure(self.subject.space, calls.fault, path, found) if found else None

    def elaborate(self, calls: Calls, failure: Failure) -> Failure:
        """With a history, a second run would meet another state, so it gets no details."""
        fatal = failure.kind in ("crash", "hang")
        if (earlier := calls.shots - 1) > 0:
            failure.kind = failure.kind if fatal else "unstable"
            failure.message = (
                f"After {earlier} earlier fault{'s' * (earlier > 1)}: {failure.message}"
            )
        elif not fatal:
            # A later stage may die of the wrong output, which a plain replay stops at.
            with suppress(Ending, Undecided):
                failure = self._in_detail(calls.fault, failure)
                if lines := self._own_lines(calls.fault):
                    failure.details["only this run took"] = "\n".join(lines[-_MOST_LINES:])
            self.live = False
        return failure

    def _in_detail(self, fault: Fault, failure: Failure) -> Failure:
        if not self.live:
            self.start()
        self.replays += 1
        path = msgspec.convert(self.process.run("inspect", self.deadline, fault=fault), RepairPath)
        detailed = self.judge(Calls.single(fault), {"path": path}, None, Effort(self.proof_steps))
        if not detailed or detailed.problem != failure.problem:
            return failure
        detailed.details = failure.details
        return detailed

    def _own_lines(self, fault: Fault) -> list[str]:
        """Compares the run with the clean one, with lighter ones, and with shifted ones."""
        atoms, step = self.subject.space.num_atoms, len(self.subject.space.errors)
        others = {(), *(fault[:place] + fault[place + 1 :] for place in range(len(fault))[:3])}
        for shift in (1, step, -step, atoms // 2, atoms // 3):
            others.add(tuple(sorted((atom + shift) % atoms for atom in fault)))
        others.discard(fault)
        self.replays += len(others) + 1
        return list(
            self.process.run("own_lines", self.deadline, fault=fault, others=sorted(others))
        )
