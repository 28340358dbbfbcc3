"""Replays a witness of any kind of subject."""

import time
from contextlib import closing

from qecwitness.errors import InconclusiveError
from qecwitness.model.failures import Failure
from qecwitness.model.faults import stack_faults
from qecwitness.reference.likeliest import Undecided
from qecwitness.search.calls import Calls
from qecwitness.search.subject import Subject
from qecwitness.search.witness import ReplayRequest, failure_fields
from qecwitness.workers.endings import SlowLoad

# Randomised code fails only some of the time, so a replay that passes is tried again.
_MOST_ATTEMPTS, _RETRY_SECONDS = 30, 1.0
_EFFORT = 100  # times the usual: one verdict is all that is wanted, so it may take seconds


def replay_witness(kind: type[Subject], request: ReplayRequest) -> Failure | None:
    """What is wrong with the code on the witness's calls now, if anything."""
    witness, (subject, calls) = request.witness, kind.restore(request)
    with subject, closing(subject.open()) as replayer:
        try:
            if witness.kind == "hang" and calls.batches:
                # As in the search, a first call is allowed only the extra time that it needs.
                atoms = subject.model.num_atoms
                other = [(atom + 1) % atoms for atom in calls.fault[: min(1, atoms)]]
                for batch in map(subject.admit, (stack_faults([()]), stack_faults([other]))):
                    replayer.play(Calls((batch,) * len(batch)))
            failure = replayer.check(calls, effort=_EFFORT)
            until = time.monotonic() + _RETRY_SECONDS
            for attempt in range(_MOST_ATTEMPTS):
                if failure or calls.shut_down or time.monotonic() > until:
                    break
                # Each fresh process is a fork, and so may draw the same random numbers.
                failure = replayer.check(calls, fresh=attempt % 8 == 0, effort=_EFFORT)
        except SlowLoad:
            if witness.kind != "hang" or calls.batches or calls.shut_down:
                raise
            return Failure(**failure_fields(witness))  # it says just that: loading does not end
        except Undecided:
            raise InconclusiveError(
                f"{request.path}: undecided. The answer is wrong, and the check of whether that "
                "was avoidable ran out of effort. Run `qecwitness test` for a lighter witness."
            ) from None
        if failure and failure.fault == witness.fault:
            failure.where = witness.where
        return failure and replayer.elaborate(calls, failure)
