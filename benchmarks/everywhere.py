"""Time and peak memory of each feature, through each interface, on small and large inputs.

    python benchmarks/everywhere.py CIRCUITS_FOLDER [--ldpc PYTHON] [--only WORD...]

It prints a Markdown table, in about six minutes on two idle cores. The folder holds the Tesseract
decoder's test circuits; see docs/benchmarks.md. PYTHON has the ldpc package. The rows need the
qasm, serve and train extras. One that replays, exports or uses a policy needs the row before it.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import uniform_circuit, watch
from untuned import toric_matrix, toric_model
from untuned_gadgets import tree_cat_qasm

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "examples"
REPETITION = EXAMPLES / "pipelines" / "repetition.py"
FLAG = EXAMPLES / "gadgets" / "flag.py"
UNTUNED, GADGETS = HERE / "untuned.py", HERE / "untuned_gadgets.py"

SERVED = """
import subprocess, sys
command = [sys.executable, "-m", "qecwitness"]
with subprocess.Popen([*command, "serve", "--port=0"], stderr=subprocess.PIPE, text=True) as server:
    url = server.stderr.readline().split()[-1]
    status = subprocess.run([*command, "eval", "--url", url, *sys.argv[1:]]).returncode
    server.terminate()
sys.exit(status)
"""


def write_inputs(folder):
    for name, distance, rounds in [
        ("d3", 3, 3),
        ("d5", 5, 5),
        ("d9", 9, 9),
        ("d9-long", 9, 90),
        ("long", 7, 1000),
    ]:
        uniform_circuit(distance, rounds).to_file(folder / f"{name}.stim")
    toric_model(21).to_file(folder / "toric.dem")
    for count in (2, 20):
        (models := folder / f"models-{count}").mkdir()
        for rounds in range(1, count + 1):
            circuit = uniform_circuit(3, rounds, "repetition_code:memory")
            circuit.to_file(models / f"{rounds}.stim")
    for size in (5, 50):
        np.savez_compressed(folder / f"toric-{size}.npz", **toric_matrix(size))
    for size in (8, 80):
        (folder / f"cat-{size}.qasm").write_text(tree_cat_qasm(size))


def command(*arguments):
    return ["-m", "qecwitness", *arguments]


def reported(*arguments):
    return command(*arguments, "--json")


def call(function, *arguments, **options):
    given = [*(repr(str(a)) for a in arguments), *(f"{k}={v!r}" for k, v in options.items())]
    return f"qw.{function}({', '.join(given)})"


def python(expression):
    return ["-c", f"import qecwitness as qw; print({expression})"]


def pytest(folder, statement):
    path = folder / f"test_{len(list(folder.glob('test_*.py')))}.py"
    path.write_text(f"import qecwitness as qw\n\ndef test_it():\n    {statement}\n")
    return ["-m", "pytest", "-q", path]


def in_python_and_pytest(folder, name, target, **options):
    yield f"Python: qw.test, {name}", python(call("test", target, **options) + ".status")
    yield (
        f"pytest: assert_correct, {name}",
        pytest(folder, call("assert_correct", target, **options)),
    )


def decoder_jobs(folder, circuits, ldpc):
    yield "test, surface d=3", reported("test", "d3.stim")
    yield from in_python_and_pytest(folder, "surface d=3", "d3.stim")
    yield "test, surface d=5", reported("test", "d5.stim")
    yield "test, toric 21x21x21", reported("test", "toric.dem")
    yield "test, d=7, 1,000 rounds", reported("test", "long.stim")
    yield (
        "pytest: assert_correct, d=7, 1,000 rounds",
        pytest(folder, call("assert_correct", "long.stim")),
    )
    slow = ["--decoder", f"{UNTUNED}:slow_decoder"]
    yield "test, surface d=3, slow pure Python", reported("test", "d3.stim", *slow)
    if ldpc:
        bp_osd = ["--decoder", HERE / "real_decoders.py:bp_osd", "--python", ldpc]
        bicycle = circuits / "bicycle_z_144_12_12_si1000_p0.001.stim"
        yield "test, [[144,12,12]], BP+OSD", reported("test", bicycle, *bp_osd)
    yield "test, matrix of 50 columns", reported("test", "toric-5.npz")
    yield "test, matrix of 5,000 columns", reported("test", "toric-50.npz")
    yield (
        "pytest: assert_correct, matrix of 50 columns",
        pytest(folder, call("assert_correct", "toric-5.npz")),
    )
    yield "conformance", reported("test", "--decoder", "pymatching")
    yield "campaign of 2 models", reported("test", "models-2")
    yield "campaign of 20 models, --replays 20000", reported("test", "models-20", "--replays=20000")
    for name, stem, decoder in [
        ("surface d=3", "d3", "pymatching-correlated"),
        ("1,000 rounds", "long", "vacuous"),
    ]:
        first = ["--decoder", decoder, "--first", "--html", "report.html"]
        yield f"test --first --html, {name}, {decoder}", reported("test", f"{stem}.stim", *first)
        witness = f"out/{stem}-miscorrection-1.json"
        yield f"replay, {name}", command("replay", witness)
        yield f"export, {name}", command("export", witness)
    yield (
        "Python: qw.replay, surface d=3",
        python(call("replay", "out/d3-miscorrection-1.json") + ".kind"),
    )


def pipeline_jobs(folder):
    yield "test --first, pipeline of 3 qubits", reported("test", f"{REPETITION}:buggy", "--first")
    witness = "out/repetition_buggy-invalid-correction-1.json"
    yield "replay, pipeline of 3 qubits", command("replay", witness)
    yield "test, pipeline of 50 qubits", reported("test", f"{UNTUNED}:small_toric")
    yield from in_python_and_pytest(folder, "pipeline of 50 qubits", f"{UNTUNED}:small_toric")
    yield "test, pipeline of 1,922 qubits", reported("test", f"{UNTUNED}:large_toric")
    yield "mutate, pipeline of 3 qubits", reported("mutate", f"{REPETITION}:pipeline")
    yield "mutate, pipeline of 50 qubits", reported("mutate", f"{UNTUNED}:small_toric")


def gadget_jobs(folder):
    for name, size in (("small", 8), ("large", 80)):
        yield f"test, gadget of {size} qubits", reported("test", f"{GADGETS}:{name}_cat")
        qasm = reported("test", f"cat-{size}.qasm", "--max-weight", 2)
        yield f"test, OpenQASM of {size} qubits", qasm
    yield from in_python_and_pytest(folder, "gadget of 8 qubits", f"{GADGETS}:small_cat")
    yield "test, gadget with an endless loop", reported("test", f"{GADGETS}:endless")
    yield "test, flag gadget with a wrong hook", reported("test", f"{FLAG}:wrong_hook")
    yield "replay, flag gadget", command("replay", "out/flag_wrong_hook-miscorrection-1.json")
    yield "mutate, flag gadget", reported("mutate", f"{FLAG}:gadget")


def distance_jobs(circuits):
    for name, path in {
        "surface d=3": "d3.stim",
        "toric 21x21x21": "toric.dem",
        "d=7, 1,000 rounds": "long.stim",
        "matrix of 5,000 columns": "toric-50.npz",
        "[[144,12,12]]": circuits / "bicycle_z_144_12_12_si1000_p0.001.stim",
    }.items():
        yield f"distance, {name}", reported("distance", path)
    yield "Python: qw.distance, surface d=9", python(call("distance", "d9.stim") + ".distance")


def rate_jobs(folder):
    yield "rate, surface d=3", reported("rate", "d3.stim")
    yield "rate, surface d=9", reported("rate", "d9.stim")
    yield "rate, d=9, 90 rounds, to 20%", reported("rate", "d9-long.stim", "--rel-error", 0.2)
    yield "rate, flag gadget", reported("rate", f"{FLAG}:gadget")
    yield "Python: qw.rate, surface d=5", python(f"format({call('rate', 'd5.stim')}.rate, '.2g')")
    yield (
        "pytest: assert_rate, surface d=5",
        pytest(folder, call("assert_rate", "d5.stim", below=1e-3)),
    )


def environment_jobs():
    for level, episodes in (("L2_target", 1_000_000), ("d=11", 10_000)):
        options = ["--level", level, "--episodes"]
        yield f"eval, {level}, {episodes:,} episodes", command("eval", *options, episodes)
    served = ["-c", SERVED, "--level", "L2_target", "--episodes", 10_000]
    yield "HTTP: serve and eval, L2_target, 10,000 episodes", served


def training_jobs():
    def train(method, level, steps, *options):
        on = ["--level", level, "--no-curriculum", "--eval-episodes", 200, "--steps", steps]
        return f"train {method}, {level}, {steps} steps", command("train", method, *on, *options)

    yield train("sft", "L2_target", 20, "--out", "small")
    yield train("grpo", "L2_target", 2, "--model", "small", "--out", "small-2")
    policy = command("eval", "--policy", "small", "--level", "L2_target", "--episodes", 10_000)
    yield "eval, that policy, 10,000 episodes", policy
    first = reported("test", "small/circuit.stim", "--decoder", "small", "--first")
    yield "test --first, that policy", first
    yield train("sft", "d=7", 5, "--out", "large")


def outcome(job, watched):
    report = json.loads(watched.output) if "--json" in job and watched.output else {}
    if "runs" in report:
        statuses = Counter(run["status"] for run in report["runs"])
        several = len(report["runs"]) > 1
        said = ", ".join(f"{count} " * several + status for status, count in statuses.items())
        return f"{said}; {sum(run['replays'] for run in report['runs']):,} replays"
    if "mutants" in report:
        fates = [mutant["fate"] for mutant in report["mutants"]]
        return f"{fates.count('killed')} killed, {fates.count('survived')} survived"
    if "lower_bound" in report:
        return f"{report['lower_bound']} to " * (not report["exact"]) + str(report["distance"])
    if "rates" in report:
        [rate] = report["rates"]
        return f"{rate['rate']:.2g}" + ", not converged" * (not rate["converged"])
    if watched.status:
        still_fails = "replay" in job and watched.status == 1
        return "still fails" if still_fails else f"exit status {watched.status}"
    if "pytest" in job:
        return "passed"
    return watched.output.strip() if job[0] == "-c" and SERVED not in job else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("circuits", type=Path)
    parser.add_argument("--ldpc", type=Path)
    parser.add_argument("--only", nargs="*", default=[""])
    arguments = parser.parse_args()
    circuits, ldpc = arguments.circuits.absolute(), arguments.ldpc and arguments.ldpc.absolute()
    print("| job | seconds | peak GB | result |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(folder := Path(scratch))
        jobs = [
            *decoder_jobs(folder, circuits, ldpc),
            *pipeline_jobs(folder),
            *gadget_jobs(folder),
            *distance_jobs(circuits),
            *rate_jobs(folder),
            *environment_jobs(),
            *training_jobs(),
        ]
        for name, job in jobs:
            if any(word in name for word in arguments.only):
                watched = watch(*job, program=[sys.executable], cwd=folder)
                cells = f"{watched.seconds:.1f} | {watched.gigabytes:.2f} | {outcome(job, watched)}"
                print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
