"""Shrinks the model of a witness, for a bug report that fits on a screen."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import stim

from qecwitness.decoders.subject import DecoderSubject
from qecwitness.errors import InconclusiveError, InputError
from qecwitness.reference.likeliest import Undecided
from qecwitness.search.shrink import shrink
from qecwitness.search.witness import ReplayRequest, Witness


def shrink_model(witness: Witness, subject: DecoderSubject, seconds: float) -> tuple[Witness, int]:
    """Drops lines while the same calls show the same problem. Also gives the replays used.

    Dropping errors cannot lower the distance, so the promise still holds.
    """
    if witness.kind in ("hang", "mismatch") or witness.case["shut_down"]:
        return witness, 0
    until, best, replays = time.monotonic() + seconds, witness, 0
    case: dict[str, Any] = witness.case | {"models": list(witness.case["models"])}
    request = ReplayRequest(msgspec.structs.replace(witness, case=case), Path(), subject.decoder)

    def still_fails(lines: list[str]) -> bool:
        nonlocal best, replays
        if time.monotonic() > until:
            return False
        case["models"][case["tested_model"]] = "\n".join(lines)
        with suppress(InputError, InconclusiveError, Undecided):
            smaller, calls = DecoderSubject.restore(request)
            if not smaller.model.num_atoms or not smaller.model.num_observables:
                return False
            smaller.process = subject.process
            failure = (replayer := smaller.open()).check(calls, witness.problem)
            replays += replayer.replays
            # Exceptions raised from one line of the decoder differ only in their messages.
            if failure and _gist(failure.message) == _gist(witness.message):
                best = smaller.witness(calls, failure)
                return True
        return False

    text = case["models"][case["tested_model"]]
    flat = str(stim.DetectorErrorModel(text).flattened()).split("\n")
    shrink(flat if still_fails(flat) else text.split("\n"), still_fails)
    if time.monotonic() > until:
        best.details["Model"] = "Shrinking the model ran out of time; raise --seconds."
    return best, replays


def _gist(message: str) -> str:
    return "".join(filter(str.isalpha, message))[:80]
