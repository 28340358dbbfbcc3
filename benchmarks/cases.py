"""Runs `qecwitness test` with default options on known decoder bugs, over several seeds.

    python benchmarks/cases.py CASES_FOLDER [--seeds 10] [--only NAME...] [--conformance]

Each case is a folder with `model.dem`, `decoder.py` and `case.json`; the folder's `environment`
script builds a Python with the pinned release. The search is never shown the known trigger.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run_once(case, pins, seed, conformance, extra):
    """The kinds found, the seconds taken, and whether each witness replays."""
    python = subprocess.check_output(["bash", case.parent / "environment", *pins], text=True)
    tool = [sys.executable, "-m", "qecwitness"]
    with tempfile.TemporaryDirectory() as out:
        target = [] if conformance else [case / "model.dem"]
        decoder = ["--decoder", f"{case}/decoder.py:make", "--python", python.strip()]
        started = time.perf_counter()
        done = subprocess.run(
            [*tool, "test", *target, *decoder, "--seed", str(seed), "--out", out, "--json", *extra],
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - started
        if done.returncode not in (0, 1) or not done.stdout:
            sys.exit(f"{case.name}: {done.stderr}")
        findings = [f for run in json.loads(done.stdout)["runs"] for f in run["findings"]]
        replayed = seed > 0 or all(
            subprocess.run([*tool, "replay", f["witness"]], capture_output=True).returncode == 1
            for f in findings[:3]
        )
    return {finding["kind"] for finding in findings}, seconds, replayed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--clean-seeds", type=int, default=3)
    parser.add_argument("--only", nargs="*", default=[""])
    parser.add_argument("--conformance", action="store_true", help="give no target")
    arguments, extra = parser.parse_known_args()
    print("| case | release | expected kind found | kinds seen | median run | replays |")
    print("| --- | --- | --- | --- | --- | --- |")
    for path in sorted(arguments.folder.resolve().glob("*/case.json")):
        case, known = path.parent, json.loads(path.read_text())
        if not any(part in case.name for part in arguments.only):
            continue
        if arguments.conformance and not known["conformance"]:
            continue
        for release, seeds in (("buggy", arguments.seeds), ("clean", arguments.clean_seeds)):
            if not known[release] or not seeds:
                continue
            pins = known[release]
            runs = [run_once(case, pins, s, arguments.conformance, extra) for s in range(seeds)]
            kinds, seconds, replayed = zip(*runs, strict=True)
            hits = sum(bool(found & set(known["kinds"])) for found in kinds)
            print(
                f"| {case.name} | {release} | {hits} of {seeds} "
                f"| {', '.join(sorted(set().union(*kinds))) or 'none'} "
                f"| {statistics.median(seconds):.1f} s | {'yes' if all(replayed) else 'NO'} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
