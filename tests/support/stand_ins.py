"""Small decoders, one for each way of being right or wrong."""

import atexit
import ctypes
import itertools
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pymatching
import sinter


def matching(dem):
    return pymatching.Matching.from_detector_error_model(dem).decode


def _except_on(trigger):
    """Plain matching, except where `trigger(detection events)` holds."""

    def decorate(misbehave):
        def make(dem):
            decode = matching(dem)
            return lambda events: misbehave(events, decode) if trigger(events) else decode(events)

        return make

    return decorate


on_two_bits = _except_on(lambda events: events[1] and events[10])


@on_two_bits
def segfaults(events, decode):
    ctypes.string_at(0)


@on_two_bits
def exits(events, decode):
    sys.exit(0)


@on_two_bits
def hangs(events, decode):
    while True:
        pass


@on_two_bits
def eats_memory(events, decode):
    hoard = []
    while True:
        hoard.append(np.ones(1 << 22))


@on_two_bits
def raises(events, decode):
    raise KeyError("[bold]<script>alert(1)</script>\x1b[2J''' \"\"\"")


@on_two_bits
def returns_none(events, decode):
    return None


@on_two_bits
def too_long(events, decode):
    return [0, 0]


@on_two_bits
def not_bits(events, decode):
    return [2]


@on_two_bits
def overwrites(events, decode):
    answer = decode(events)
    events[:] = 0
    return answer


@on_two_bits
def miscorrects(events, decode):
    return 1 - decode(events)


@_except_on(lambda events: events.sum() >= 6)
def raises_on_heavy(events, decode):
    raise OverflowError("too many events")


@_except_on(lambda events: events.sum() >= 6)
def hangs_on_heavy(events, decode):
    time.sleep(1000)


@_except_on(lambda events: events.sum() >= 5)
def exponential(events, decode):
    time.sleep(0.02 * 4.0 ** (int(events.sum()) - 5))
    return decode(events)


def pauses(dem):
    """As a garbage collector might: for half of a deadline of two seconds."""
    decode, calls = matching(dem), itertools.count(1)

    def answer(events):
        if next(calls) == 2000:
            time.sleep(1)
        return decode(events)

    return answer


def chatty(dem):
    decode = matching(dem)

    def loudly(events):
        print("{" * 100)
        os.write(2, b"\xff" * 1000)
        return decode(events)

    return loudly


def breaks_ties_at_random(dem):
    rng = np.random.default_rng()
    return lambda events: [int(events[0] and rng.random() < 0.5)]


def remembers(dem):
    """After a shot with D1 and D10, it errs on the next one with D5."""
    decode, armed = matching(dem), False

    def answer(events):
        nonlocal armed
        flips = decode(events) ^ (armed and events[5])
        armed = bool(events[1] and events[10])
        return flips

    return answer


_damaged = False


def stays_damaged(dem):
    """One heavy shot spoils the whole process for good, though only for heavy faults."""
    decode = matching(dem)

    def answer(events):
        global _damaged
        flips = decode(events) ^ (_damaged and events.sum() == 5)
        _damaged |= events.sum() >= 7
        return flips

    return answer


def kill_own_process(_):
    os.kill(os.getpid(), 9)


def dies_loading(dem):
    os.abort()


def refuses(dem):
    raise ValueError("only for edges")


def dies_at_exit(dem):
    atexit.register(os.abort)
    return matching(dem)


def spawns_and_hangs(dem):
    child = subprocess.Popen(["sleep", "1000"])
    with open(os.environ["PID_FILE"], "a") as file:
        print(os.getpid(), child.pid, file=file)
    return lambda events: threading.Event().wait()


class Packed(sinter.Decoder, sinter.CompiledDecoder):
    def compile_decoder_for_dem(self, *, dem):
        compiled = type(self)()
        compiled.matcher = pymatching.Matching.from_detector_error_model(dem)
        return compiled

    def decode_shots_bit_packed(self, *, bit_packed_detection_event_data):
        shots = bit_packed_detection_event_data
        flips = self.matcher.decode_batch(shots, bit_packed_shots=True, bit_packed_predictions=True)
        return self.spoil(flips, shots)

    def spoil(self, flips, shots):
        return flips


