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
    """`gigabytes` is the peak of all processes."""

    seconds: float
    gigabytes: float
    output: str
    status: int


def watch(*arguments, program=(sys.executable, "-m", "qecwitness"), cwd=None):
    """Runs a command, and samples its processes five times a second."""
    started, peak, command = time.perf_counter(), 0, [*program, *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd)
    while True:
        try:
            output = process.communicate(timeout=0.2)[0]
            break
        except subprocess.TimeoutExpired:
            peak = max(peak, sum(map(_memory, [process, *process.children(recursive=True)])))
    return Watched(time.perf_counter() - started, peak / 1e9, output, process.returncode)


def _memory(process):
    """Pages that forks share are counted once in all."""
    try:
        info = process.memory_full_info()
    except psutil.Error:
        return 0
    return getattr(info, "pss", info.rss)
