"""A decoder compiled for one target. It restarts when it dies, and remembers its inputs."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from qecwitness.decoders.process import Answers, DecoderProcess, DecoderSpec
from qecwitness.errors import UnsupportedModelError
from qecwitness.model.faults import Fault, Faults, fault_weights, stack_faults
from qecwitness.model.target import Target
from qecwitness.reference.verdict import Verdict, verdict_for
from qecwitness.workers.endings import Ending, SlowLoad

_HISTORY_BYTES = 64 << 20
_LOAD_DEADLINES = 8
_FIRST_CALL_DEADLINES = 3
_LOAD_SECONDS_PER_ATOM = 1e-3


class Rewrite(Struct, frozen=True):
    """The target's model written another way, where its detector d is called `detectors[d]`."""

    model: str
    detectors: list[int]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A target, a decoder, and the rules to judge it by.

    Attributes:
        erasures: so many erasures are promised too, with one other fault for each two of them.
        least_distance: a proved lower bound on the distance.
        load_seconds: how long loading is waited for, if the deadline does not allow more.
        before, after: other models that the same decoder object compiles around the target's.
        first: one input that shows a problem is enough, so no time goes on counting others.
        rewrite: what the reference decoder compiles in place of the target's model.
    """

    target: Target
    decoder: DecoderSpec
    promise: int
    erasures: int = 0
    least_distance: int = 1
    deadline: float
    load_seconds: float = 0
    reference: DecoderSpec | None = None
    strict: bool = False
    first: bool = False
    memory_gb: float | None = None
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    rewrite: Rewrite | None = None

    @cached_property
    def verdict(self) -> Verdict:
        return verdict_for(self.target, strict=self.strict, distance=self.least_distance)

    def promised(self, faults: Faults) -> NDArray[np.bool_]:
        weights, heralds = fault_weights(faults), self.target.heralds
        inside: NDArray[np.bool_] = weights <= self.promise
        if heralds and self.erasures:
            inside |= 2 * weights - heralds.is_erasure[faults].sum(axis=1) <= self.erasures
        return inside

    def promises(self, fault: Fault) -> bool:
        return bool(self.promised(stack_faults([fault]))[0])

    @property
    def models(self) -> list[str]:
        return [*self.before, self.target.dem_text, *self.after]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "verdict"}


class Session:
    """Gives faults to a decoder.

    Attributes:
        history: the batches given since the process last started. A restart makes a new list.
        replays: how many inputs it has been given in all.
        seconds: how long the last batch took; 0 if it hung.
        loading_seconds, compile_seconds: all starts together, and the last one's compiling.
    """

    def __init__(
        self, setup: Setup, process: DecoderProcess, rewrite: Rewrite | None = None
    ) -> None:
        self._setup, self.process, self._rewrite = setup, process, rewrite
        self.history: list[Faults] = []
        self.replays = 0
        self.seconds = self.loading_seconds = self.compile_seconds = 0.0
        self.live = False
        self._history_bytes = 0
        # A first call may compile code or fill caches, and so may the first with detection events.
        # Each gets time on top of its deadline: plenty at first, then what it was seen to need.
        self._warm_up = {False: _FIRST_CALL_DEADLINES * setup.deadline, True: setup.deadline}
        self._warmed: set[bool] = set()

    def start(self) -> None:
        """Compiles the model in a fresh process."""
        setup, started = self._setup, time.monotonic()
        atoms = setup.target.model.num_atoms
        deadline = setup.deadline * (_LOAD_DEADLINES + _LOAD_SECONDS_PER_ATOM * atoms)
        deadline = max(deadline, setup.load_seconds)
        self.live, self.history, self._history_bytes, self._warmed = False, [], 0, set()
        try:
            self.process.restart(deadline)
            imported = time.monotonic()
            for slot, text in enumerate([self._rewrite.model] if self._rewrite else setup.models):
                self.process.compile(text, slot=slot, deadline=deadline)
        except Ending as error:
            if error.kind == "hang":
                raise SlowLoad(self.process.spec.label, deadline, error.phase) from None
            if error.kind == "unhandled" and not setup.target.decomposition.matchable:
                raise UnsupportedModelError(
                    f"{self.process.spec.label} does not support {setup.target.name}, which has "
                    f"errors that do not split into edges: it {error.message[:300]}. "
                    "Use a decoder for hypergraphs, or a decomposed model."
                ) from None
            raise
        self.live, self.compile_seconds = True, time.monotonic() - imported
        self.loading_seconds += time.monotonic() - started

    def decode(self, faults: Faults, deadline: float) -> Answers:
        if not self.live or self._history_bytes > _HISTORY_BYTES:
            self.start()
        self.history.append(faults)
        self._history_bytes += faults.nbytes + 200
        self.replays += len(faults)
        syndromes = self._setup.target.model.syndromes(faults)
        if self._rewrite:
            events = np.unpackbits(syndromes, axis=1, bitorder="little")
            renamed = events[:, np.argsort(self._rewrite.detectors)]
            syndromes = np.packbits(renamed, axis=1, bitorder="little")
        lit = True in self._warmed or bool(syndromes.any())
        cold = {False, lit} - self._warmed
        deadline += sum(self._warm_up[call] for call in cold)
        started = time.monotonic()
        try:
            return self.process.decode(syndromes, slot=len(self._setup.before), deadline=deadline)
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
        self.process.shut_down(_FIRST_CALL_DEADLINES * self._setup.deadline)
