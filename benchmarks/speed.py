"""Replay speed, loading, distance and scaling, each beside its baseline in the same run.

python benchmarks/speed.py [pairs] [mixed] [load] [distance] [cores]
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
import unittest.mock
from pathlib import Path

import pymatching
from common import seconds, uniform_circuit, watch

import qecwitness as qw
from qecwitness.decoders.process import decoder_program
from qecwitness.decoders.replayer import DecoderReplayer
from qecwitness.decoders.subject import DecoderSubject
from qecwitness.model.target import load_target
from qecwitness.options import Options
from qecwitness.search.driver import Search
from qecwitness.search.strategies.exhaustive import Exhaustive


def pairs(folder):
    """Every fault up to weight 2 at d=5."""
    target = load_target(uniform_circuit(5))
    atoms = target.model.num_atoms
    _beside_pymatching(
        "pairs", target, 1 + atoms + math.comb(atoms, 2), lambda: [Exhaustive(atoms, 2)]
    )


def mixed(folder):
    """All strategies, for as many replays as a default run makes."""
    _beside_pymatching("mixed", load_target(uniform_circuit(5, 12)), 5_000_000, lambda: None)


def _beside_pymatching(name, target, replays, strategies):
    """From the first answer to the last, against `decode_batch` on one core on the same shots."""
    matcher, batches = pymatching.Matching.from_detector_error_model(target.dem), []

    class Clock:
        def progress(self, fraction, replays):
            if replays:
                times.append(time.perf_counter())

    def search(workers):
        options = Options(replays=replays, workers=workers)
        with DecoderSubject.load(target, decoder_program("pymatching"), options, None) as subject:
            assert (
                Search(subject, Clock(), strategies=strategies(), teardown=False).run().status
                == "passed"
            )
        return times[-1] - times[0]

    def alone():
        for events in batches:
            matcher.decode_batch(events, bit_packed_shots=True, bit_packed_predictions=True)

    def record(self, faults, *rest, replay=DecoderReplayer.replay):
        batches.append(target.model.syndromes(faults))
        return replay(self, faults, *rest)

    times = []
    with unittest.mock.patch.object(DecoderReplayer, "replay", record):
        search(1)
    for workers in (1, 2):
        runs = [(seconds(alone), times.clear() or search(workers)) for _ in range(3)]
        theirs, ours = map(statistics.median, zip(*runs, strict=True))
        print(
            f"{name}, {workers} worker(s): {replays / ours:,.0f} a second, decode_batch alone "
            f"{replays / theirs:,.0f}: {theirs / ours:.0%}"
        )


def load(folder):
    circuit, path = uniform_circuit(25), folder / "d25.stim"
    circuit.to_file(path)
    runs = [
        (
            seconds(lambda: circuit.detector_error_model(decompose_errors=True)),
            seconds(lambda: load_target(path)),
        )
        for _ in range(3)
    ]
    theirs, ours = map(min, zip(*runs, strict=True))
    print(f"load d=25: {ours:.2f} s, Stim's error model {theirs:.2f} s: {ours / theirs:.1f} times")
    took, memory, output, _ = watch("test", path, "--json", "--out", folder)
    replays = json.loads(output)["runs"][0]["replays"]
    print(f"test d=25: {took:.1f} s, {replays:,} replays, {memory:.2f} GB over all processes")
    print(f"--help: {min(watch('--help')[0] for _ in range(3)):.2f} s")


def distance(folder):
    circuit, path = uniform_circuit(25), folder / "d25.stim"
    circuit.to_file(path)
    theirs = seconds(circuit.shortest_graphlike_error)
    inside = min(seconds(lambda: qw.distance(path)) for _ in range(3))
    command = min(watch("distance", path)[0] for _ in range(3))
    print(
        f"distance d=25: shortest_graphlike_error {theirs:.1f} s; qw.distance {inside:.2f} s "
        f"({theirs / inside:.0f} times faster); the command {command:.2f} s "
        f"({theirs / command:.0f} times faster)"
    )


def cores(folder):
    """One target split between the cores, then a campaign of two."""
    for name in "ab":
        uniform_circuit(7).to_file(folder / f"{name}.stim")
    _scale(folder, ["a.stim"], "pymatching", None)
    _scale(folder, ["a.stim"], "pymatching", 3_000_000)
    _scale(folder, ["a.stim"], "pymatching-correlated", 3_000_000)
    _scale(folder, ["a.stim", "b.stim"], "pymatching-correlated", 1_500_000)


def _scale(folder, targets, decoder, replays):
    """The whole command, start-up included, pinned to one core and then to two."""
    results = []
    for cpus in ("0", "0,1"):
        command = ["taskset", "-c", cpus, sys.executable, "-m", "qecwitness", "test", *targets]
        command += ["--decoder", decoder, "--json", *["--replays", str(replays)] * bool(replays)]
        # Not through `watch`, whose sampling of memory would have a free core in one case only.
        started = time.perf_counter()
        output = subprocess.run(command, cwd=folder, capture_output=True).stdout
        found = [(run["replays"], run["findings"]) for run in json.loads(output)["runs"]]
        results.append((time.perf_counter() - started, found))
    (one, first), (two, second) = results
    if not replays:
        one, two = first[0][0], second[0][0]
        print(
            f"cores, by default: {one:,} replays on one and {two:,} on two: {two / one:.2f} times"
        )
        return
    print(
        f"cores, {len(targets)} target(s), {decoder}: {one:.1f} s on one and {two:.1f} s on two: "
        f"{one / two:.2f} times; same replays and findings: {first == second}"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["pairs", "mixed", "load", "distance", "cores"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
