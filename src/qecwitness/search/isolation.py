"""Turns a suspect into a witness: the smallest script that shows it in a fresh process."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qecwitness.decoders.replayer import Bench, DecoderFailure, Script
from qecwitness.decoders.witness import to_witness
from qecwitness.model.faults import Fault, as_fault, stack_faults
from qecwitness.model.traces import Kind
from qecwitness.reference.likeliest import Undecided
from qecwitness.search.calling import Pace
from qecwitness.search.shrink import shrink
from qecwitness.search.units import Isolation
from qecwitness.workers.endings import Ending

_LONGEST_SECONDS = 120.0
# Where a bug needs a huge batch, no shot can go, and each try replays them all.
_MOST_REPLAYS = 2_000_000
_RANDOM_ATTEMPTS = 20
# A hang must outlast this many times the slowest answer to a part of its fault.
_HANG_FACTOR = 20


@dataclass(frozen=True)
class Evidence:
    """What seemed to go wrong, and the scripts that may show it again.

    `on_loading` is a failure of a fresh process before any input, which needs no second showing.
    """

    kind: Kind
    cause: str
    scripts: list[Script]
    on_loading: Ending | None = None


class _OutOfTime(Exception):
    pass


class Isolator:
    def __init__(self, bench: Bench, pace: Pace, seconds: float) -> None:
        self._bench, self._pace = bench, pace
        self._until = time.monotonic() + min(seconds, _LONGEST_SECONDS)
        self._replays_before = bench.session.replays
        self._best: tuple[Script, DecoderFailure] | None = None
        self._minimal = True

    def isolate(self, evidence: Evidence) -> Isolation:
        self._kind, self._cause = evidence.kind, evidence.cause
        scripts = evidence.scripts
        if evidence.on_loading:
            failure = self._bench.judge(Script(), evidence.on_loading)
            self._best = (Script(), failure) if failure else None
            return self._result()
        if self._kind == "unstable" or not self._isolate_alone(scripts[0].fault):
            if self._kind in ("miscorrection", "decomposition", "mismatch"):  # only after others
                self._kind, self._cause = "unstable", ""
                scripts = [replace(script, against_alone=True) for script in scripts]
            if any(self._reproduce(script) for script in scripts):
                if self._best and self._kind == "hang":
                    self._outlasts(self._best[0], self._bench.setup.deadline)  # or merely pauses
                self._shrink_history()
            elif evidence.kind != "hang":
                self._isolate_random(evidence)
        if self._best and self._kind == "hang":
            self._confirm_hang(self._best[0])
        return self._result()

    def check_teardown(self) -> Isolation:
        session = self._bench.session
        history = tuple(session.history)
        try:
            if session.live:
                session.shut_down()
        except Ending as error:
            self._kind, self._cause = error.kind, error.cause
            scripts = [Script(), Script.single(()), Script(history)]
            if any(self._shows(replace(script, shut_down=True)) for script in scripts):
                self._shrink_history()
        return self._result()

    def _shows(self, script: Script, *, fresh: bool = True, deadline: float | None = None) -> bool:
        """Whether the script shows the problem; if so, it becomes the best so far.

        By default it waits only for a stall, which keeps shrinking quick where inputs hang.
        """
        deadline = deadline or self._pace.stall_seconds(
            "", max(map(len, script.batches), default=0)
        )
        with suppress(Undecided):
            failure = self._bench.check(script, kind=self._kind, fresh=fresh, deadline=deadline)
            if failure and failure.cause == self._cause:
                self._best = script, failure
                return True
        return False

    def _shrink(
        self, items: list[int], rebuild: Callable[[list[int]], Script], fresh: bool = True
    ) -> None:
        def still_fails(kept: list[int]) -> bool:
            replays = self._bench.session.replays - self._replays_before
            if time.monotonic() > self._until or replays > _MOST_REPLAYS:
                raise _OutOfTime
            return self._shows(rebuild(kept), fresh=fresh)

        try:
            shrink(items, still_fails)
        except _OutOfTime:
            self._minimal = False

    def _isolate_alone(self, fault: Fault) -> bool:
        """Shrinks without restarts, and falls back on them if state turns out to matter."""
        for fresh in (False, True):
            if self._shows(Script.single(fault), fresh=fresh):
                self._shrink(list(fault), lambda kept: Script.single(tuple(kept)), fresh)
                assert self._best
                # A crash or hang leaves a fresh process behind, but may not have started in one.
                if fresh or self._shows(self._best[0]):
                    return True
        self._best = None
        return False

    def _reproduce(self, script: Script) -> bool:
        """Tries ever more of the shots around the probe, since the nearest usually suffice."""
        reach, probe = 16, _probe_number(script)
        while not self._shows(
            _with_shots(script, range(max(0, probe - reach), min(script.shots, probe + reach)))
        ):
            if reach >= script.shots or time.monotonic() > self._until:
                return False
            reach *= 4
        return True

    def _shrink_history(self) -> None:
        """Drops shots, then atoms of the remaining shots, until nothing more can go."""
        size = None
        while self._best and self._minimal and size != (size := _size(self._best[0])):
            script = self._best[0]
            if not script.batches:
                return
            others = [n for n in range(script.shots) if n != _probe_number(script)]
            self._shrink(others, partial(_with_shots, script))
            self._drop_probe(self._best[0])
            for call, batch in enumerate(self._best[0].batches):
                for shot in range(len(batch) if self._minimal else 0):
                    rebuild = partial(_with_fault, self._best[0], call, shot)
                    self._shrink(list(as_fault(batch[shot])), rebuild)

    def _drop_probe(self, script: Script) -> None:
        """Where a whole call failed, the probe was a guess, and another shot may be the cause."""
        rest = np.delete(script.batches[-1], script.probe, axis=0)
        if len(rest) and not script.against_alone:
            self._shows(replace(script, batches=(*script.batches[:-1], rest), probe=len(rest) - 1))

    def _isolate_random(self, evidence: Evidence) -> None:
        """A randomised decoder may show the problem only in some runs of the same script."""
        self._kind, self._cause = evidence.kind, evidence.cause
        script = Script.single(evidence.scripts[0].fault)
        script = replace(script, against_alone=evidence.kind == "unstable")
        for _ in range(_RANDOM_ATTEMPTS):
            if time.monotonic() > self._until or self._shows(script):
                break
        if self._best:
            self._best[1].details["Random"] = "The decoder fails on this input only in some runs."

    def _confirm_hang(self, script: Script) -> None:
        """So far it has only stalled. Now it gets the full deadline, and more if it is slow."""
        session, setup, fault = self._bench.session, self._bench.setup, script.fault
        slowest = 0.0
        self._best = None
        for dropped in range(min(len(fault), 8)):
            part = Script.single(fault[:dropped] + fault[dropped + 1 :])
            if self._shows(part, fresh=False) and not self._minimal:
                self._best = None
                return
            slowest = max(slowest, session.seconds)
            if not setup.promises(fault) and self._pace.is_slow(session.seconds):
                with suppress(Ending):
                    if not self._pace.is_slow_on(session, setup.target.admit(part.batches[0])):
                        continue
                return
        longest = max(map(len, script.batches))
        self._outlasts(script, max(setup.deadline, _HANG_FACTOR * slowest * longest))

    def _outlasts(self, script: Script, deadline: float) -> None:
        """Keeps a stall only if it lasts this long. Otherwise the search learns to wait."""
        self._best = None
        if not self._shows(script, deadline=deadline):
            self._pace.patience = max(self._pace.patience, 3 * self._bench.session.seconds)

    def _result(self) -> Isolation:
        replays = self._bench.session.replays - self._replays_before
        if self._best is None:
            return Isolation(None, replays)
        script, failure = self._best
        if not self._minimal:
            failure.details["Not minimal"] = "Shrinking ran out of time or replays."
        return Isolation(to_witness(failure, self._bench, script), replays, self._minimal)


def _size(script: Script) -> tuple[int, int]:
    return script.shots, sum(int((batch >= 0).sum()) for batch in script.batches)


def _probe_number(script: Script) -> int:
    return script.shots - len(script.batches[-1]) + script.probe


def _with_shots(script: Script, numbers: Sequence[int]) -> Script:
    """Keeps the probe and the shots with these numbers, counted across all batches."""
    keep = np.zeros(script.shots, bool)
    keep[[*numbers, _probe_number(script)]] = True
    masks = np.split(keep, np.cumsum([len(batch) for batch in script.batches])[:-1])
    batches = tuple(b[mask] for b, mask in zip(script.batches, masks, strict=True) if mask.any())
    return replace(script, batches=batches, probe=int(masks[-1][: script.probe].sum()))


def _with_fault(script: Script, call: int, shot: int, atoms: list[int]) -> Script:
    faults = [as_fault(row) for row in script.batches[call]]
    faults[shot] = tuple(atoms)
    batches = (*script.batches[:call], stack_faults(faults), *script.batches[call + 1 :])
    return replace(script, batches=batches)
