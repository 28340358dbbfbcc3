"""Trains the policies of docs/training.md, measures them, and checks the targets.

    python benchmarks/training.py PART... --out FOLDER

The parts are l2, grpo, loop, l3, colour, sycamore and pretrained. Finished runs in FOLDER are
measured and not trained again. `colour` needs --circuits, and a --python with Chromobius and
Tesseract. `sycamore` needs --sycamore, whose folders d3_r5 and d5_r5 each hold fitted.dem,
{train,test}_detectors.b8, {train,test}_observables.01 and test_tensor_network.01. With a --python
that has beliefmatching, it runs that too. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import qecwitness
from qecwitness.gym import Sampler, load_level, open_policy, read_recorded, score_shots
from qecwitness.gym.evaluation import evaluate
from qecwitness.gym.policies import BASELINES
from qecwitness.gym.recorded import read_flips
from qecwitness.policy import load_policy
from qecwitness.train import train
from qecwitness.train.folder import read_progress
from qecwitness.train.logs import METRICS_FILE, read_records

L2, L3 = "L2_target", "L3_stretch"
SHOTS, SEED = 1_000_000, 2027
PEERS = Path(__file__).with_name("real_decoders.py")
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
    print(result.channels, f"{1e6 * result.seconds_per_shot:.1f} us a shot")
    for name, rival in result.versus.items():
        print(
            f"  {name}: {rival.logical_error_rate:.4%}; won {rival.won}, lost {rival.lost}, "
            f"p = {rival.p_value:.2g}; {1e6 * (rival.seconds_per_shot or 0):.1f} us a shot"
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
        check("at most 30 minutes", read_progress(folder).seconds <= 1800),
        check("PyMatching's rate at L3", result.logical_error_rate <= target),
    ]


def beside_peers(folder, python, names, **options):
    policy, versus = load_policy(folder), options.pop("versus", {})
    with ExitStack() as stack:
        for name in names:
            peer = open_policy(f"{PEERS}:{name}", policy.level, python=python)
            versus[name] = stack.enter_context(peer)
        result = evaluate(policy, policy.level, versus=versus, **options)
    against_matching(result)
    return result


def colour(out, circuits, python):
    folder = run("sft", out / "colour", circuits / "color_superdense_z_d3_si1000_p0.001.stim")
    result = beside_peers(folder, python, ["chromobius"], episodes=SHOTS, seed=SEED)
    print(result.optimum)
    beside_peers(folder, python, ["tesseract"], episodes=SHOTS // 10, seed=SEED, exact_syndromes=0)
    rival = result.versus["chromobius"]
    return [
        check("at most 30 minutes", read_progress(folder).seconds <= 1800),
        check("beats Chromobius at p < 0.001", rival.won > rival.lost and rival.p_value < 1e-3),
    ]


def sycamore(out, shots, python):
    met = []
    # The authors' published rates of belief matching at d=3, and of correlated matching at d=5.
    for name, published in [("d3_r5", 0.1306), ("d5_r5", 0.1305)]:
        data = shots / name
        taught, tested = (
            {
                "detectors": data / f"{part}_detectors.b8",
                "observables": data / f"{part}_observables.01",
            }
            for part in ("train", "test")
        )
        folder = run("sft", out / name, level := load_level(data / "fitted.dem"), **taught)
        recorded = read_recorded(level, **tested)
        best = read_flips(level, data / "test_tensor_network.01", len(recorded.events), name)
        peers = ["belief_matching"] if python else []
        result = beside_peers(folder, python, peers, recorded=recorded, versus={"tensor": best})
        met.append(check("at most 30 minutes", read_progress(folder).seconds <= 1800))
        met.append(check(f"{name} below {published:.2%}", result.logical_error_rate < published))
    return met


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
    parts = {part.__name__: part for part in (l2, grpo, loop, l3, pretrained)} | {
        "colour": lambda out: colour(out, arguments.circuits, arguments.python),
        "sycamore": lambda out: sycamore(out, arguments.sycamore, arguments.python),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--circuits", type=Path)
    parser.add_argument("--sycamore", type=Path)
    parser.add_argument("--python")
    arguments = parser.parse_args()
    results = [met for name in arguments.parts for met in parts[name](arguments.out)]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
