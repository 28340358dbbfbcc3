"""The figures of "Gadgets" in docs/benchmarks.md. Each run is a whole command.

    python benchmarks/gadgets.py {protocols,preparations,larger} [FOLDER]

`protocols` and `preparations` each take a folder whose README has a table of the fewest faults
that break each entry. The search is not given that table.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples" / "gadgets"
WRAPPER = """
import qecwitness as qw
gadget = qw.Gadget(qw.Code(checks), {name}, max_weight=t, prepares=globals().get("prepares"))
"""
LARGER = """
import numpy as np, pymatching

FACES = [(0, 1, 2, 3), (0, 2, 4, 5), (4, 5, 8, 9), (8, 9, 12, 13), (6, 7, 10, 11), (10, 11, 14, 15)]
FACES += [(7, 11, 15, 16), (2, 3, 5, 6, 9, 10, 13, 14)]
COLOUR = qw.Code(["*".join(f"{p}{i}" for i in face) for p in "XZ" for face in FACES])
colour = correction(COLOUR, 2, lookup(COLOUR))

SURFACE = qw.families.rotated_surface(7)
MATCHING = pymatching.Matching.from_check_matrix(SURFACE.matrix)

def match(bits):
    return [("ZX"[column // 49], column % 49) for column in np.flatnonzero(MATCHING.decode(bits))]

surface, hasty = correction(SURFACE, 3, match), correction(SURFACE, 3, match, agreeing=3)
"""


def timed(folder, target, *options):
    """The lightest finding, the exhaustive weight and the seconds."""
    command = [sys.executable, "-m", "qecwitness", "test", target, "--json", *map(str, options)]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    [run] = json.loads(done.stdout)["runs"]
    lightest = min((len(finding["fault"]) for finding in run["findings"]), default="none")
    return str(lightest), run["exhaustive_weight"], time.perf_counter() - started


def show(name, found, expected=None):
    lightest, exhaustive, seconds = found
    verdict = "" if expected in (None, lightest) else f"; WRONG, the table has {expected}"
    print(f"{name}: lightest {lightest}, exhaustive to {exhaustive}, {seconds:.1f} s{verdict}")


def protocols(scratch, folder):
    table = (folder / "README.md").read_text()
    for file, name, *expected in re.findall(r"\| `(\w+)` \| `(\w+)` \| (\w+).*\| (\w+) \|", table):
        source = (folder / f"{file}.py").read_text()
        (scratch / "mine.py").write_text(source + WRAPPER.format(name=name))
        for flags, lightest in zip(([], ["--strict"]), expected, strict=True):
            budget = ["--seconds", 25] * (lightest == "none")  # a finding has to need no option
            found = timed(scratch, "mine.py:gadget", *flags, *budget)
            show(" ".join([file, name, *flags]), found, lightest)


def preparations(scratch, folder):
    table = (folder / "README.md").read_text()
    for names, weight, lightest in re.findall(r"\| (`.*`) \| (\d) \| (\w+)", table):
        for name in re.findall(r"\w+", names):
            show(name, timed(scratch, folder / f"{name}.qasm", "--max-weight", weight), lightest)


def larger(scratch, folder):
    (scratch / "mine.py").write_text((EXAMPLES / "shor.py").read_text() + LARGER)
    for name, title in [
        ("cat", "eight-qubit cat state, t=3"),
        ("colour", "[[17,1,5]] correction, t=2"),
        ("surface", "surface d=7 correction, t=3"),
        ("hasty", "the same with three equal rounds for four"),
    ]:
        show(title, timed(scratch, f"mine.py:{name}", "--seconds", 90))


def main():
    jobs = {job.__name__: job for job in (protocols, preparations, larger)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path, nargs="?", default=Path())
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        jobs[arguments.job](Path(scratch), arguments.folder.resolve())


if __name__ == "__main__":
    main()
