"""Runs the default search on known decoder bugs, over several seeds.

    python benchmarks/cases.py CASES_FOLDER [--seeds 10] [--only NAME...] [--conformance]

Each case is a folder with `model.dem`, `decoder.py` and `case.json`; the folder's `environment`
script builds a Python with the pinned release. The search is never shown the known trigger. A run
on a buggy release is cut short once it has a witness of the expected kind, which is then replayed.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import qecwitness as qw
from qecwitness.search.witness import load_witness


class Found(Exception):
    pass


class StopAt:
    def __init__(self, kinds):
        self.kinds = kinds

    def progress(self, fraction, replays):
        pass

    def found(self, witness):
        if witness.kind in self.kinds:
            raise Found


def run_once(case, python, seed, kinds, conformance):
    """The kinds of the witnesses that replay, and the seconds that the search took."""
    decoder, options = f"{case}/decoder.py:make", {"python": python, "seed": seed}
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        try:
            if conformance:
                qw.conformance(decoder, out=out, **options)
            else:
                qw.campaign(case / "model.dem", decoder, observer=StopAt(kinds), out=out, **options)
        except Found:
            pass
        seconds = time.perf_counter() - started
        paths = sorted(Path(out).glob("*.json"))
        if conformance:
            print("   ", ", ".join(path.stem.removesuffix("-1") for path in paths))
        return {load_witness(p).kind for p in paths if seed or qw.replay(p)}, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--clean-seeds", type=int, default=3)
    parser.add_argument("--only", nargs="*", default=[""])
    parser.add_argument("--conformance", action="store_true", help="give no target")
    arguments = parser.parse_args()
    print("| case | release | expected kind found | kinds seen | median seconds |")
    print("| --- | --- | --- | --- | --- |")
    for path in sorted(arguments.folder.resolve().glob("*/case.json")):
        case, known = path.parent, json.loads(path.read_text())
        chosen = any(part in case.name for part in arguments.only)
        for release, seeds in (("buggy", arguments.seeds), ("clean", arguments.clean_seeds)):
            if (
                not (chosen and known[release] and seeds)
                or arguments.conformance > known["conformance"]
            ):
                continue
            command = ["bash", case.parent / "environment", *known[release]]
            python = subprocess.check_output(command, text=True).strip()
            runs = [
                run_once(case, python, seed, known["kinds"], arguments.conformance)
                for seed in range(seeds)
            ]
            kinds, seconds = zip(*runs, strict=True)
            hits = sum(bool(found & set(known["kinds"])) for found in kinds)
            seen = ", ".join(sorted(set().union(*kinds))) or "none"
            median = statistics.median(seconds)
            print(
                f"| {case.name} | {release} | {hits} of {seeds} | {seen} | {median:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
