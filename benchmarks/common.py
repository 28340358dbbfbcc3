"""Shared by the decoder benchmarks."""

import subprocess
import sys
import time
from typing import NamedTuple

import psutil
import stim


def uniform_circuit(distance, rounds=None, task="surface_code:rotated_memory_z", p=0.001):
    """Stim's generated memory, with all four noise options at `p`."""
    return stim.Circuit.generated(
        task,
        distance=distance,
        rounds=rounds or distance,
        after_clifford_depolarization=p,
        before_round_data_depolarization=p,
        before_measure_flip_probability=p,
        after_reset_flip_probability=p,
    )


def seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


class Watched(NamedTuple):
    """`gigabytes` is the peak of all processes; `own_share` is the first one's part of the CPU."""

    seconds: float
    gigabytes: float
    own_share: float
    output: str
    status: int


def watch(*arguments, program=(sys.executable, "-m", "qecwitness"), cwd=None):
    """Runs a command, and samples its processes five times a second."""
    started, peak, own = time.perf_counter(), 0, 0.0
    command, before = [*program, *map(str, arguments)], _busy_seconds()
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd)
    while True:
        try:
            output = process.communicate(timeout=0.2)[0]
            break
        except subprocess.TimeoutExpired:
            own = sum(process.cpu_times()[:2])
            peak = max(peak, sum(map(_memory, [process, *process.children(recursive=True)])))
    took, share = time.perf_counter() - started, own / max(_busy_seconds() - before, own, 1e-3)
    return Watched(took, peak / 1e9, share, output, process.returncode)


def _busy_seconds():
    """Of all other processes on the machine, since a killed worker's time is reported nowhere."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system - time.process_time()


def _memory(process):
    """Pages that forks share are counted once in all."""
    try:
        info = process.memory_full_info()
    except psutil.Error:
        return 0
    return getattr(info, "pss", info.rss)
