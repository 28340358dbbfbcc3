"""One live copy of a subject. It restarts when it dies, and remembers its inputs."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from qecwitness.model.failures import Failure, Problem
from qecwitness.model.faults import Faults, as_fault
from qecwitness.options import Options
from qecwitness.reference.likeliest import Effort
from qecwitness.search.calls import Calls
from qecwitness.search.pace import Pace
from qecwitness.search.subject import Subject
from qecwitness.workers.endings import Ending, SlowLoad
from qecwitness.workers.program import ProgramProcess

if TYPE_CHECKING:
    from qecwitness.search.review import Review

Answers = dict[str, NDArray[Any]]
"""Named arrays with a row for each fault of a batch.

The default `Replayer.review` needs "wrong", a flag for each. "flips" may hold packed decisions.
"""

Reply = dict[str, Any] | Ending
"""One fault's row of each of the answers, or how the calls ended instead."""

THOROUGH_EFFORT = 25  # times the usual, for a single fault, on which a pass depends
_HISTORY_BYTES = 64 << 20  # past which the process starts afresh, and a suspect stays portable
# Loading is many calls' work, and grows with the model.
_LOAD_DEADLINES, _LOAD_DEADLINES_PER_ATOM = 8, 1e-3
_FIRST_CALL_DEADLINES = 3  # enough for Numba or JAX to compile


@contextmanager
def loading(label: str, options: Options, atoms: int = 0) -> Iterator[float]:
    """Gives the time that loading may take. Running out of it is no finding."""
    deadlines = _LOAD_DEADLINES + _LOAD_DEADLINES_PER_ATOM * atoms
    deadline = max(deadlines * options.deadline, options.load_seconds)
    try:
        yield deadline
    except Ending as error:
        if error.kind == "hang":
            raise SlowLoad(label, deadline, error.phase) from None
        raise


