"""Supervised training, from episodes to a policy that decodes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

pytest.importorskip("trl")

import torch

from qecwitness.errors import InputError
from qecwitness.gym import WEIGHTS, Level, Sampler, load_level, score_shots, teacher
from qecwitness.policy import load_policy
from qecwitness.train import packing, train
from qecwitness.train.logs import read_records
from qecwitness.train.monitor import collapse_warning
from qecwitness.train.muon import Muon


def test_a_short_run_learns_to_decode(trained):
    level = trained.level
    shots = Sampler(level, "natural", 1).take(50_000)
    scores = score_shots(level, shots, load_policy(trained.folder).answer(level, shots.events))
    errors = sum(1 - score.logical_correction for score in scores)
    assert errors < 1.5 * sum(not score.pymatching_correct for score in scores)
    assert np.mean([score.format_compliance for score in scores]) >= 0.999
    assert np.mean([score.syndrome_consistency for score in scores]) >= 0.99


def test_a_run_is_monitored_and_follows_the_curriculum(trained):
    records = read_records(trained.folder / "metrics.jsonl")
    mixes = [record["level_mix"] for record in records if record["kind"] == "train"]
    assert mixes[0] == {"L1_warmup": 1}
    assert mixes[-1] == {"L2_target": 1}
    first, *_, last = (record for record in records if record["kind"] == "eval")
    assert (first["step"], last["step"]) == (0, 300)
    assert last["reward"] > first["reward"] + 0.3
    assert {f"rewards/{name}/{part}" for name in WEIGHTS for part in ("mean", "std")} <= last.keys()
    assert not any(record["kind"] == "warning" and record["step"] > 100 for record in records)
    assert read_records(trained.folder / "samples.jsonl")[-1]["prompt"].startswith("L2")
    assert (trained.folder / "training.png").read_bytes().startswith(b"\x89PNG")
    assert {file.suffix for file in trained.folder.iterdir()}.isdisjoint({".bin", ".pt"})


def test_collapse_to_one_answer_is_reported(tmp_path, quick_level, tiny, monkeypatch, capsys):
    monkeypatch.setattr(Level, "answers", lambda _, events, flips: ["none"] * len(events))
    train("sft", quick_level, tmp_path, steps=10, **tiny)
    assert "collapsed to one answer: 'none'" in capsys.readouterr().err
    assert read_records(tmp_path / "metrics.jsonl")[-1]["kind"] == "warning"
    assert collapse_warning(["same prompt"] * 20, ["none"] * 20) is None


def test_the_named_teacher_labels_the_examples(tmp_path, tiny, monkeypatch):
    level, examples = load_level("L2_target"), []
    pack = packing.packed
    monkeypatch.setattr(packing, "packed", lambda batch: examples.extend(batch) or pack(batch))
    options = tiny | {"batch_size": 512}
    train("sft", level, tmp_path, steps=2, teacher="pymatching", **options)
    language_model = load_policy(tmp_path).language_model
    events = Sampler(level, "natural", 0).take(50_000).events
    prompts = list(map(tuple, language_model.prompt_tokens(level.prompts(events, "compact"))))
    given = {tuple(e.prompt): language_model.tokenizer.decode(e.answer[:-1]) for e in examples}

    def disagreements(name):
        answers = dict(zip(prompts, teacher(level, name).answer(level, events), strict=True))
        return sum(answers[prompt] != given[prompt] for prompt in answers.keys() & given.keys())

    assert disagreements("pymatching") == 0
    assert disagreements("optimal") > 0


def test_packed_examples_do_not_see_each_other(trained):
    language_model, level = load_policy(trained.folder).language_model, trained.level
    events = Sampler(level, seed=0).take(40).events
    # Wrong answers, so that the loss is large and moves with any leak.
    answers = language_model.answer_tokens(teacher(level).answer(level, events)[::-1])
    prompts = language_model.prompt_tokens(level.prompts(events, "compact"))
    examples = list(map(packing.Example, prompts, answers))
    packed = packing.packed(examples)
    assert len(packed["input_ids"]) < 20
    with torch.no_grad():
        together = language_model.model(**packed, use_cache=False).loss
        apart = language_model.model(**packing.padded(examples, 0)).loss
    assert float(together) == pytest.approx(float(apart), rel=1e-4)


def test_muon_takes_the_steps_of_torchs(undertrained):
    ours, theirs = (load_policy(undertrained.folder).language_model.model for _ in range(2))
    matrices = [[p for p in m.transformer.h.parameters() if p.ndim == 2] for m in (ours, theirs)]
    before = [matrix.detach().clone() for matrix in matrices[0]]
    optimizers = [
        Muon(ours, matrices[0], torch.float32, 0.01, (0.05, 0.05)),
        torch.optim.Muon(matrices[1], 0.01, 0.05, adjust_lr_fn="match_rms_adamw"),
    ]
    torch.manual_seed(0)
    for _ in range(3):
        for first, second in zip(*matrices, strict=True):
            first.grad = torch.randn_like(first)
            second.grad = first.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for old, first, second in zip(before, *matrices, strict=True):
        assert (first - second).norm() < 0.05 * (second - old).norm()


def test_a_killed_run_resumes_to_the_same_weights_and_calls_nobody(tmp_path, quick_level, tiny):
    requests = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_POST = do_GET

    hub = HTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    # TRL reports nothing under CI, which would hide a fault here.
    environment = {k: v for k, v in os.environ.items() if k != "CI" and not k.startswith("HF_")}
    environment["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
    out, options = tmp_path / "killed", tiny | {"steps": 120}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "qecwitness", "train", "sft", "--level", quick_level, *flags]
    with subprocess.Popen([*command, "--out", out], env=environment) as process:
        while process.poll() is None and not list(out.glob("checkpoint-*/policy.json")):
            time.sleep(0.005)
        process.kill()
    hub.shutdown()
    hub.server_close()
    assert process.returncode == -signal.SIGKILL
    assert requests == []
    assert not (out / "policy.json").exists()

    # What a kill in the middle of a write leaves behind.
    (out / "checkpoint-119").mkdir()
    with (out / "metrics.jsonl").open("a") as file:
        file.write('{"kind": "tra')
    first_record = (out / "metrics.jsonl").read_text().partition("\n")[0]
    train("sft", quick_level, out, **options)
    whole = train("sft", quick_level, tmp_path / "whole", **options).folder
    assert (out / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    resumed, straight = (read_records(folder / "metrics.jsonl") for folder in (out, whole))
    assert resumed[0] == json.loads(first_record)
    assert [(r["kind"], r["step"]) for r in resumed] == [(r["kind"], r["step"]) for r in straight]


def test_a_finished_run_is_never_overwritten(undertrained, quick_level, tiny):
    weights = undertrained.folder / "model.safetensors"
    written = weights.stat().st_mtime_ns
    again = train("sft", quick_level, undertrained.folder, steps=25, **tiny)
    assert again.held_out == undertrained.held_out
    with pytest.raises(InputError, match="steps=25, not 26"):
        train("sft", quick_level, undertrained.folder, steps=26, **tiny)
    with pytest.raises(InputError, match="steps=25, not 8000"):
        train("sft", quick_level, undertrained.folder, **tiny)
    assert weights.stat().st_mtime_ns == written


def test_a_run_keeps_the_defaults_that_it_began_with(tmp_path, tiny):
    """As release 0.1.0 left a large level: compact prompts, and no list of the options given."""
    options = tiny | {"steps": 12, "curriculum": False, "eval_episodes": 4}
    train("sft", "d=3,rounds=4", tmp_path, architecture="gpt2", prompt_style="compact", **options)
    run = json.loads((tmp_path / "run.json").read_text())
    for added in ("given", "architecture", "recorded", "recorded_steps", "circuit_file"):
        del run[added]
    (tmp_path / "run.json").write_text(json.dumps(run))
    (tmp_path / "policy.json").unlink()
    shutil.rmtree(tmp_path / "checkpoint-12")
    train("sft", "d=3,rounds=4", tmp_path, **options)
    assert load_policy(tmp_path).manifest.prompt_style == "compact"


def test_gpt2_learns_a_large_level_from_parity_prompts(tmp_path, tiny):
    outcome = train("sft", "d=3,rounds=4,p=0.002", tmp_path, architecture="gpt2", steps=150, **tiny)
    policy = load_policy(tmp_path)
    assert policy.manifest.prompt_style == "parity"
    shots = Sampler(outcome.level, seed=0).take(500)
    scores = score_shots(outcome.level, shots, policy.answer(outcome.level, shots.events))
    assert np.mean([score.syndrome_consistency for score in scores]) > 0.95


def test_a_policy_can_go_on_to_a_larger_level(trained, tmp_path):
    options = {"steps": 10, "batch_size": 16, "eval_episodes": 8}
    train("sft", "L3_stretch", tmp_path, model=trained.folder, **options)
    policy = load_policy(tmp_path)
    assert policy.level.name == "L3_stretch"
    old = load_policy(trained.folder).language_model.tokenizer.get_vocab()
    assert old.items() < policy.language_model.tokenizer.get_vocab().items()
    levels = [r["level_mix"] for r in read_records(tmp_path / "metrics.jsonl") if "loss" in r]
    assert "L2_target" in levels[0]
    assert not any("L1_warmup" in mix for mix in levels)


def test_wandb_gets_the_metrics_on_request(tmp_path, quick_level, tiny, monkeypatch):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in ("CACHE", "DATA", "CONFIG"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    train("sft", quick_level, tmp_path / "out", steps=2, wandb="project", **tiny)
    wandb.teardown()
    (log,) = tmp_path.glob("out/wandb/offline-run-*/*.wandb")
    assert b"eval/rewards/logical_correction/mean" in log.read_bytes()