packed = Packed()


class DirtyPadding(Packed):
    def spoil(self, flips, shots):
        return flips | (shots[:, :1] & 2)


class WrongType(Packed):
    def spoil(self, flips, shots):
        return flips.astype(np.int64)


class Discards(Packed):
    def spoil(self, flips, shots):
        return np.hstack([flips, shots[:, :1] & 2])


class DiscardsHeavy(Packed):
    def spoil(self, flips, shots):
        heavy = np.unpackbits(shots, axis=1).sum(axis=1, keepdims=True) > 4
        return np.hstack([flips, heavy.astype(np.uint8)])


class DropsTheNinthShot(Packed):
    def spoil(self, flips, shots):
        flips[8:9] = 0
        return flips


class CountsShotsIn16Bits(Packed):
    def spoil(self, flips, shots):
        return flips[np.arange(len(flips)).astype(np.uint16)]


class NeedsMemoryForEachShot(Packed):
    def spoil(self, flips, shots):
        if len(shots) > 60_000:
            raise MemoryError
        return flips


class Holds300Shots(Packed):
    held = 0

    def spoil(self, flips, shots):
        if self.held + len(shots) > 300:
            raise MemoryError
        return flips


class Leaks300Shots(Holds300Shots):
    def spoil(self, flips, shots):
        super().spoil(flips, shots)
        self.held += len(shots)
        return flips


class SharesItsMatcher(Packed):
    def compile_decoder_for_dem(self, *, dem):
        self.matcher = pymatching.Matching.from_detector_error_model(dem)
        return self


class ThirtyTwoObservables(Packed):
    def spoil(self, flips, shots):
        flips[:, 4:] = 0
        return flips


class Files(sinter.Decoder):
    def decode_via_files(self, **files):
        sinter.BUILT_IN_DECODERS["pymatching"].decode_via_files(**files)


class EmptyFiles(sinter.Decoder):
    def decode_via_files(self, *, num_shots, obs_predictions_b8_out_path, **_):
        Path(obs_predictions_b8_out_path).write_bytes(bytes(num_shots))


class Corrects:
    """Returns the matched edges as error indices, on a graphlike model."""

    most = None

    def __init__(self, dem):
        self.matcher = pymatching.Matching.from_detector_error_model(dem)
        self.index = {}
        for index, error in enumerate(e for e in dem.flattened() if e.type == "error"):
            if len(error.target_groups()) == 1:
                ends = (t.val for t in error.targets_copy() if t.is_relative_detector_id())
                self.index[frozenset(ends)] = index

    def correct(self, events):
        edges = self.matcher.decode_to_edges_array(events).tolist()
        return [self.index[frozenset(edge) - {-1}] for edge in edges][: self.most]


class CorrectsOneEdge(Corrects):
    most = 1


def exact_table(dem):
    """Maximum likelihood, by one pass over a table of every syndrome and class."""
    bits = dem.num_detectors + dem.num_observables
    index, table = np.arange(1 << bits), np.eye(1, 1 << bits)[0]
    for error in (e for e in dem.flattened() if e.type == "error"):
        mask, p = 0, error.args_copy()[0]
        for t in (t for t in error.targets_copy() if not t.is_separator()):
            mask ^= 1 << t.val + dem.num_detectors * t.is_logical_observable_id()
        table = (1 - p) * table + p * table[index ^ mask]
    best = table.reshape(-1, 1 << dem.num_detectors).argmax(axis=0)
    powers = 1 << np.arange(dem.num_detectors)
    return lambda events: best[events @ powers] >> np.arange(dem.num_observables) & 1


class WrongWhenAllFire(Packed):
    def __init__(self, detectors):
        self.detectors = np.array(detectors)

    def compile_decoder_for_dem(self, *, dem):
        self.matcher = pymatching.Matching.from_detector_error_model(dem)
        return self

    def spoil(self, flips, shots):
        fired = shots[:, self.detectors // 8] >> self.detectors % 8 & 1
        return flips ^ fired.all(axis=1, keepdims=True)
