"""Plays faults on a gadget, and has its process survey those that are too many to list."""

import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from qecwitness.gadgets.process import GadgetProcess
from qecwitness.gadgets.steps import COIN, STEP
from qecwitness.model.failures import Failure, Problem
from qecwitness.model.faults import Faults, as_fault
from qecwitness.options import OVERTIME_SECONDS
from qecwitness.reference.likeliest import Effort
from qecwitness.search.calls import Calls
from qecwitness.search.replayer import Answers, Replayer, Reply
from qecwitness.search.units import Outcome, Suspect
from qecwitness.workers.endings import Ending

if TYPE_CHECKING:
    from qecwitness.gadgets.subject import GadgetSubject

_DEADLINES = 3  # on top of a survey's time: one for a stall, and the rest for a busy machine


class GadgetReplayer(Replayer):
    subject: "GadgetSubject"
    process: GadgetProcess
    first_fault_deadlines = 1 / 3  # a survey has given that fault a whole deadline already
    _hopeless = math.inf  # the weight at which a share of the proof has run out of time
    _refuted = False

    def replay(self, faults: Faults, deadline: float, careful: bool) -> Answers:
        failures = np.empty(len(faults), object)
        failures[:] = [self._play(as_fault(row), deadline, False) for row in faults]
        return {"failure": failures, "wrong": np.array([f is not None for f in failures])}

    def judge(
        self, calls: Calls, reply: Reply, problem: Problem | None, effort: Effort
    ) -> Failure | None:
        if not isinstance(reply, Ending):
            failure: Failure | None = reply["failure"]
            return failure
        return Failure(
            kind=reply.kind,
            stage=reply.stage,
            cause=reply.cause,
            message=f"The gadget {reply.message}.",
            details=reply.details,
        )

    def elaborate(self, calls: Calls, failure: Failure) -> Failure:
        """A run that dies cannot say where its faults were, so another stops at the last one."""
        if calls.fault and not (failure.fault and failure.kind == "hang"):  # which has no details
            with suppress(Ending):
                self.start()
                self.live = False
                if not failure.fault:
                    located = self.process.run("locate", self.deadline, **self._asked(calls.fault))
                    failure.fault, failure.where = located
                elif (full := self._play(calls.fault, self.deadline, True)) is not None:
                    return full if full.problem == failure.problem else failure
        return failure

    def survey(self, until: float, *, longest: float, **search: Any) -> Outcome:
        """`search` is for `GadgetHandler.survey`, which is given up after `longest` seconds."""
        is_share = not search["focus"]
        if self._refuted or (is_share and search["weight"] >= self._hopeless):
            return Outcome()
        seconds = min(longest, until - time.time())
        try:
            reply = self._survey(seconds, watched=False, **search)
        except Ending as first:
            try:
                reply = self._survey(seconds, watched=True, **search)
            except Ending as error:
                found = [] if first.out_of_memory else [[error.problem, self.process.last_fault()]]
                reply = {"found": found, "complete": False, "caveats": [], "runs": 0}
        self._refuted = any(Problem(*p) not in self.subject.known for p, _ in reply["found"])
        if is_share and not reply["complete"]:
            self._hopeless = search["weight"]
        return Outcome(
            surveyed=reply["runs"],
            suspects=[_suspect(Problem(*problem), fault) for problem, fault in reply["found"]],
            complete=reply["complete"],
            extra=frozenset(reply["caveats"]),
        )

    def sample(self, noises: list[float], shots: int, seed: int) -> Any:
        """As `NoisySampler.sample`. A task is short, so it has the time that a load would."""
        if not self.live:
            self.start()
        task = {"promise": self.subject.promise, "noises": noises, "shots": shots, "seed": seed}
        return self.process.run("sample", OVERTIME_SECONDS, **task)

    def _survey(self, seconds: float, **search: Any) -> Any:
        if not self.live:
            self.start()
        # What a survey leaves in the process counts as history, so a witness gets a fresh one.
        self.history.append(np.zeros((0, 1), np.int32))
        self.history[1:], self.live = [], False
        limits = {"promise": self.subject.promise, "seconds": seconds, "stall": self.deadline}
        search["known"] = sorted(self.subject.known)
        reply = self.process.run("survey", seconds + _DEADLINES * self.deadline, **limits, **search)
        self.live = True
        return reply

    def _play(self, fault: Any, deadline: float, detailed: bool) -> Failure | None:
        reply = self.process.run("play", deadline, detailed=detailed, **self._asked(fault))
        return reply and msgspec.convert(reply, Failure)

    def _asked(self, fault: Any) -> dict[str, Any]:
        return {"promise": self.subject.promise, "fault": fault}


def _suspect(problem: Problem, fault: list[int]) -> Suspect:
    atoms = tuple(number for number in fault if number % STEP < COIN)
    return Suspect(problem, [Calls.single(fault)], {hash(atoms)})