class Replayer(ABC):
    """Gives faults to the code, and says what is wrong with its answers.

    Attributes:
        proof_steps, unit_steps: the verdict's effort for one fault, and for a unit's faults.
        first_fault_deadlines: what the first call with a fault in it may take on top.
        history: the batches given since the process last started. A restart makes a new list.
        replays: how many inputs it has been given in all.
        seconds: how long the last batch took; 0 if it hung.
        loading_seconds, restart_seconds: all starts together, and the last one.
    """

    proof_steps: float = 4000  # about a fifth of a second
    unit_steps: float = 6000
    first_fault_deadlines: float = 1

    def __init__(self, subject: Subject, process: ProgramProcess | None = None) -> None:
        """The `process` that holds the code, if it has one, is restarted and shut down here."""
        self.subject, self.process, self.deadline = subject, process, subject.options.deadline
        self.pace = Pace(self.deadline)
        self.history: list[Faults] = []
        self.replays = self._history_bytes = 0
        self.seconds = self.loading_seconds = self.restart_seconds = 0.0
        self.live = False
        # A first call may compile code or fill caches, and so may the first with a fault in it.
        # Each gets time on top of its deadline: plenty at first, then what it was seen to need.
        self._warm_up = {
            False: _FIRST_CALL_DEADLINES * self.deadline,
            True: self.first_fault_deadlines * self.deadline,
        }
        self._warmed: set[bool] = set()

    @abstractmethod
    def replay(self, faults: Faults, deadline: float, careful: bool) -> Answers:
        """One call. It may raise `Ending`. With `careful`, a witness depends on this one fault."""

    @abstractmethod
    def judge(
        self, calls: Calls, reply: Reply, problem: Problem | None, effort: Effort
    ) -> Failure | None:
        """What is wrong with the probe's reply; where several things are, `problem` first.

        It raises `Undecided` if the effort runs out.
        """

    def review(self, review: "Review") -> None:
        """Picks the suspects of a whole unit. By default it judges each "wrong" answer."""

        def rule(shot: int, effort: Effort) -> Problem | None:
            calls, reply = Calls.single(as_fault(review.faults[shot])), review.replies.reply(shot)
            failure = self.judge(calls, reply, None, effort)
            return failure.problem if failure else None

        review.wrong = review.replies.answers["wrong"]
        review.decide(review.promised(review.wrong), rule)

    def load(self, deadline: float) -> None:
        """Puts the code back to where it has seen no input."""
        if self.process:
            self.process.restart(deadline)

    def with_history(self, problem: Problem) -> Problem:
        """What a problem is, if it shows only after other shots."""
        return problem

    def elaborate(self, calls: Calls, failure: Failure) -> Failure:
        """Adds to a confirmed failure whatever is too slow to work out while shrinking."""
        return failure

    def close(self) -> None:
        if self.process and self.process is not self.subject.process:
            self.process.close()

    def start(self) -> None:
        subject, started = self.subject, time.monotonic()
        self.live, self.history, self._history_bytes, self._warmed = False, [], 0, set()
        with loading(subject.label, subject.options, subject.model.num_atoms) as deadline:
            self.load(deadline)
        self.live, self.restart_seconds = True, time.monotonic() - started
        self.loading_seconds += self.restart_seconds

    def call(self, faults: Faults, deadline: float, careful: bool = False) -> Answers:
        if not self.live or self._history_bytes > _HISTORY_BYTES:
            self.start()
        self.history.append(faults)
        self._history_bytes += faults.nbytes + 200
        self.replays += len(faults)
        cold = {False, True in self._warmed or bool((faults >= 0).any())} - self._warmed
        deadline += sum(self._warm_up[call] for call in cold)
        started = time.monotonic()
        try:
            return self.replay(faults, deadline, careful)
        except Ending as error:
            self.live = not error.fatal
            if error.kind == "hang":
                started = time.monotonic()  # waiting longer next time would not help
            raise
        finally:
            self.seconds = time.monotonic() - started
            self._warmed |= cold
            self._warm_up |= dict.fromkeys(cold, 2 * self.seconds)

    def shut_down(self) -> None:
        self.live = False
        if self.process:
            self.process.shut_down(_FIRST_CALL_DEADLINES * self.deadline)

    def play(self, calls: Calls, fresh: bool = True, deadline: float | None = None) -> Reply:
        """Without `fresh` the code is not restarted first, which is quicker but proves nothing."""
        reply, deadline = {}, deadline or self.deadline
        try:
            if not self.live or (fresh and self.history):
                self.start()
            for batch in calls.batches[:-1]:
                try:
                    self.call(batch, deadline)
                except Ending:
                    if not self.live:  # an exception is part of the history, but this ends it
                        raise
            if calls.batches:
                answers = self.call(calls.batches[-1], deadline, careful=calls.shots == 1)
                reply = {name: column[calls.probe] for name, column in answers.items()}
            if calls.shut_down:
                self.shut_down()
        except Ending as error:
            return error
        return reply

    def check(
        self,
        calls: Calls,
        problem: Problem | None = None,
        *,
        fresh: bool = True,
        deadline: float | None = None,
        effort: float = 1,
    ) -> Failure | None:
        """The failure that the calls show, if it is `problem`. `effort` multiplies the usual."""
        if any(len(self.subject.admit(batch)) < len(batch) for batch in calls.batches):
            return None
        reply = self.play(calls, fresh, deadline)
        failure = reply and self.judge(calls, reply, problem, Effort(effort * self.proof_steps))
        return failure if failure and problem in (None, failure.problem) else None

    def is_slow_on(self, faults: Faults) -> bool:
        """Load can delay any one call, so it takes three slow ones. May raise `Ending`."""
        for _ in range(3 * len(faults := self.subject.admit(faults))):
            self.call(faults, self.pace.patience)
            if not self.pace.is_slow(self.seconds):
                return False
        return bool(len(faults))
