"""`rate` beside ScaLER, and the other figures of "Rates" in docs/benchmarks.md.

    python benchmarks/rates.py {speed,cores,planted,reach,budget,poor} CIRCUITS

It needs scalerqec, chromobius and ldpc. Each tool runs as a whole process, with its defaults.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pymatching
import real_decoders
import stim
from common import uniform_circuit
from rate_coverage import bicycle, with_noise
from removed_edge import WithoutEdge, draw_edges, graph_of

import qecwitness as qw
from qecwitness.model.target import load_target
from qecwitness.rates.hits import Hits
from qecwitness.rates.paths import Network, PathSampler
from qecwitness.reference.sector import find_sector

HERE = Path(__file__).resolve().parent
SCALER = """
import json, runpy, sys, scalerqec, stim
file, _, name = sys.argv[2].partition(":")
decoder = runpy.run_path(file)[name] if name else file.removeprefix("pymatching-")
found = scalerqec.logical_error_rate(stim.Circuit.from_file(sys.argv[1]), decoder=decoder)
print(json.dumps({"rate": found.ler, "converged": bool(found.rel_err < 0.055)}))
"""
DECODER = """
import numpy as np, pymatching, sinter

class Mine(sinter.Decoder, sinter.CompiledDecoder):
    def compile_decoder_for_dem(self, *, dem):
        lost = {lost}
        self.matcher = pymatching.Matching()
        for a, b, edge in pymatching.Matching.from_detector_error_model(dem).edges():
            if {{a, b}} - {{None}} != set(lost):
                add = self.matcher.add_boundary_edge if b is None else self.matcher.add_edge
                add(*[a, b][: 1 + (b is not None)], edge["fault_ids"], edge["weight"])
        return self

    def decode_shots_bit_packed(self, *, bit_packed_detection_event_data):
        shots, trigger = bit_packed_detection_event_data, np.array({trigger}, int)
        flips = self.matcher.decode_batch(shots, bit_packed_shots=True, bit_packed_predictions=True)
        fired = (shots[:, trigger // 8] >> trigger % 8 & 1).all(axis=1, keepdims=True)
        return flips ^ (fired & bool(len(trigger)))

decoder = Mine()
"""


def own_decoder(trigger=(), lost=()):
    """PyMatching behind a class that neither tool knows, wrong if all of `trigger` fire."""
    Path("mine.py").write_text(DECODER.format(trigger=list(trigger), lost=list(lost)))
    return "mine.py:decoder"


def saved(circuit):
    circuit.to_file("circuit.stim")
    return "circuit.stim"


def timed(command, cores):
    started = time.perf_counter()
    pinned = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, *map(str, command)]
    done = subprocess.run(pinned, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout), time.perf_counter() - started


def ours(target, decoder, *options, cores=None):
    cores = cores or sorted(os.sched_getaffinity(0))[:2]
    command = ["-m", "qecwitness", "rate", target, "--decoder", decoder, "--json", *options]
    found, seconds = timed([*command, "--workers", len(cores)], cores)
    return found["rates"][0], seconds


def both(target, decoder):
    """At the same time, on one core each."""
    first, second = sorted(os.sched_getaffinity(0))[:2]
    with ThreadPoolExecutor() as threads:
        theirs = threads.submit(timed, ["-c", SCALER, target, decoder], [first])
        return ours(target, decoder, cores=[second]), theirs.result()


def shown(found, seconds):
    return f"{found['rate']:.3g} in {seconds:.1f} s" + ", not converged" * (not found["converged"])


def speed(circuits):
    cases = {
        f"d={d}, p={p}": (uniform_circuit(d, p=p), "pymatching")
        for d in range(7, 18, 2)
        for p in (1e-3, 1e-4)
    } | {
        "correlated, d=9": (uniform_circuit(9), "pymatching-correlated"),
        "SI1000, d=11": (public(circuits, "surface_z_d11_si1000_p0.001"), "pymatching"),
        "unknown decoder, d=9": (uniform_circuit(9), own_decoder()),
    }
    ratios = []
    for name, (circuit, decoder) in cases.items():
        mine, theirs = both(saved(circuit), decoder)
        ratios.append(theirs[1] / mine[1])
        print(f"{name}: {shown(*mine)}; ScaLER {shown(*theirs)}; {ratios[-1]:.1f} times")
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


def cores(circuits):
    allowed = sorted(os.sched_getaffinity(0))
    for d, p in [(11, 1e-3), (17, 1e-4), (17, 1e-3)]:
        target = saved(uniform_circuit(d, p=p))
        one, two = (ours(target, "pymatching", cores=allowed[:n]) for n in (1, 2))
        print(f"d={d}, p={p}: {shown(*one)}; two cores {shown(*two)}; {one[1] / two[1]:.2f} times")


def chance_that_all_fire(model, detectors):
    patterns = model.detectors[:, detectors] @ (1 << np.arange(len(detectors)))
    outcomes = np.arange(1 << len(detectors))
    chances = (outcomes == 0).astype(float)
    for pattern, p in zip(patterns[patterns > 0], model.probabilities[patterns > 0], strict=True):
        chances = (1 - p) * chances + p * chances[outcomes ^ pattern]
    return chances[-1]


def told(target, decoder, edge=None, shots=600_000):
    """A long run of importance sampling that is told the lost edge, since no sum is exact here."""
    sector, hits, rng = find_sector(target.model), Hits(target, 1), np.random.default_rng(0)
    suspects = {} if edge is None else {int(sector.of_atom[target.model.find(edge)]): 1.0}
    sampler, total = PathSampler(Network.of(sector), sector, hits, suspects), 0
    for _ in range(shots // 5000):
        drawn, copies = sampler.sample(5000, rng)
        faults = hits.faults(drawn)
        events = target.model.syndromes(faults)
        answers = decoder.decode_shots_bit_packed(bit_packed_detection_event_data=events)
        wrong = (answers != target.model.flips(faults))[:, 0]
        total += sampler.weights(drawn[wrong]) @ copies[wrong]
    return total / shots


def planted(circuits, places=2, distances=(9, 11)):
    for d in distances:
        circuit, rng = uniform_circuit(d, p=1e-4), np.random.default_rng(d)
        target = load_target(circuit)
        model, graph = target.model, graph_of(target)
        base = told(target, real_decoders.pymatching(target.dem))
        bugs = []
        for count in [2, 3] * places:
            atoms = [rng.integers(model.num_atoms)]
            while len(atoms) < count:
                beside = model.touching[rng.choice(model.detectors[atoms].indices, 1)].indices
                atoms = list({*atoms, rng.choice(beside)})
            trigger = np.unique(model.detectors[atoms].indices)
            true = base + chance_that_all_fire(model, trigger)
            bugs.append((f"{count} faults", {"trigger": trigger.tolist()}, true))
        for edge in draw_edges(graph, places, rng):
            atom = target.decomposition.parts.atom(edge)
            true = told(target, WithoutEdge(*graph, edge).compile_decoder_for_dem(dem=None), atom)
            bugs.append(("lost edge", {"lost": atom.detectors}, true))
        for name, bug, true in bugs:
            mine, theirs = both(saved(circuit), own_decoder(**bug))
            print(
                f"d={d}, {name}: true {true:.3g}, {true / base:.3g} times the sound decoder's; "
                f"{shown(*mine)}, off by {mine[0]['rate'] / true - 1:+.0%}; "
                f"ScaLER {shown(*theirs)}, off by {theirs[0]['rate'] / true - 1:+.0%}"
            )


def public(circuits, name):
    return stim.Circuit.from_file(circuits / f"{name}.stim")


def reach(circuits):
    real = HERE / "real_decoders.py"
    for name, decoder, error, seconds in [
        ("surface d=25", "pymatching", 0.1, 60),
        ("color_superdense_z_d7_si1000_p0.001", f"{real}:chromobius", 0.2, 300),
        ("bicycle_z_72_12_6_si1000_p0.001", f"{real}:bp_osd", 0.2, 300),
        ("bicycle_z_144_12_12_si1000_p0.001", f"{real}:bp_osd", 0.2, 210),
    ]:
        circuit = uniform_circuit(25) if decoder == "pymatching" else public(circuits, name)
        found, took = ours(saved(circuit), decoder, "--rel-error", error, "--seconds", seconds)
        print(f"{name}: {shown(found, took)}, {found['interval']}, {found['missing']}")


def budget(circuits, step=1.25):
    """Stim samples the circuit with one channel scaled up and down, and the decoder stays."""
    circuit = uniform_circuit(5, p=0.002)
    found = qw.rate(circuit, rel_error=0.01, error_budget=True).error_budget["channel"]
    matcher = pymatching.Matching.from_detector_error_model(
        circuit.detector_error_model(decompose_errors=True)
    )
    for channel, ours in found.items():
        counts = []
        for factor in (step, 1 / step):

            def change(line, factor=factor, channel=channel):
                p = line.gate_args_copy()[0] * (factor if line.name == channel else 1)
                return [stim.CircuitInstruction(line.name, line.targets_copy(), [p])]

            sampler = with_noise(circuit, change).compile_detector_sampler(seed=0)
            events, flips = sampler.sample(10**7, separate_observables=True, bit_packed=True)
            answers = matcher.decode_batch(events, bit_packed_shots=True)
            counts.append((answers != flips).sum())
        slope, error = math.log(counts[0] / counts[1]), math.sqrt(1 / counts[0] + 1 / counts[1])
        width = 2 * math.log(step)
        print(f"{channel}: {ours:.2f}; finite difference {slope / width:.2f} ± {error / width:.2f}")


def poor(circuits):
    model = bicycle(6, 6, [(3, 0), (0, 1), (0, 2)], [(0, 3), (1, 0), (2, 0)], 0.02)
    good = partial(real_decoders.bp_osd, osd_method="osd_cs", osd_order=7, ms_scaling_factor=0.6)
    decoders = {"good": good, "poor": partial(real_decoders.bp_osd, max_iter=3)}
    for name, decoder in decoders.items():
        print(f"{name}: {qw.test(model, decoder)}")
    found = qw.compare(model, decoders)
    print(*(f"{rate.rate:.3g}" for rate in found.rates), found.comparisons[0], sep="\n")


def main():
    jobs = {job.__name__: job for job in (speed, cores, planted, reach, budget, poor)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("circuits", type=Path)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    circuits = arguments.circuits.resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        jobs[arguments.job](circuits)


if __name__ == "__main__":
    main()
