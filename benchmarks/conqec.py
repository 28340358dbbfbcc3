"""The ConQEC paper's evaluation (arXiv:2610.31443), beside its published figures.

python benchmarks/conqec.py                       everything
python benchmarks/conqec.py rq1 --only toric      one part, on the programs whose names match
"""

import argparse
import itertools
import json
import math
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import conqec_programs as programs
import numpy as np
from common import watch

from qecwitness import mutation
from qecwitness.model.faults import stack_faults
from qecwitness.options import Options
from qecwitness.pipelines.concolic.formula import Candidates, Evaluation, Formula
from qecwitness.pipelines.mutation_operators import OPERATORS
from qecwitness.pipelines.process import control_program
from qecwitness.pipelines.strategies import Conditions, Listed, Uniform
from qecwitness.pipelines.subject import PipelineSubject
from qecwitness.search.driver import Search
from qecwitness.search.searcher import Searcher
from qecwitness.search.tally import Tally
from qecwitness.search.units import Unit
from qecwitness.workers.endings import Ending

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests" / "support"))
METHODS = ("ours", "random", "branch order", "exhaustive")


class Given(Listed):
    name = "given"

    def __init__(self, faults):
        self._faults = faults

    def faults(self, rng):
        return iter(self._faults)


def write(folder, name, text):
    path = Path(folder, f"{name.replace('-', '_')}.py")
    path.write_text(text)
    return f"{path}:pipeline"


def load(target, tracing=True, **options):
    return PipelineSubject(control_program(target), Options(**options), tracing=tracing)


def examine(searcher, faults):
    return searcher.examine(Unit("given", 0, 0, stack_faults(faults)), math.inf, 0, 60)


