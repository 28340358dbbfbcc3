"""`distance` with its default options on every circuit of a folder, as a Markdown table.

python benchmarks/distance.py FOLDER
"""

import argparse
import time
from pathlib import Path

import qecwitness as qw
from qecwitness.model.target import load_target
from qecwitness.options import DistanceOptions
from qecwitness.reference.distance import find_distance


def timed(function, *arguments, **options):
    """The result, and the seconds that it took on the clock and of CPU."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return result, f"{time.perf_counter() - wall:.2f} ({time.process_time() - cpu:.2f})"


def bounds(lower, upper):
    return str(lower) if lower == upper else f"{lower} to {upper}"


def row(path):
    model = load_target(path).unheralded
    quick, quick_time = timed(find_distance, model)
    _, proof_time = timed(find_distance, model, steps=float("inf"), seconds=DistanceOptions.seconds)
    audit, whole_time = timed(qw.distance, path)
    count = audit.lightest_logicals or 0
    return [
        path.stem,
        bounds(audit.lower_bound, audit.distance),
        f"{count:,}" if audit.counted_all else f"at least {count:,} (timed out)",
        proof_time,
        whole_time,
        bounds(quick.lower_bound, quick.upper_bound),
        quick_time,
        ", ".join(each.kind for each in audit.lint if each.severity == "warning"),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds .stim files")
    paths = sorted(parser.parse_args().folder.glob("*.stim"))
    if not paths:
        parser.error("the folder holds no .stim file")
    headers = ["Circuit", "Distance", "Lightest logicals", "Distance alone, s (CPU)"]
    headers += ["qw.distance, s (CPU)", "Before a search", "s (CPU)", "Warnings"]
    print("|", " | ".join(headers), "|\n|" + " --- |" * len(headers))
    for path in paths:
        print("|", " | ".join(row(path)), "|", flush=True)


if __name__ == "__main__":
    main()
