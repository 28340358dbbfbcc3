"""Decodes to the first witness, for PyMatching with one edge of its graph removed.

    python benchmarks/removed_edge.py [--distances 7 9 11 15] [--edges 30]

Edges are drawn uniformly from the half of the graph that is joined to the observable; the other
half cannot change an answer. Every method is judged by the same verdict. A baseline's wrong
answer is first shrunk for free, so that a heavy shot can count too.
"""

import argparse
import math
import statistics

import numpy as np
import pymatching
import scipy.sparse as sp
import sinter
from common import uniform_circuit
from scipy.sparse.csgraph import connected_components

import qecwitness as qw
from qecwitness.model.faults import as_fault, cancel_repeats, stack_faults
from qecwitness.model.target import load_target
from qecwitness.reference.likeliest import Effort, Undecided
from qecwitness.reference.verdict import Verdict
from qecwitness.search.replayer import Replayer
from qecwitness.search.shrink import shrink
from qecwitness.search.strategies.sampled import Noise

BATCH = 10_000


class WithoutEdge(sinter.Decoder, sinter.CompiledDecoder):
    def __init__(self, checks, weights, flips, edge):
        kept = np.arange(len(weights)) != edge
        self.graph = checks[:, kept], weights[kept], flips[:, kept]

    def compile_decoder_for_dem(self, *, dem):
        checks, weights, flips = self.graph
        self.matcher = pymatching.Matching.from_check_matrix(checks, weights, faults_matrix=flips)
        return self

    def decode_shots_bit_packed(self, *, bit_packed_detection_event_data):
        return self.matcher.decode_batch(
            bit_packed_detection_event_data, bit_packed_shots=True, bit_packed_predictions=True
        )


def graph_of(target):
    parts = target.decomposition.parts
    return sp.csc_matrix(parts.detectors.T), parts.costs, sp.csc_matrix(parts.observables.T)


def draw_edges(graph, count, rng):
    checks, _, flips = graph
    _, component = connected_components(checks.astype(int) @ checks.T)
    of_edge = component[checks.indices[checks.indptr[:-1]]]
    return rng.choice(np.flatnonzero(np.isin(of_edge, of_edge[flips.nonzero()[1]])), count, False)


def baseline(target, graph, edges, promise, draw, cap):
    """For each edge, the decodes until a witness, or infinity past `cap`.

    Removing an edge changes only the shots whose intact matching uses it. So one intact matcher
    that reports which of the edges it used stands in for the others on all remaining shots.
    """
    model, verdict, (checks, weights, _) = target.model, Verdict(target), graph
    marks = sp.eye(len(weights), dtype=np.uint8, format="csr")[edges].tocsc()
    intact = pymatching.Matching.from_check_matrix(checks, weights, faults_matrix=marks)
    broken = [WithoutEdge(*graph, edge).compile_decoder_for_dem(dem=None) for edge in edges]
    found = [math.inf] * len(edges)

    def wrong(decoder, faults):
        events = model.syndromes(faults)
        answers = decoder.decode_shots_bit_packed(bit_packed_detection_event_data=events)
        return (answers != model.flips(faults)).any(axis=1)

    def is_witness(decoder, fault):
        fault = tuple(shrink(fault, lambda kept: wrong(decoder, stack_faults([kept]))[0]))
        answer = 1 - int(model.flips(stack_faults([fault]))[0, 0])
        try:
            return len(fault) <= promise and verdict.avoidable(
                fault, answer, Effort(Replayer.proof_steps)
            )
        except Undecided:
            return False

    for done in range(0, cap, BATCH):
        faults = draw(BATCH)
        used = intact.decode_batch(model.syndromes(faults), bit_packed_shots=True)
        for index, decoder in enumerate(broken):
            shots = np.flatnonzero(used[:, index])
            for shot in shots[wrong(decoder, faults[shots])] if len(shots) else ():
                if found[index] == math.inf and is_witness(decoder, as_fault(faults[shot])):
                    found[index] = done + int(shot) + 1
    return found


def summary(counts, cap):
    median = statistics.median(counts)
    hits = sum(count < math.inf for count in counts)
    return f"{hits} found, median " + (f"{median:,.0f}" if median < math.inf else f"over {cap:,}")


def compare(distance, arguments):
    target, rng = load_target(uniform_circuit(distance)), np.random.default_rng(distance)
    graph, model, promise = graph_of(target), target.model, (distance - 1) // 2
    edges = draw_edges(graph, arguments.edges, rng)
    runs = [
        qw.test(target, WithoutEdge(*graph, edge), first=True, workers=arguments.workers)
        for edge in edges
    ]
    ours = [run.replays if run.findings else math.inf for run in runs]
    median = statistics.median(ours)
    times = [run.seconds for run in runs if run.findings] or [math.nan]
    print(f"d={distance} qecwitness: {summary(ours, 0)}, {statistics.median(times):.1f} s a hit")
    for edge, run in zip(edges, runs, strict=True):
        if not run.findings:
            atom = target.decomposition.parts.atom(edge)
            places = list(target.dem.get_detector_coordinates(atom.detectors).values())
            print(f"  missed {atom} at {places} in {run.replays:,} decodes", flush=True)
    cap = BATCH * math.ceil(min(arguments.cap, arguments.factor * median) / BATCH)
    draws = {
        "uniform weight-t faults": lambda count: cancel_repeats(
            rng.integers(model.num_atoms, size=(count, promise), dtype=np.int32)
        ),
        "Monte Carlo shots": lambda count, noise=Noise(model): noise.sample(count, rng),  # noqa: B008
    }
    for name, draw in draws.items() if cap else ():
        counts = baseline(target, graph, edges, promise, draw, cap)
        theirs = statistics.median(counts)
        ratio = f"{'over ' * (theirs > cap)}{min(theirs, cap) / median:,.0f} times ours"
        extra = sum(a < math.inf and b == math.inf for a, b in zip(counts, ours, strict=True))
        print(f"d={distance} {name}: {summary(counts, cap)}, {ratio}; {extra} that we missed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--distances", type=int, nargs="+", default=[7, 9, 11, 15])
    parser.add_argument("--edges", type=int, default=30)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--factor", type=int, default=150, help="baselines' cap, over our median")
    parser.add_argument("--cap", type=int, default=3_000_000, help="baselines' cap, in decodes")
    arguments = parser.parse_args()
    for distance in arguments.distances:
        compare(distance, arguments)


if __name__ == "__main__":
    main()
