"""Traces every style in one process, which tracing rewrites, and prints what came out otherwise.

A decision must be the same traced and untraced. A fault must meet the guards of its own trace. A
fault on which an objective holds must really go wrong. Logging operands changes no result either.
"""

import itertools
import json

import needles
import numpy as np
import pipeline_styles

from qecwitness.pipelines import tracer
from qecwitness.pipelines.concolic.formula import Candidates, Evaluation, Formula
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.runner import Runner
from qecwitness.tracing import containers
from qecwitness.tracing.instrument import Instrumented, install
from qecwitness.tracing.operands import rewriting as operands

NOT_REPEATABLE = {"shared_default", "endless_decision", "random_bit"}


def subjects():
    styles = pipeline_styles.RIGHT | {k: v[0] for k, v in pipeline_styles.WRONG.items()}
    for name, pipeline in styles.items():
        atoms = FaultSpace.of(pipeline).num_atoms
        if name not in NOT_REPEATABLE:
            weights = range(2 if pipeline.rounds else 3)
            yield (
                name,
                pipeline,
                [f for w in weights for f in itertools.combinations(range(atoms), w)][:40],
            )
    rng = np.random.default_rng(0)
    pattern = np.cumsum([0] * 32 + needles.PATTERN + [0] * 21) % 2
    special = [(17, 48, 83), (9, 55, 91), range(23), np.flatnonzero(pattern).tolist()]
    faults = [
        (),
        *map(tuple, special),
        *(tuple(rng.permutation(101)[:w].tolist()) for w in (1, 9, 40)),
    ]
    for decoder, trigger in zip(itertools.cycle(needles.DECODERS[:3]), needles.TRIGGERS):
        yield trigger.__name__, needles.make(decoder, trigger, 101), faults


def main():
    prepared = []
    for name, pipeline, faults in subjects():
        space = FaultSpace.of(pipeline)
        runner = Runner(pipeline, space, memoryview(np.zeros(2, np.int64)))
        prepared.append((name, pipeline, space, runner, faults, [runner.run(f) for f in faults]))
    code = tracer.Instrumented(tracer.rewrite, tracer.is_users)
    tracer.Instrumented = lambda *_: code
    wrong, compared, predicted, lost = [], 0, 0, set()
    for name, pipeline, space, runner, faults, paths in prepared:
        seen = []
        traced_by = tracer.Tracer(pipeline, space, runner.state)
        actions = traced_by._actions
        traced_by._actions = lambda decision, seen=seen, actions=actions: (
            seen.append(decision),
            actions(decision),
        )[1]
        candidates = Candidates(space.num_atoms, faults)
        for fault, path in list(zip(faults, paths, strict=True))[:8]:
            seen.clear()
            traced = traced_by.trace(fault, None, 20)
            if path.decision is not None and pipeline.decode is not None:
                compared += 1
                decision = [tuple(pair) for pair in containers.unwrapped(seen[0])] if seen else None
                if decision is None or sorted(decision) != sorted(path.decision):
                    wrong.append([name, fault, "another decision"])
            if path.decision is not None and not path.divergences:
                lost.update([name] * bool(traced["lost"]))
            if traced["ending"] == "raised" and not path.divergences:
                wrong.append([name, fault, "raised"])
            formula = Formula(space.num_atoms, traced)
            values = Evaluation(formula, candidates)
            if not values.reaching[-1] >> faults.index(fault) & 1:
                wrong.append([name, fault, "off its own path"])
            for objective in formula.objectives:
                failing = values.reaching[objective.guards] & values(objective.bit)
                for index, other in enumerate(paths):
                    predicted += failing >> index & 1
                    if failing >> index & 1 and not other.divergences:
                        wrong.append([name, fault, f"{objective.name} on {faults[index]}"])
    install(Instrumented(operands.rewrite, tracer.is_users))
    for name, pipeline, space, _, faults, paths in prepared:
        runner = Runner(pipeline, space, memoryview(np.zeros(2, np.int64)))
        for fault, path in list(zip(faults, paths, strict=True))[:8]:
            logged = runner.run(fault)
            if {*logged.decided} != {*path.decided} or logged.finished != path.finished:
                wrong.append([name, fault, "another result with its operands logged"])
    counts = {"compared": compared, "predicted": predicted}
    print(json.dumps({"wrong": wrong, "lost": sorted(lost), **counts}))


if __name__ == "__main__":
    main()
