"""Time and peak memory of each feature, through each interface, on small and large inputs.

    python benchmarks/everywhere.py CIRCUITS_FOLDER [--only WORD...]

The folder holds the Tesseract decoder's test circuits; see docs/benchmarks.md.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import stim
from common import uniform_circuit, watch

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"

SLOW_DECODER = '''
import heapq, math, pymatching

def make(dem):
    """Matching, after a pure-Python Dijkstra from every detection event."""
    matcher, links = pymatching.Matching(dem), {}
    for u, v, edge in matcher.edges():
        if v is not None:
            links.setdefault(u, []).append((v, edge["weight"]))
            links.setdefault(v, []).append((u, edge["weight"]))

    def decode(events):
        for start in events.nonzero()[0].tolist():
            heap, seen = [(0, start)], set()
            while heap:
                cost, node = heapq.heappop(heap)
                if node not in seen:
                    seen.add(node)
                    for other, weight in links.get(node, ()):
                        heapq.heappush(heap, (cost + weight, other))
        return matcher.decode(events)

    return decode
'''


def toric_model(size):
    """Data and measurement errors for `size` rounds, with no boundary and two observables."""

    def node(x, y):
        return y % size * size + x % size

    cells = [(x, y) for y in range(size) for x in range(size)]
    data = [
        f"error(0.004) D{node(x, y)} D{node(x + 1 - down, y + down)}"
        + f" L{down}" * ((x, y)[down] == 0)
        for x, y in cells
        for down in (0, 1)
    ]
    flips = [f"error(0.006) D{d} D{d + size * size}" for d in range(size * size)]
    body = "\n".join([*data, *flips, f"shift_detectors {size * size}"])
    return stim.DetectorErrorModel("\n".join([f"repeat {size} {{", body, "}", *data]))


def jobs(circuits, folder):
    """Each job's name, and its command line or the Python that it runs."""
    inputs = {
        "surface d=3": EXAMPLES / "surface_d3.stim",
        "toric 21x21x21": folder / "toric.dem",
        "d=7, 1,000 rounds": folder / "long.stim",
        "transversal CX d=7": circuits / "transversal_cx_z_d7_si1000_p0.001.stim",
        "[[144,12,12]]": circuits / "bicycle_z_144_12_12_si1000_p0.001.stim",
    }
    toric_model(21).to_file(inputs["toric 21x21x21"])
    uniform_circuit(7, 1000).to_file(inputs["d=7, 1,000 rounds"])
    uniform_circuit(11).to_file(folder / "d11.stim")
    (folder / "slow.py").write_text(SLOW_DECODER)
    small, out = str(inputs["surface d=3"]), ["--out", folder / "out", "--json"]
    for name, path in inputs.items():
        yield f"distance, {name}", ["distance", path, "--json"]
        decoder = "vacuous" if name[0] == "[" or "CX" in name else "pymatching"
        yield f"test, {name}, {decoder}", ["test", path, "--decoder", decoder, *out]
    slow = ["--decoder", folder / "slow.py:make"]
    yield "test, d=11, slow pure Python", ["test", folder / "d11.stim", *slow, *out]
    correlated = ["--decoder", "pymatching-correlated", "--first", *out]
    yield "test --first, surface d=3, correlated", ["test", small, *correlated]
    yield "replay, surface d=3", ["replay", folder / "out" / "surface_d3-miscorrection-1.json"]
    broken = ["--decoder", "vacuous", "--first", "--html", folder / "report.html", *out]
    yield "test --first --html, 1,000 rounds", ["test", folder / "long.stim", *broken]
    yield "replay, 1,000 rounds", ["replay", folder / "out" / "long-miscorrection-1.json"]
    yield "conformance, pymatching", ["test", "--decoder", "pymatching", *out]
    yield "qw.test, first, surface d=3", f"qw.test({small!r}, 'pymatching-correlated', first=True)"
    for name in ("surface d=3", "d=7, 1,000 rounds"):
        yield f"assert_correct, {name}", f"qw.assert_correct({str(inputs[name])!r}, out='{folder}')"
    for level, episodes in (("L2_target", 1_000_000), ("d=11", 100_000)):
        options = ["--level", level, "--episodes", episodes, "--json"]
        yield f"eval, {level}, {episodes:,} episodes", ["eval", "--policy", "pymatching", *options]


def outcome(output):
    report = json.loads(output) if output.startswith("{") else {}
    if "runs" in report:
        replays = sum(run["replays"] for run in report["runs"])
        return f"{replays:,} replays, {sum(len(run['findings']) for run in report['runs'])} found"
    if "lower_bound" in report:
        return (
            f"{report['distance']}"
            if report["exact"]
            else "{lower_bound} to {distance}".format(**report)
        )
    return ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("circuits", type=Path)
    parser.add_argument("--only", nargs="*", default=[""])
    arguments = parser.parse_args()
    print("| job | seconds | peak GB | result |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name, job in jobs(arguments.circuits, Path(folder)):
            if not any(word in name for word in arguments.only):
                continue
            if isinstance(job, str):
                took, memory, output = watch(
                    f"import qecwitness as qw; {job}", program=[sys.executable, "-c"]
                )
            else:
                took, memory, output = watch(*job)
            print(f"| {name} | {took:.1f} | {memory:.2f} | {outcome(output)} |", flush=True)


if __name__ == "__main__":
    main()
