"""Replays a fault on a pipeline: which cycles run, on which `q`, and which stage is to blame."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from qecwitness.model.codes import Pairs, multiply
from qecwitness.model.failures import Stage
from qecwitness.model.faults import Fault
from qecwitness.pipelines.cycles import Cycles, RepairPath
from qecwitness.pipelines.definition import Pipeline
from qecwitness.pipelines.extraction import Extractor, NoShortcut
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.qubits import as_circuit
from qecwitness.pipelines.states import CodeState, Device
from qecwitness.tracing.snapshot import LARGEST_STATE, Snapshot

_THOROUGH_SHOTS = 16  # A random bit is right in all of them with a chance of 2**-16.
_THOROUGH_SECONDS = 1.0  # Repeating a slow pipeline must not look like a hang.
# Past these, each cycle on the lasting device would take much longer than one on a new device.
_MOST_RESULTS = 1 << 14
_MOST_NEW_ANCILLAS = 512
# A byte that counts cycles has to wrap, so these are run even so, unless that could look like a
# hang: each result of a cycle may cost a copy of the whole record.
_FEWEST_CYCLES = 600
_MOST_COPIED = 1 << 24
_MOST_CYCLES = 1 << 18  # The device remembers the fault of each.

_LATER = (
    "In the next cycle, with no fault",
    "Two cycles later, with the same fault",
    "Three cycles later, with the same fault",
)
_CYCLES = 3  # on a new device


def tied_to_qubits(pipeline: Pipeline) -> list[Callable[..., Any] | None]:
    """The functions whose memory belongs to one `q`. Any stage may keep a part of a frame."""
    return [*pipeline.stages.values()] if pipeline.frame else [pipeline.extract, pipeline.recover]


class _UsedDevice(Device):
    """Remembers the fault of each cycle, and whether `recover` ever did more than apply Paulis."""

    def __init__(self, state: CodeState, seed: int) -> None:
        super().__init__(state, seed)
        self.faults: list[Fault] = []
        self.recover_did_more = False

    @property
    def is_old(self) -> bool:
        cycles, results = len(self.faults), len(self.measured)
        if results <= _MOST_RESULTS:
            return cycles > _MOST_CYCLES
        return cycles > _FEWEST_CYCLES or results * results // cycles > _MOST_COPIED


class Runner:
    """Replays faults. It keeps `progress[0]` at the running stage, for a watcher to read.

    While the shortcuts of `extraction` show that cycles are independent, a replay is one cycle.
    Once they do not, it is three cycles on a new device: with the fault, without, and with it
    again. A fourth runs on a device that lasts from replay to replay, to show what builds up.
    A pipeline with a frame runs all four there, as the frame may lie where no snapshot sees it.
    """

    def __init__(self, pipeline: Pipeline, space: FaultSpace, progress: memoryview):
        self._pipeline, self._space, self._progress = pipeline, space, progress
        self.state = CodeState(pipeline.code)
        self.extractor: Extractor | None = None
        self._cycles = Cycles(pipeline, space, self.state, progress)
        # What the stages remember of one `q` would be wrong for another, so it goes with that `q`.
        self._loaded = Snapshot(tied_to_qubits(pipeline))
        self._loaded_decoder = Snapshot([pipeline.read, pipeline.decode], LARGEST_STATE)
        self._is_live, self._seed = pipeline.frame is not None, 0
        self._first_frame = self._frame()
        self._lasting: _UsedDevice | None = None
        self._newest: _UsedDevice | None = None
        self._first_size = 0

    def run(self, fault: Fault, *, thorough: bool = False, detailed: bool = False) -> RepairPath:
        """Replays one fault.

        Args:
            thorough: repeat it often enough to see a random bit.
            detailed: also run a recorded `extract` for real, and fill in every field, going on past
                a mismatch.
        """
        self._cycles.detailed = detailed
        try:
            paths = [self._replay(fault)]
            if (thorough or detailed or not fault) and self._is_random():
                paths += self._more_shots(fault)
        except NoShortcut:
            self._go_live()
            return self.run(fault, thorough=thorough, detailed=detailed)
        return paths[0] if len(paths) == 1 else self._worst(paths)

    def run_apart(self, fault: Fault) -> RepairPath:
        """Runs a fault with no lasting device, so that two runs differ only by their faults."""
        if not self._is_live:
            try:
                return self._replay(fault)
            except NoShortcut:
                self._go_live()
        self._renew()
        device = self._new_device()
        path = self._in_turn(device, (fault, ()) if self._pipeline.frame else (fault,))
        if self._pipeline.frame and not self._renew():
            self._next_cycle(device, fault)  # That takes it out of the frame again.
        return path

    def watch_memory(self) -> Callable[[], bool]:
        """Gives a test of whether the stages' Python state may have changed since this call."""
        snapshots = self._loaded.retaken(), self._loaded_decoder.retaken()
        return lambda: any(not each.complete or each.changed() for each in snapshots)

    def _go_live(self) -> None:
        self._is_live = True
        self._forget()
        if self.extractor:
            self.extractor.give_up()

    def _replay(self, fault: Fault) -> RepairPath:
        if self._is_live:
            return self._replay_live(fault)
        if self._pipeline.extract is None:
            return self._cycles.run(fault, None)
        if self.extractor is None:
            self._progress[0] = 0
            self.extractor = Extractor(self._pipeline, self.state, self._space)
        if self.extractor.mode == "live":
            raise NoShortcut
        path = self._cycles.run(fault, self.extractor)
        self.extractor.check_unchanged()
        return path

    def _is_random(self) -> bool:
        if self._newest:
            return bool(self.state.randomness(as_circuit(self._newest.done)).any())
        return bool(self.extractor and self.extractor.is_random)

    def _more_shots(self, fault: Fault) -> Iterator[RepairPath]:
        until = time.monotonic() + _THOROUGH_SECONDS
        for _ in range(_THOROUGH_SHOTS - 1):
            if time.monotonic() < until:
                yield self._replay(fault)

    def _worst(self, paths: list[RepairPath]) -> RepairPath:
        path = next((path for path in paths if path.failure), paths[0])
        fired = [set(p.produced[0]) for p in paths if p.produced and p.produced[0] is not None]
        random = set.union(*fired) - set.intersection(*fired) if fired else None
        if random and path.failure and path.failure.stage == "extraction":
            path.failure.message = (
                f"extract gives a random bit for {self._cycles.check(min(random))}."
            )
        return path

    def _replay_live(self, fault: Fault) -> RepairPath:
        if self._pipeline.frame:
            # The fourth cycle leaves the fault in the frame, for later faults to meet. A repeated
            # fault takes one cycle, so that streaks are unbroken and counters fall out of step.
            repeats = self._lasting and self._lasting.faults[-1] == fault
            return self._on_lasting((fault,) if repeats else (fault, (), fault, fault))
        if not self._loaded.complete:  # Its memory cannot be set aside, so one device has to do.
            return self._on_lasting((fault, (), fault))
        with self._memory_set_aside():
            self._newest = self._new_device()
            path = self._in_turn(self._newest, (fault, (), fault))
        if path.failure:
            return path
        aged = self._on_lasting((fault,))
        return aged if aged.divergences else path

    def _on_lasting(self, faults: tuple[Fault, ...]) -> RepairPath:
        device = self._lasting = self._lasting or self._new_device()
        is_new = not device.faults
        if not self._loaded.complete or self._pipeline.frame:
            self._newest = device
        device.done.clear()
        path = self._in_turn(device, faults)
        if is_new:
            self._first_size = device.q.places.size
        is_long = self._loaded.complete and device.is_old
        is_wide = device.q.places.size > self._first_size + _MOST_NEW_ANCILLAS
        if (not path.finished or is_long or is_wide) and self._renew():
            self._lasting = None
        return path

    def _renew(self) -> bool:
        """Readies the stages for a new device. With a frame, it does so wholly or not at all."""
        if not self._pipeline.frame:
            if self._loaded.changed():
                self._forget()
            return True
        kept = self._loaded.retaken()
        self._loaded.restore()
        if self._frame() == self._first_frame:
            return True
        kept.restore()
        return False

    def _frame(self) -> Pairs | None:
        with suppress(Exception):  # A cycle meets the same exception, and reports it.
            return multiply(self._cycles.frame())
        return None

    def _in_turn(self, device: _UsedDevice, faults: tuple[Fault, ...]) -> RepairPath:
        """The path of the first cycle, and what went wrong first in any."""
        path = last = self._next_cycle(device, faults[0])
        for fault, when in zip(faults[1:], _LATER, strict=False):
            if not last.finished:
                break
            last = self._next_cycle(device, fault)
            for found in last.divergences:
                found.message = f"{when}: {found.message}"
                found.excusable &= bool(fault)
            if last.failure:
                path.divergences.append(last.failure)
            elif last.divergences and not path.divergences:
                path = last
        failure = path.failure
        if failure and failure.stage == "extraction" and self._recover_is_to_blame(device):
            failure.kind, failure.stage, failure.cause = "mismatch", "recovery", ""
            failure.message = f"recover spoils a later extract. {failure.message}"
        return path

    def _next_cycle(self, device: _UsedDevice, fault: Fault) -> RepairPath:
        path = self._cycles.run(fault, device)
        device.faults.append(fault)
        device.recover_did_more |= path.finished and path.recovery is None
        return path

    def _recover_is_to_blame(self, device: _UsedDevice) -> bool:
        """Whether `extract` is right on the same faults when only their corrections are applied."""
        if self._pipeline.recover is None or len(device.faults) == 1:
            return False
        if not (self._loaded.complete or device.recover_did_more):
            return False  # `extract` might pass only because its hidden state has moved on.
        if self._pipeline.frame and not (device.recover_did_more and self._renew()):
            return False  # It might pass only because the frame stays empty.
        faults = device.faults if self._loaded.complete else device.faults[-_CYCLES:]
        for _ in range(_THOROUGH_SHOTS):
            self._forget()
            other = self._new_device()
            for index, fault in enumerate(faults):
                # A long history is not decoded again, which could take longer than the deadline.
                last: Stage = "decoder" if index >= len(faults) - _CYCLES else "extraction"
                if self._cycles.run(fault, other, last).failure:
                    return False
            if len(faults) > _CYCLES or not self.state.randomness(as_circuit(other.done)).any():
                break
        return True

    def _new_device(self) -> _UsedDevice:
        self._seed += 1
        return _UsedDevice(self.state, self._seed)

    def _forget(self) -> None:
        self._loaded.restore()
        self._loaded_decoder.restore()

    @contextmanager
    def _memory_set_aside(self) -> Iterator[None]:
        """Inside, the stages are as they were loaded. A decoder alone may keep what it learns."""
        loaded = kept = self._loaded, self._loaded_decoder
        if self._loaded.changed():
            kept = self._loaded.retaken(), self._loaded_decoder.retaken()
            self._forget()
        yield
        if kept is not loaded or self._loaded.changed():
            for snapshot in kept:
                snapshot.restore()
