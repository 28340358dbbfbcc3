"""Time and peak memory of each feature, through each interface, on small and large inputs.

    python benchmarks/everywhere.py CIRCUITS_FOLDER [--ldpc PYTHON] [--only WORD...]

The folder holds the Tesseract decoder's test circuits; see docs/benchmarks.md. PYTHON has the ldpc
package. The rows need the serve and train extras, and some use what an earlier row wrote.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from common import uniform_circuit, watch
from untuned import toric_model

HERE = Path(__file__).resolve().parent
SMALL = HERE.parent / "examples" / "surface_d3.stim"
REPETITION = HERE.parent / "examples" / "pipelines" / "repetition.py"
UNTUNED = HERE / "untuned.py"

SERVED = """
import subprocess, sys
command = [sys.executable, "-m", "qecwitness"]
with subprocess.Popen([*command, "serve", "--port=0"], stderr=subprocess.PIPE, text=True) as server:
    url = server.stderr.readline().split()[-1]
    status = subprocess.run([*command, "eval", "--url", url, *sys.argv[1:]]).returncode
    server.terminate()
sys.exit(status)
"""


def command(*arguments):
    return ["-m", "qecwitness", *arguments]


def test(*arguments):
    return command("test", *arguments, "--json")


def python(call):
    return ["-c", f"import qecwitness as qw; {call}"]


def pytest(folder, *arguments):
    path = folder / f"test_{len(list(folder.glob('test_*.py')))}.py"
    call = f"qw.assert_correct(*{list(map(str, arguments))})"
    path.write_text(f"import qecwitness as qw\n\ndef test_it():\n    {call}\n")
    return ["-m", "pytest", "-q", path]


def decoder_jobs(folder, circuits, ldpc):
    inputs = {
        "surface d=3": SMALL,
        "toric 21x21x21": folder / "toric.dem",
        "d=7, 1,000 rounds": folder / "long.stim",
        "transversal CX d=7": circuits / "transversal_cx_z_d7_si1000_p0.001.stim",
        "[[144,12,12]]": circuits / "bicycle_z_144_12_12_si1000_p0.001.stim",
    }
    toric_model(21).to_file(folder / "toric.dem")
    uniform_circuit(7, 1000).to_file(folder / "long.stim")
    uniform_circuit(11).to_file(folder / "d11.stim")
    bp_osd = ["--decoder", HERE / "real_decoders.py:bp_osd", "--python", ldpc]
    for name, path in inputs.items():
        yield f"distance, {name}", command("distance", path, "--json")
    for name, path in inputs.items():
        if path.parent != circuits:
            yield f"test, {name}, PyMatching", test(path)
        elif ldpc:
            yield f"test, {name}, BP+OSD", test(path, *bp_osd)
    yield "test, d=11, slow pure Python", test("d11.stim", "--decoder", f"{UNTUNED}:slow_decoder")
    yield "test, a campaign of two", test("toric.dem", "d11.stim")
    yield "test, conformance, PyMatching", test("--decoder", "pymatching")
    for name, path, decoder in [
        ("surface d=3", SMALL, "pymatching-correlated"),
        ("1,000 rounds", folder / "long.stim", "vacuous"),
    ]:
        first = ["--decoder", decoder, "--first", "--html", "report.html"]
        yield f"test --first --html, {name}, {decoder}", test(path, *first)
        witness = f"out/{path.stem}-miscorrection-1.json"
        yield f"replay, {name}", command("replay", witness)
        yield f"export, {name}", command("export", witness)
        call = f"qw.test({str(path)!r}, {decoder!r}, first=True)"
        yield f"Python: qw.test, first, {name}", python(call)
        yield f"pytest: assert_correct, {name}, PyMatching", pytest(folder, path)


def pipeline_jobs(folder):
    yield "test --first, pipeline of 3 qubits", test(f"{REPETITION}:buggy", "--first")
    witness = "out/repetition_buggy-invalid-correction-1.json"
    yield "replay, pipeline of 3 qubits", command("replay", witness)
    yield "test, toric pipeline of 50 qubits", test(f"{UNTUNED}:small_toric")
    yield "test, toric pipeline of 1,922 qubits", test(f"{UNTUNED}:large_toric")
    yield "pytest: assert_correct, pipeline of 3 qubits", pytest(folder, f"{REPETITION}:pipeline")
    yield "mutate, pipeline of 3 qubits", command("mutate", f"{REPETITION}:pipeline", "--json")
    yield "mutate, pipeline of 50 qubits", command("mutate", f"{UNTUNED}:small_toric", "--json")


def environment_jobs():
    for level, episodes in (("L2_target", 1_000_000), ("d=11", 100_000)):
        options = ["--level", level, "--episodes"]
        yield f"eval, {level}, {episodes:,} episodes", command("eval", *options, episodes)
        fewer = episodes // 10
        yield f"HTTP: serve and eval, {level}, {fewer:,} episodes", ["-c", SERVED, *options, fewer]


def training_jobs():
    for name, level, episodes in (("small", "L2_target", 100_000), ("large", "d=7", 2000)):
        on = ["--level", level, "--no-curriculum", "--eval-episodes", 200]
        sft = command("train", "sft", *on, "--steps", 100, "--out", name)
        yield f"train sft, {level}, 100 steps", sft
        grpo = command("train", "grpo", *on, "--steps", 10, "--model", name, "--out", f"{name}-2")
        yield f"train grpo, {level}, 10 steps", grpo
        policy = command("eval", "--policy", name, "--level", level, "--episodes", episodes)
        yield f"eval, that policy, {episodes:,} episodes", policy
        yield "test, that policy", test(f"{name}/circuit.stim", "--decoder", name)


def outcome(watched):
    if watched.status not in (0, 1):
        return f"exit status {watched.status}"
    report = json.loads(watched.output) if watched.output.startswith("{") else {}
    if "runs" in report:
        replays = sum(run["replays"] for run in report["runs"])
        return f"{replays:,} replays, {sum(len(run['findings']) for run in report['runs'])} found"
    if "mutants" in report:
        fates = [mutant["fate"] for mutant in report["mutants"]]
        return f"{fates.count('killed')} killed, {fates.count('survived')} survived"
    if "lower_bound" in report:
        return f"{report['lower_bound']} to " * (not report["exact"]) + str(report["distance"])
    return "still fails" * watched.status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("circuits", type=Path)
    parser.add_argument("--ldpc", type=Path)
    parser.add_argument("--only", nargs="*", default=[""])
    arguments = parser.parse_args()
    circuits, ldpc = arguments.circuits.absolute(), arguments.ldpc and arguments.ldpc.absolute()
    print("| job | seconds | peak GB | main process | result |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        jobs = [
            *decoder_jobs(folder, circuits, ldpc),
            *pipeline_jobs(folder),
            *environment_jobs(),
            *training_jobs(),
        ]
        for name, job in jobs:
            if any(word in name for word in arguments.only):
                watched = watch(*job, program=[sys.executable], cwd=folder)
                share = f"{watched.own_share:.0%}" if name.startswith(("test,", "pytest")) else ""
                cells = f"{watched.seconds:.1f} | {watched.gigabytes:.2f} | {share}"
                print(f"| {name} | {cells} | {outcome(watched)} |", flush=True)


if __name__ == "__main__":
    main()