def table(headers, rows):
    for row in [headers, ["---"] * len(headers), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def baseline_faults(method, subject, container, seed):
    """Each starts clean. None stands for a traced run, which costs a replay."""
    atoms = subject.space.num_atoms
    yield ()
    if method == "random":
        yield from ((atom,) for atom in np.random.default_rng(seed).permutation(atoms).tolist())
    elif method == "exhaustive":
        yield from ((atom,) for atom in range(atoms))
    else:  # Classic concolic testing: it flips the branches of each run in the order that they ran.
        seen, waiting = {()}, [()]
        singles = Candidates(atoms, [(), *((atom,) for atom in range(atoms))])
        for fault in waiting:
            yield None
            try:
                formula = Formula(atoms, subject.tracer.result().trace(fault, container, 2))
            except Ending:
                continue
            values = Evaluation(formula, singles)
            for guard, reaching in zip(formula.guards, values.reaching, strict=False):
                found = reaching & ~values(guard.bit)
                if found and (flipped := singles[(found & -found).bit_length() - 1]) not in seen:
                    seen.add(flipped)
                    waiting.append(flipped)
                    yield flipped


def run_baseline(method, subject, seconds, seed):
    """The replays and seconds up to its first failing replay; None if it has none in its budget."""
    (searcher := Searcher(subject)).prepare()
    started, clean = time.time(), examine(searcher, [()])
    if clean.suspects:
        return 1, time.time() - started
    faults, replays = baseline_faults(method, subject, clean.extra.container, seed), 1
    next(faults)
    while replays < 4 or time.time() - started < seconds:
        batch = list(itertools.islice(faults, 1 if replays < 4 or method == "branch order" else 64))
        if not batch:
            break
        real = [fault for fault in batch if fault is not None]
        outcome = real and examine(searcher, real)
        if outcome and outcome.suspects:
            return replays + min(s.first for s in outcome.suspects) + 1, time.time() - started
        replays += len(batch)
    return None


def rq1_mutant(operator, source, rng, seed):
    """Draws sites until one is not equivalent, which only replaying every fault can say."""
    for redraws in range(20):
        edit = mutation.draw(operator, source, rng)
        with tempfile.TemporaryDirectory() as folder:
            spec = mutation.write_mutant(source, edit, folder)
            with load(spec, first=True, seconds=60, seed=seed) as subject:
                search, loaded = Search(subject), time.time() - subject.started
                mutant = mutation.judge(operator, edit, search)
                if mutant.fate == "equivalent":
                    continue
                took = search.first_failing[1] - loaded
                row = {"mutant": mutant, "redraws": redraws, "took": took}
                row["ours"] = (mutant.replays, took) if mutant.stage == mutant.planted else None
                for method in METHODS[1:]:
                    row[method] = run_baseline(method, subject, took, rng.getrandbits(32))
                return row
    raise RuntimeError(f"every site of {operator.name} was equivalent")


def rq1(arguments, style="table"):
    print(f"RQ1, {style} decoders. Paper: 156 within 2 replays, 195 within 4; random 15.7, branch")
    print("order 0. The search reads the checks, the fault space and the mutant's running code.\n")
    rows, lines = [], []
    for name, (code, errors) in programs.PROGRAMS.items():
        if not any(part in name for part in arguments.only):
            continue
        with tempfile.TemporaryDirectory() as folder:
            target = write(folder, name, programs.source(code, errors, style))
            with load(target, seconds=60) as subject:
                source, original = mutation.source_of(subject), Search(subject).run()
            rng = random.Random(f"{arguments.seed} {name}")
            own = [rq1_mutant(operator, source, rng, arguments.seed) for operator in OPERATORS]
        rows += own
        mutants = [row["mutant"] for row in own]
        seconds = [mutant.seconds for mutant in mutants]
        lines.append([
            name, len(original.findings), sum(m.stage == m.planted for m in mutants),
            max(m.replays for m in mutants), f"{statistics.median(seconds):.2f}",
            f"{max(seconds):.2f}", sum(s <= 1 for s in seconds),
            f"{max(row['took'] for row in own):.2f}", sum(row["redraws"] for row in own),
        ])  # fmt: skip
        print(*lines[-1], [m.replays for m in mutants], file=sys.stderr)
    table(
        ["program", "findings on original", "killed at right stage", "most replays", "median s",
         "most s", "within 1 s", "most s of search", "sites redrawn"], lines,
    )  # fmt: skip
    table(
        [f"of {len(rows)} mutants", "2 replays", "4 replays", "our search time"],
        [
            [
                method,
                *(
                    sum(bool(row[method]) and row[method][0] <= most for row in rows)
                    for most in (2, 4)
                ),
                sum(bool(row[method]) and row[method][1] <= row["took"] for row in rows),
            ]
            for method in METHODS
        ],
    )


def chains(arguments):
    rq1(arguments, "if-chain")


def coverage_curve(target, method, budget, seed):
    """Coverage after each tenth of the budget, credited by replays. Both start clean."""
    with load(target, tracing=False) as subject:
        model, rng = subject.model, np.random.default_rng(seed)
        if method == "ours":
            sources = [Conditions(model, 2).faults(rng)]
        else:
            pairs = list(itertools.combinations(range(model.num_atoms), 2))
            draws = (rng.choice(len(pairs), budget - 1, replace=False) for _ in range(20))
            sources = [[pairs[index] for index in draw] for draw in draws]
        curves = []
        for faults in sources:
            planned, curve = [(), *itertools.islice(faults, budget - 1)], []
            searcher, tally = Searcher(subject), Tally(subject)
            for start in range(0, budget, budget // 10):
                tally.add(outcome := examine(searcher, planned[start : start + budget // 10]))
                assert not outcome.suspects
                curve.append({k: 100 * a / b for k, (a, b) in tally.coverage.summary().items()})
            curves.append(curve)
    return {k: np.mean([[point[k] for point in c] for c in curves], axis=0) for k in curves[0][0]}


def rq2(arguments):
    import matplotlib.pyplot as plt

    print("RQ2. Paper, pair mask at n/2: 44.4, 49.5, 49.9%; random 8.89, 0.61, 0.10%.\n")
    layers = ["measurement outcome", "stabilizer condition", "pair mask", "condition to decision"]
    layers.append("syndrome to decision")
    figure, axes = plt.subplots(3, 5, figsize=(15, 7), sharey=True, layout="constrained")
    rows = []
    for n, panels in zip((10, 100, 1000), axes, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            target = write(folder, "repetition", programs.matching_source(n))
            for method in ("ours", "random"):
                curve = coverage_curve(target, method, n, arguments.seed)
                shown = [curve["pair mask"][4], *(curve[layer][-1] for layer in layers)]
                rows.append([n, method, *(f"{value:.2f}" for value in shown)])
                for panel, layer in zip(panels, layers, strict=True):
                    panel.plot(np.arange(1, 11) * n // 10, curve[layer], marker=".", label=method)
                    panel.set(title=f"{layer}, n = {n}", xlabel="replays")
        panels[0].set_ylabel("% of reachable")
    axes[0, 0].legend()
    figure.savefig(arguments.plot, dpi=70)
    table(["n", "method", "pair mask at n/2", *(f"{layer} at n" for layer in layers)], rows)


def campaign(target):
    """Every single atom and every pair mask. Prints one line of JSON."""
    with load(target, tracing=False, seconds=3000) as subject:
        model, loaded = subject.model, subject.promise and time.time()
        singles = [(), *((atom,) for atom in range(model.num_atoms))]
        pairs = [f for f in Conditions(model, 2).faults(np.random.default_rng(0)) if len(f) == 2]
        planned = time.time()
        run = Search(subject, strategies=[Given(singles + pairs)]).run()
    assert run.status == "passed", run
    print(json.dumps({
        "qubits": subject.space.num_qubits, "replays": run.replays, "coverage": run.coverage,
        "load": loaded - subject.started, "objectives": planned - loaded,
        "run": run.seconds - (planned - subject.started),
    }))  # fmt: skip


def rq3(arguments):
    print("RQ3: every single atom and every pair mask.\n")
    ladder = {
        "repetition-3000": ("qw.families.repetition(3000)", "X"),
        "toric-d41": ("qw.families.toric(41)", "XZ"),
        "ldpc-1000": (programs.ldpc(26, 18), "XZ"),
        "ldpc-5625": (programs.ldpc(60, 45), "XZ"),
        "repetition-20000": ("qw.families.repetition(20000)", "X"),
        "toric-d101": ("qw.families.toric(101)", "XZ"),
    }
    rows = []
    for name, (code, errors) in ladder.items():
        if not any(part in name for part in arguments.only):
            continue
        with tempfile.TemporaryDirectory() as folder:
            target = write(folder, name, programs.pair_source(code, errors))
            seconds, peak, output, _ = watch(
                "--campaign", target, program=(sys.executable, __file__)
            )
        found = json.loads(output)
        rows.append([
            name, found["qubits"], found["replays"],
            *("{}/{}".format(*found["coverage"][k]) for k in ("stabilizer condition", "pair mask")),
            f"{seconds:.1f}", f"{peak:.2f}", f"{found['load']:.1f}", f"{found['objectives']:.1f}",
            f"{found['run']:.1f}",
        ])  # fmt: skip
        print(*rows[-1], file=sys.stderr)
    table(
        ["program", "qubits", "replays", "conditions", "pair masks", "s", "GB", "load s",
         "objectives s", "replay s"], rows,
    )  # fmt: skip


def needles(arguments):
    import needles as styles

    print("Needles: found and shrunk in a default run of 10 s, beside random faults for as long.\n")
    python = [
        (styles.python_decoder, t) for t in (styles.bits_and, styles.word_or, styles.covers_slice)
    ]
    numpy = [
        (styles.numpy_decoder, t)
        for t in (styles.bits_numpy, styles.word_packbits, styles.covers_numpy)
    ]
    rows = []
    for n, (decoder, trigger) in itertools.product((101, 1001), python + numpy):
        if not any(part in f"{n} {trigger.__name__}" for part in arguments.only):
            continue
        # At the default promise a random fault fires half of the checks, and three are no needle.
        weight = 3 if trigger.__name__.startswith("bits") else None
        row = [n, decoder.__name__, trigger.__name__, weight or (n - 1) // 2]
        for method in ("ours", "random"):
            pipeline, ours = styles.make(decoder, trigger, n, weight), method == "ours"
            with load(pipeline, ours, first=True, seed=arguments.seed, workers=1) as subject:
                uniform = [Uniform(subject.space.num_atoms, subject.promise)]
                run = (search := Search(subject, strategies=None if ours else uniform)).run()
            if run.findings:
                atoms = len(run.findings[0].fault)
                row.append(f"{search.first_failing[0]} replays, {run.seconds:.1f} s, {atoms} atoms")
            else:
                row.append(f"missed in {run.replays} replays")
        rows.append(row)
        print(*row, file=sys.stderr)
    table(["n", "decoder", "trigger", "promise", "ours", "random"], rows)


PARTS = {part.__name__: part for part in (rq1, chains, rq2, rq3, needles)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--only", nargs="+", default=[""])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", default=ROOT / "docs" / "figures" / "pipelines-coverage.png")
    parser.add_argument("--campaign", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.campaign:
        campaign(given.campaign)
    for part in [] if given.campaign else given.parts or PARTS:
        PARTS[part](given)
