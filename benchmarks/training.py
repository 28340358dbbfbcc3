"""Trains the policies of docs/training.md, measures them, and checks the targets.

    python benchmarks/training.py PART... --out FOLDER

The parts are l2, grpo, loop, l3 and pretrained. Finished runs in FOLDER are measured and not
trained again. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import qecwitness
from qecwitness.gym import Sampler, load_level, open_policy, score_shots
from qecwitness.gym.evaluation import evaluate
from qecwitness.gym.policies import BASELINES
from qecwitness.policy import load_policy
from qecwitness.train import train
from qecwitness.train.folder import read_progress
from qecwitness.train.logs import METRICS_FILE, read_records

L2, L3 = "L2_target", "L3_stretch"
SHOTS, SEED = 1_000_000, 2027
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run(stage, out, level=L2, **options):
    train(stage, level, out, **options)
    spent = read_progress(out)
    print(f"{out.name}: {spent.step} steps, {spent.cpu_seconds} s of CPU, {spent.seconds} s wall")
    return out


def check(target, met):
    print(f"{'met' if met else 'MISSED'}: {target}", flush=True)
    return met


def against_matching(result):
    print(f"{result.level}: {result.logical_error_rate:.4%}, 95% interval {result.interval}")
    print(result.channels)
    for name, rival in result.versus.items():
        print(
            f"  {name}: {rival.logical_error_rate:.4%}; won {rival.won}, lost {rival.lost}, "
            f"p = {rival.p_value:.2g}"
        )


def l2(out):
    folder = run("sft", out / "l2")
    result = evaluate(load_policy(folder), L2, episodes=SHOTS, seed=SEED)
    against_matching(result)
    print(result.optimum)
    beaten = all(r.won > r.lost and r.p_value < 1e-3 for r in result.versus.values())
    return [
        check("at most 30 minutes", read_progress(folder).seconds <= 1800),
        check("beats both matchers at p < 0.001", beaten),
        check("within 5% of the optimum", result.optimum.ratio[1] <= 1.05),
        check("format at least 99.9%", result.channels["format_compliance"] >= 0.999),
        check("consistency at least 0.99", result.channels["syndrome_consistency"] >= 0.99),
    ]


def grpo(out):
    level = load_level(L2)
    held_out = Sampler(level, "training", SEED).take(200_000)

    def row(name, policy):
        result = evaluate(policy, level, episodes=SHOTS, seed=SEED, exact_syndromes=0)
        scores = score_shots(level, held_out, policy.answer(level, held_out.events))
        rewards = np.array([score.reward for score in scores])
        print(
            f"| {name} | {result.logical_error_rate:.4%} | {result.mean_reward:.4f} | "
            f"{rewards.mean():.4f} | {result.channels['syndrome_consistency']:.4f} | "
            f"{result.channels['format_compliance']:.4f} | "
            f"{result.channels['pymatching_beat']:.4%} |",
            flush=True,
        )
        return rewards

    for name in BASELINES:
        with open_policy(name, level, seed=SEED) as policy:
            row(name, policy)
    row("base", load_policy(run("sft", out / "base", steps=0)))
    starts = {"short": {"steps": 60}, "l2": {}}
    gains = {}
    for name, options in starts.items():
        start = run("sft", out / name, **options)
        improved = run("grpo", out / f"{name}-grpo", model=start)
        before, after = (row(folder.name, load_policy(folder)) for folder in (start, improved))
        gain, noise = np.mean(after - before), np.std(after - before) / np.sqrt(len(after))
        print(f"{name}: GRPO changes the held-out reward by {gain:+.5f}, s.e. {noise:.5f}")
        gains[name] = gain > 3 * noise
    return [check("GRPO gains three standard errors", gains["short"])]


def avoidable_faults(folder):
    """How many single faults `test` finds miscorrected. Its witnesses go beside the policy."""
    witnesses = folder.with_name(f"{folder.name}-witnesses")
    options = {"replays": 1000, "workers": 1, "deadline": 60, "out": witnesses}
    found = qecwitness.test(folder / "circuit.stim", decoder=str(folder), **options)
    assert found.exhaustive_weight >= 1
    count = sum(1 + finding.others for finding in found.findings)
    print(f"{folder.name}: {count} single faults miscorrected avoidably", flush=True)
    return count, witnesses


def loop(out):
    met = [check("the default policy has none", not avoidable_faults(run("sft", out / "l2"))[0])]
    # Correlated matching miscorrects some single faults, and its pupil learns that too.
    teacher = {"teacher": "pymatching-correlated"}
    for name, options in [("correlated", teacher | {"steps": 1000}), ("short", {"steps": 60})]:
        start = run("sft", out / name, **options)
        before, witnesses = avoidable_faults(start)
        again = options | {"model": start, "steps": 300}
        avoidable_faults(run("sft", out / f"{name}-control", **again))
        after, _ = avoidable_faults(
            run("sft", out / f"{name}-loop", witnesses=[witnesses], **again)
        )
        met.append(check(f"the loop takes {name} from {before} to none", not after))
    return met


def l3(out):
    folder = run("sft", out / "l3", L3)
    result = evaluate(load_policy(folder), L3, episodes=SHOTS, seed=SEED)
    against_matching(result)
    target = result.versus["pymatching"].logical_error_rate
    return [
        check("at most an hour", read_progress(folder).seconds <= 3600),
        check("PyMatching's rate at L3", result.logical_error_rate <= target),
    ]


def pretrained(out):
    met, common = [], {"eval_episodes": 16, "curriculum": False}
    for name, four_bit, steps in [("smol", False, 30), ("smol-4bit", True, 16)]:
        options = {"model": SMOL, "prompt_style": "compact", "load_in_4bit": four_bit}
        start = run("sft", out / name, steps=steps, learning_rate=2e-3, **options, **common)
        improved = run("grpo", out / f"{name}-grpo", model=start, steps=2, **common)
        rewards = []
        for folder in (start, improved):
            records = read_records(folder / METRICS_FILE)
            losses = [round(record["loss"], 3) for record in records if "loss" in record]
            rewards += [round(record["reward"], 3) for record in records if "episodes" in record]
            print(f"{folder.name}: loss {losses[0]} to {losses[-1]}, held-out rewards {rewards}")
        met.append(check(f"{name} learns", rewards[-1] > rewards[0]))
    return met


def main():
    parts = {part.__name__: part for part in (l2, grpo, loop, l3, pretrained)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    results = [met for name in arguments.parts for met in parts[name](arguments.out)]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
