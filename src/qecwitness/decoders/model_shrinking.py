"""Shrinks the model of a witness, for a bug report that fits on a screen."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import stim

from qecwitness.decoders.replayer import Bench
from qecwitness.decoders.witness import read_case, read_script, to_witness
from qecwitness.errors import InputError
from qecwitness.reference.likeliest import Undecided
from qecwitness.search.shrink import shrink
from qecwitness.search.witness import Witness


def shrink_model(witness: Witness, bench: Bench, seconds: float) -> tuple[Witness, int]:
    """Drops lines while the same calls show the same problem. Also gives the replays used.

    Dropping errors cannot lower the distance, so the promise still holds.
    """
    if witness.kind in ("hang", "mismatch") or witness.case["shut_down"]:
        return witness, 0
    case, until = read_case(witness, Path()), time.monotonic() + seconds
    best, replays = witness, 0

    def still_fails(lines: list[str]) -> bool:
        nonlocal best, replays
        if time.monotonic() > until:
            return False
        case.models[case.tested_model] = "\n".join(lines)
        with suppress(InputError, Undecided):
            target, script = read_script(case, witness.target, Path())
            if not target.model.num_atoms or not target.model.num_observables:
                return False
            trial = Bench(
                replace(bench.setup, target=target, reference=None), bench.session.process
            )
            failure = trial.check(script, kind=witness.kind)
            replays += trial.session.replays
            # Exceptions raised from one line of the decoder differ only in their messages.
            if failure and (failure.cause, _gist(failure.message)) == problem:
                best = to_witness(failure, trial, script)
                return True
        return False

    problem = witness.cause, _gist(witness.message)
    text = case.models[case.tested_model]
    flat = str(stim.DetectorErrorModel(text).flattened()).split("\n")
    shrink(flat if still_fails(flat) else text.split("\n"), still_fails)
    bench.session.live = False
    if time.monotonic() > until:
        best.details["Model"] = "Shrinking the model ran out of time; raise --seconds."
    return best, replays


def _gist(message: str) -> str:
    return "".join(filter(str.isalpha, message))[:80]
